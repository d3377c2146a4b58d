#include "cli/table.hpp"

#include <algorithm>

#include "base/encoding.hpp"
#include "base/printable.hpp"

namespace headrace::cli {
namespace {

/// In characters, as the console will print it.
size_t width_of(const std::string& cell) { return count_characters(printable(cell)); }

}  // namespace

std::vector<std::string> tabulate(std::string_view alignments, const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(alignments.size());
  for (const auto& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths.at(column) = std::max(widths.at(column), width_of(row[column]));
  }
  std::vector<std::string> lines;
  for (const auto& row : rows) {
    std::string& line = lines.emplace_back();
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - width_of(row[column]), ' ');
      line += "  " + (alignments[column] == '>' ? padding + row[column] : row[column] + padding);
    }
    line.erase(line.find_last_not_of(' ') + 1);
  }
  return lines;
}

}  // namespace headrace::cli

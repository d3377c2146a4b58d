#include "doctor/fabric/parse/table.hpp"

#include <algorithm>

#include "base/encoding.hpp"

namespace headrace::doctor::fabric {

bool Columns::is_rule(std::string_view line) {
  constexpr size_t kMostColumns = 64;
  if (!trim(line).starts_with('-')) return false;
  const Words runs = words(line);
  return runs.size() >= 2 && runs.size() <= kMostColumns && std::ranges::all_of(runs, [](std::string_view run) {
           return run[0] == '-' && run.find_first_not_of("-…") == std::string_view::npos;
         });
}

Columns::Columns(std::string_view rule) {
  size_t position = 0;
  char last = ' ';
  for (const char byte : rule) {
    if (byte == '-' && (last == ' ' || last == '\t')) starts_.push_back(position);
    position += continues_character(byte) ? 0 : 1;
    last = byte;
  }
}

Words Columns::slice(std::string_view row) const {
  Words found;
  size_t at = 0;
  size_t position = 0;
  for (size_t column = 1; column < starts_.size(); ++column) {
    const size_t from = at;
    for (; at < row.size() && (position < starts_[column] || continues_character(row[at])); ++at) {
      position += continues_character(row[at]) ? 0 : 1;
    }
    found.push_back(trim(row.substr(from, at - from)));
  }
  found.push_back(trim(row.substr(at)));
  return found;
}

Words Columns::read(std::string_view row) const {
  Words found = cells(row);
  return found.size() == size() ? found : slice(row);
}

}  // namespace headrace::doctor::fabric

// The report for people: one grid of cells and a few notes, laid out as plain text or as Markdown.

#include "bench/report/table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "base/encoding.hpp"
#include "bench/report/digits.hpp"

namespace headrace::bench {
namespace {

using Line = std::vector<std::string>;
using Grid = std::vector<Line>;

void append(std::string& list, std::string_view separator, std::string_view item) {
  list.append(list.empty() ? "" : separator).append(item);
}

std::string figure_cell(const Standing& standing) {
  if (standing.verdict == Verdict::failed) return "failed";
  const Figure& figure = standing.figure;
  return three_digits(figure.median) + (figure.values.size() > 1 ? fmt::format(" ±{:.0f}%", figure.spread * 100) : "");
}

std::string checks_cell(const Standing& standing) {
  std::string cell;
  for (const Check& check : standing.checks) {
    append(cell, ", ",
           fmt::format("{:.2f}x {} {} {:.3g}{}", check.ratio, check.against, check.met() ? ">=" : "<",
                       std::round(check.needed * 100) / 100, check.stretch ? " (stretch)" : ""));
  }
  return cell;
}

bool is_rival(Kind kind) { return !is_judged(kind) && !is_limit(kind); }

// The names of one sort of entrant, in the order of their first appearance.
Line names_of(const Report& report, bool (*of_sort)(Kind)) {
  Line names;
  for (const RowResult& result : report.rows) {
    for (const Standing& standing : result.standings) {
      const Showing& showing = standing.showing;
      if (of_sort(showing.kind) && std::ranges::count(names, showing.name) == 0) names.push_back(showing.name);
    }
  }
  return names;
}

// A cell for each rival, and one for all the limits.
Line field_cells(const RowResult& result, const Line& rivals) {
  Line cells(rivals.size() + 1);
  for (const Standing& standing : result.standings) {
    const Showing& showing = standing.showing;
    if (is_limit(showing.kind)) append(cells.back(), ", ", showing.name + " " + figure_cell(standing));
    if (is_rival(showing.kind)) cells[std::ranges::find(rivals, showing.name) - rivals.begin()] = figure_cell(standing);
  }
  return cells;
}

void drop_empty_columns(Grid& grid) {
  for (size_t column = grid.front().size(); column-- > 0;) {
    if (!std::all_of(grid.begin() + 1, grid.end(), [&](const Line& line) { return line[column].empty(); })) continue;
    for (Line& line : grid) line.erase(line.begin() + static_cast<ptrdiff_t>(column));
  }
}

// Under the heading, a line for each judged entrant of each row. The first of them carries what they share.
Grid make_grid(const Report& report, std::string Row::* label) {
  const Line rivals = names_of(report, is_rival);
  const bool several_judged = names_of(report, is_judged).size() > 1;
  Grid grid{{"Workload", "Unit", "As", "Headrace"}};
  grid[0].insert(grid[0].end(), rivals.begin(), rivals.end());
  grid[0].insert(grid[0].end(), {"Limits", "Times as good, and the target", "Verdict", "Route"});

  for (const RowResult& result : report.rows) {
    Line start{result.row.*label, std::string(unit(result.row.metric))};
    Line field = field_cells(result, rivals);
    for (const Standing& standing : result.standings) {
      if (!is_judged(standing.showing.kind)) continue;
      Line& line = grid.emplace_back(std::exchange(start, Line(start.size())));
      line.insert(line.end(), {several_judged ? standing.showing.name : "", figure_cell(standing)});
      std::ranges::move(std::exchange(field, Line(field.size())), std::back_inserter(line));
      line.insert(line.end(),
                  {checks_cell(standing), std::string(to_string(standing.verdict)), standing.showing.method});
    }
  }
  drop_empty_columns(grid);
  return grid;
}

// Each remark once, with the rows that it holds for.
Line make_notes(const Report& report) {
  std::map<std::string, std::string> identities;
  std::map<std::string, std::string> rows_by_remark;
  for (const RowResult& result : report.rows) {
    const auto remark = [&](const std::string& text) { append(rows_by_remark[text], ", ", result.row.name); };
    if (!result.skipped.empty()) remark("skipped: " + result.skipped);
    for (const Standing& standing : result.standings) {
      const Showing& showing = standing.showing;
      if (!showing.identity.empty()) identities[showing.name] = showing.identity;
      if (!showing.failure.empty()) {
        remark(showing.name + " failed: " + showing.failure);
      } else if (!is_judged(showing.kind)) {
        remark(showing.name + " ran with " + showing.method);
      }
      for (const std::string& why : showing.failed_settings)
        remark(showing.name + " failed on another setting: " + why);
    }
  }
  Line notes;
  if (report.machine.gpu.empty()) notes.push_back("on host memory, since " + report.machine.why_no_gpu);
  for (const auto& [name, identity] : identities) notes.push_back(fmt::format("{} is {}", name, identity));
  for (const auto& [text, rows] : rows_by_remark) notes.push_back(fmt::format("{} ({})", text, rows));
  return notes;
}

std::string preamble(const Report& report) {
  const MachineFacts& machine = report.machine;
  return fmt::format(
      "{}; a file of {} MiB on {}.\n"
      "Rounds: {}. A figure is their median, ± half their range. Every sample's bytes were checked, except fio's.\n\n",
      to_string(machine), report.file_bytes / kMiB, machine.file_system, report.rounds);
}

std::string with_notes(const Report& report, const std::string& table) {
  std::string text = preamble(report) + table + (table.empty() ? "" : "\n");
  for (const std::string& note : make_notes(report)) text += fmt::format("- {}\n", note);
  return text;
}

}  // namespace

std::string to_text(const Report& report) {
  const Grid grid = make_grid(report, &Row::name);
  std::vector<size_t> widths(grid.front().size());
  for (const Line& line : grid) {
    for (size_t i = 0; i < line.size(); ++i) widths[i] = std::max(widths[i], count_characters(line[i]));
  }
  std::string table;
  for (const Line& line : grid) {
    for (size_t i = 0; i < line.size(); ++i)
      table.append(line[i]).append(widths[i] - count_characters(line[i]) + 2, ' ');
    table.erase(table.find_last_not_of(' ') + 1).append("\n");
  }
  return with_notes(report, grid.size() > 1 ? table : "");
}

std::string to_markdown(const Report& report) {
  Grid grid = make_grid(report, &Row::title);
  if (grid.size() == 1) return with_notes(report, "");
  grid.insert(grid.begin() + 1, Line(grid.front().size(), "---"));
  std::string table;
  for (const Line& line : grid) table += fmt::format("| {} |\n", fmt::join(line, " | "));
  return with_notes(report, table);
}

std::string to_progress_line(const RowResult& result) {
  if (!result.skipped.empty()) return result.row.name + ": skipped";
  std::string figures;
  for (const Standing& standing : result.standings) {
    const Showing& showing = standing.showing;
    append(figures, ", ", showing.name + " " + figure_cell(standing));
    if (standing.verdict == Verdict::failed) figures += fmt::format(" ({:.80})", showing.failure);
    if (standing.verdict == Verdict::missed) figures += " (missed)";
  }
  return fmt::format("{}, {}: {}", result.row.name, unit(result.row.metric), figures);
}

}  // namespace headrace::bench

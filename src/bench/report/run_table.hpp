#pragma once

#include <chrono>
#include <functional>

#include "bench/race/entrants.hpp"
#include "bench/report/table.hpp"

namespace headrace::bench {

struct TableOrder {
  std::filesystem::path folder;  ///< Its files are made in a new folder here, which is removed afterwards.
  uint64_t file_bytes = 0;
  unsigned rounds = 0;
  std::chrono::seconds patience{};
  bool limits = true;
  Field field;
  std::vector<Row> rows;
};

/// Adds each row to the report as it ends, and then calls `on_row`. A row that needs a GPU is skipped if the report's
/// machine has none.
void run_table(const TableOrder& order, Report& report, const std::function<void()>& on_row);

/// Whether Headrace gave no figure on a row that ran.
bool has_failure(const Report& report);

}  // namespace headrace::bench

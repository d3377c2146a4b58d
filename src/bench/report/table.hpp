#pragma once

#include <string>
#include <vector>

#include "bench/report/judge.hpp"
#include "bench/report/machine.hpp"

namespace headrace::bench {

struct Report {
  MachineFacts machine;
  uint64_t file_bytes = 0;
  unsigned rounds = 0;
  std::vector<RowResult> rows;
};

std::string to_text(const Report& report);
std::string to_markdown(const Report& report);

/// One line, for showing a run as it goes.
std::string to_progress_line(const RowResult& result);

}  // namespace headrace::bench

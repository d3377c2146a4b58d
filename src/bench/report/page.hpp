#pragma once

#include <string>
#include <vector>

#include "bench/job/series.hpp"
#include "bench/report/machine.hpp"

namespace headrace::bench {

struct Sweep {
  MachineFacts machine;
  Limits limits;
  std::vector<Heat> heats;  ///< Not empty. The same entrants in each.
};

/// One page, with no script and nothing to fetch.
std::string to_html(const Sweep& sweep);

/// Its first chart alone: throughput by request size, with the fewest threads.
std::string to_svg(const Sweep& sweep);

}  // namespace headrace::bench

#pragma once

#include "bench/report/machine.hpp"
#include "cli/bench_flags.hpp"

// The two halves of `headrace bench`. Both throw what the benchmark throws, and return whether all went well.

namespace headrace::cli {

/// Once, or as a sweep.
bool run_plan(bench::Plan plan, const BenchFlags& flags, Console& console);
bool run_table(const BenchFlags& flags, uint64_t file_bytes, Console& console);

/// The GPU that --device names, or else `usual` if there is one. Fails if --device insists on one that is not there.
void look_for_gpu(const BenchFlags& flags, Device usual, bench::MachineFacts& machine);

}  // namespace headrace::cli

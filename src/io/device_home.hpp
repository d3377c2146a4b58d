#pragma once

#include <span>

#include "io/job.hpp"
#include "io/node.hpp"
#include "stats/counters.hpp"
#include "stats/meter.hpp"

namespace headrace::io {

/// What the engine keeps for the host or for one GPU, however many contexts that has.
struct DeviceHome {
  Device device;
  int numa_node = os::kNoNode;
  Node& node;
  stats::Meter meter;
  staging::Budget budget{node.settings().pinned_limit_bytes, meter.staging_gauge()};
  stats::Counters counters;

  /// The shape of a ring that may have `eighths` of the budget.
  staging::Ring::Config ring_config(uint64_t eighths) const;

  stats::Call begin_call(Direction direction, bool live_stats) const {
    return {live_stats ? meter : stats::Meter(), direction};
  }
  /// Ends the call. Each of its jobs has its outcome.
  void count(const stats::Call& call, std::span<const Job> jobs) noexcept;
  /// Ends a call of one range, whose receipt has one leg.
  void count(const stats::Call& call, os::OpenFile& file, const Receipt& receipt) noexcept;
};

}  // namespace headrace::io

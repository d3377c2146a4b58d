#pragma once

#include <chrono>
#include <functional>
#include <span>

#include "doctor/frame/collector.hpp"

namespace headrace::doctor {

struct Patience {
  /// With the usual interval between readings. A longer interval and a collector's extra time add to it.
  std::chrono::milliseconds limit{2500};
  /// Asked often. Its error ends the survey.
  std::function<Status()> keep_going = [] { return Status(); };
};

/// Runs all the collectors at once, each in a child process, and leaves none running that can be killed.
/// It forks, so call it from a process of one thread.
Result<Facts> survey(const Host& host, const Brief& brief, std::span<const Collector> collectors,
                     const Patience& patience = {});

}  // namespace headrace::doctor

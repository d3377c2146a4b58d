#pragma once

#include <atomic>
#include <mutex>

#include "gpu/driver.hpp"
#include "headrace/request.hpp"

namespace headrace::io {

/// How long a kernel of ours has to wait behind the program's own. It finds out with an empty kernel, which
/// estimate() does not wait for. Thread-safe.
class KernelDelay {
 public:
  /// Our kernels cannot be loaded, or the empty one has not come back.
  static constexpr Clock::duration kUnknown = Clock::duration::max();

  KernelDelay(gpu::Session& session, gpu::Probe probe) : session_(session), probe_(probe) {}

  // For each of these the context must be current.

  Clock::duration estimate();
  /// Whether the delay is under `limit`, waiting that long for the kernel if need be. Time for which the driver holds a
  /// call up, as it does during another thread's cudaMalloc, is not the GPU's and does not count.
  bool is_under(Clock::duration limit);
  /// Whether the kernel has come back in the last few milliseconds, or else cannot tell because the GPU has failed.
  bool has_had_room();

 private:
  Clock::duration update();
  /// False if the kernel is still waiting.
  bool take_answer();

  gpu::Session& session_;
  const gpu::Probe probe_;
  std::atomic<Clock::duration> latest_ = kUnknown;

  std::mutex updating_;  // estimate() only tries it. Its holder owns the rest.
  bool pending_ = false;
  Deadline launched_at_;
  Clock::duration launch_time_{};
  Deadline answered_at_;
  Deadline next_launch_;
  Clock::duration average_ = kUnknown;
};

}  // namespace headrace::io

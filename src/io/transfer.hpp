#pragma once

#include <atomic>
#include <span>

#include "base/stop.hpp"
#include "io/mover.hpp"
#include "io/node.hpp"
#include "stats/meter.hpp"

namespace headrace::io {

class GpuCodec;
class PinnedRoute;

/// What a transfer uses to move bytes between files and one device's memory.
struct TransferPath {
  Device device;
  Node& node;
  staging::Ring& ring;
  Mover& mover;
  stats::Call& call;                    ///< Where progress shows.
  PinnedRoute* pinned_route = nullptr;  ///< If it has one.
  GpuCodec* codec = nullptr;            ///< Null for the host, and where no CUDA call may be made.
};

/// Where to report bytes that have moved. Either may be null.
struct Progress {
  std::atomic<uint64_t>* counter = nullptr;
  const std::function<void(uint64_t)>* callback = nullptr;

  void add(uint64_t bytes) const {
    if (counter != nullptr) counter->fetch_add(bytes, std::memory_order_relaxed);
    if (callback != nullptr && bytes != 0) (*callback)(bytes);
  }
};

/// What the caller asked of a transfer, besides its ranges. It borrows the options.
struct TransferOptions {
  TransferOptions(const Options& options, const Settings& settings)
      : stop{.deadline = options.deadline, .token = options.stop},
        policy(options.cache.value_or(settings.cache)),
        peer(options.peer.value_or(settings.peer)),
        live_stats(options.live_stats),
        checksum(options.checksum),
        progress{.callback = options.on_progress ? &options.on_progress : nullptr} {}

  StopCondition stop;
  CachePolicy policy;
  PeerPolicy peer;
  bool live_stats;
  bool checksum;
  Progress progress;
  bool has_spinning_waiter = false;  ///< Another thread may be keeping a core busy until this one is done.
};

/// Runs measured jobs of one direction to their end on the calling thread, with whatever workers it can get. Every job
/// has its outcome when this returns, and nothing touches its memory any more, even if this throws.
void run_transfer(std::span<Job> jobs, const TransferPath& path, const TransferOptions& options);

}  // namespace headrace::io

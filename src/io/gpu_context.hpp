#pragma once

#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "io/device_home.hpp"
#include "io/dma_mover.hpp"
#include "io/stream_desk.hpp"

namespace headrace::io {

/// What the engine keeps for one CUDA context. Thread-safe.
class GpuContext : public std::enable_shared_from_this<GpuContext> {
 public:
  /// A mark in the default streams of the thread that made it. Empty if they were idle.
  using Fence = Shelf<gpu::Event>::Loan;

  GpuContext(const gpu::Context& context, std::unique_ptr<gpu::Session> session, DeviceHome& home);

  const gpu::Context& identity() const { return identity_; }
  gpu::Session& session() const { return *session_; }
  DeviceHome& home() const { return home_; }
  staging::Ring& ring() { return ring_; }
  DmaDepot& dma_depot() { return dma_depot_; }

  // These need the context current.

  Result<Fence> fence_default_streams();
  /// Waiting here, and not on a stream of ours, means that the wait holds no slot and can end at a deadline.
  Status wait_for(const Fence& fence, const StopCondition& stop);
  /// Set up when first asked for.
  Result<StreamDesk*> stream_desk();

  /// Pins the slots that a long transfer will want on other threads, so that it can get going with the first few. Keep
  /// the threads for no longer than the transfer: the program may destroy the context after it.
  std::vector<std::jthread> pin_ahead(uint64_t transfer_bytes);

  /// As StreamDesk::drain().
  bool drain_streams();
  /// For a stream's thread, which may not call CUDA, while it waits for a courier. Once a second, this has another
  /// thread see whether the context still works.
  void keep_watch(StreamDesk& desk) noexcept;

 private:
  staging::Supply supply() const { return {home_.budget, home_.numa_node, session_.get()}; }

  const gpu::Context identity_;
  const std::unique_ptr<gpu::Session> session_;
  DeviceHome& home_;
  staging::Ring ring_;
  DmaDepot dma_depot_;
  Shelf<gpu::Event> fence_events_;
  std::mutex desk_mutex_;
  std::unique_ptr<StreamDesk> desk_;
  std::atomic<Deadline> next_watch_{};
  std::atomic<bool> watching_ = false;
};

}  // namespace headrace::io

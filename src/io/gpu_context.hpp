#pragma once

#include <memory>
#include <thread>
#include <vector>

#include "base/mutex.hpp"
#include "io/device_state.hpp"
#include "io/dma_mover.hpp"
#include "io/gpu_codec.hpp"
#include "io/pinned_route.hpp"
#include "io/stream_context.hpp"

namespace headrace::io {

/// What the engine keeps for one CUDA context. Thread-safe.
class GpuContext : public std::enable_shared_from_this<GpuContext> {
 public:
  /// A mark in the default streams of the thread that made it. Empty if they were idle.
  using Fence = Pool<gpu::Event>::Lease;

  GpuContext(const gpu::Context& context, std::unique_ptr<gpu::Session> session, DeviceState& device_state);

  const gpu::Context& identity() const { return identity_; }
  gpu::Session& session() const { return *session_; }
  DeviceState& device_state() const { return device_state_; }
  staging::Ring& ring() { return ring_; }
  DmaPool& dma_pool() { return dma_pool_; }
  GpuCodec& codec() { return codec_; }
  PinnedRoute& pinned_route() { return pinned_route_; }

  // These need the context current.

  Result<Fence> fence_default_streams();
  /// Waiting here, and not on a stream of ours, means that the wait holds no slot and can end at a deadline.
  Status wait_for(const Fence& fence, const StopCondition& stop);
  /// Set up when first asked for.
  Result<StreamContext*> stream_context();

  /// Pins the slots that a long transfer will want on other threads, so that it can get going with the first few. Keep
  /// the threads for no longer than the transfer: the program may destroy the context after it.
  std::vector<std::jthread> pin_ahead(uint64_t transfer_bytes);

  /// As StreamContext::drain().
  bool drain_streams();
  /// For a stream's thread, which may not call CUDA, while it waits for a copy kernel. Once a second, this has another
  /// thread see whether the context still works.
  void request_context_check(StreamContext& stream_context) noexcept;

 private:
  staging::BlockSource block_source() const { return {device_state_.budget, device_state_.numa_node, session_.get()}; }

  const gpu::Context identity_;
  const std::unique_ptr<gpu::Session> session_;
  DeviceState& device_state_;
  staging::Ring ring_;
  DmaPool dma_pool_;
  GpuCodec codec_;
  PinnedRoute pinned_route_;
  Pool<gpu::Event> fence_events_;
  Mutex stream_context_mutex_;
  std::unique_ptr<StreamContext> stream_context_ HEADRACE_GUARDED_BY(stream_context_mutex_);
  std::atomic<Deadline> next_check_{};
  std::atomic<bool> checking_ = false;
};

}  // namespace headrace::io

#include "io/gpu_context.hpp"

#include <algorithm>

#include "io/sizing.hpp"
#include "os/thread.hpp"

namespace headrace::io {

// Of a GPU's pinned memory, five eighths serve blocking and background transfers and two serve streams.
GpuContext::GpuContext(const gpu::Context& context, std::unique_ptr<gpu::Session> session, DeviceState& device_state)
    : identity_(context),
      session_(std::move(session)),
      device_state_(device_state),
      ring_(block_source(), device_state.ring_config(5)),
      dma_pool_{.driver = *device_state.node.machine().driver, .session = *session_},
      codec_(*session_, block_source(), device_state.node.machine().geometry),
      pinned_route_(*session_, device_state) {}

Result<StreamContext*> GpuContext::stream_context() {
  const MutexLock lock(stream_context_mutex_);
  if (!stream_context_) {
    staging::Ring::Config ring = device_state_.ring_config(2);
    ring.grows_on_demand = false;
    Result<std::unique_ptr<StreamContext>> opened = StreamContext::open(block_source(), ring);
    if (!opened) return opened.error();
    stream_context_ = std::move(*opened);
  }
  return stream_context_.get();
}

std::vector<std::jthread> GpuContext::pin_ahead(uint64_t transfer_bytes) {
  // Clearing new pages is two thirds of the cost and runs in parallel. The rest takes the driver's lock.
  constexpr unsigned kThreads = 3;
  std::vector<std::jthread> threads;
  const Node& node = device_state_.node;
  const uint32_t slot_bytes = node.machine().geometry.slot_bytes;
  const size_t slots = std::min(
      {kMaxStages, ring_.slots_per_file(), cached_read_stages(node.threads(), node.cache_bytes(), slot_bytes)});
  const bool is_long = transfer_bytes >= 2 * kMaxStages * slot_bytes;
  if (!is_long || node.threads() <= 2 * kThreads || ring_.size() >= slots) return threads;

  threads.reserve(kThreads);
  const auto pin = [this, slots] {
    try {
      if (const gpu::Entered entered(*session_); entered) std::ignore = ring_.grow_to(slots);
    } catch (const std::bad_alloc&) {
      // Ignored: the transfer makes do with fewer slots, or reports it.
    }
  };
  while (threads.size() < kThreads) {
    Result<std::jthread> thread = os::start_thread("headrace-pin", device_state_.node.cpus(), pin);
    if (!thread) break;
    threads.push_back(std::move(*thread));
  }
  return threads;
}

bool GpuContext::drain_streams() {
  const MutexLock lock(stream_context_mutex_);
  return !stream_context_ || stream_context_->drain();
}

void GpuContext::request_context_check(StreamContext& stream_context) noexcept {
  if (Clock::now() < next_check_.load() || checking_.exchange(true)) return;
  next_check_ = Clock::now() + std::chrono::seconds(1);
  try {
    const auto check = [self = shared_from_this(), &stream_context] {
      stream_context.check_context();
      self->checking_ = false;
    };
    if (device_state_.node.background_pool().post(0, check)) return;
  } catch (const std::bad_alloc&) {
    // Ignored: the next second brings another try.
  }
  checking_ = false;
}

Result<GpuContext::Fence> GpuContext::fence_default_streams() {
  Fence fence = fence_events_.take();
  if (!fence) {
    const Result<gpu::Event> event = session_->make_event();
    if (!event) return event.error();
    fence = fence_events_.add(std::make_unique<gpu::Event>(*event));
  }
  if (const Status recorded = session_->record_default_streams(*fence); !recorded) return recorded.error();
  const Result<bool> passed = session_->has_happened(*fence);
  if (!passed) return passed.error();
  return *passed ? Fence() : std::move(fence);
}

Status GpuContext::wait_for(const Fence& fence, const StopCondition& stop) {
  for (os::Spinner spinner(std::chrono::microseconds(100)); fence; spinner.spin_or_nap()) {
    const Result<bool> passed = session_->has_happened(*fence);
    if (!passed) return passed.error();
    if (*passed) break;
    if (const std::optional<Errc> why = stop.check()) return stop_error(*why);
  }
  return {};
}

}  // namespace headrace::io

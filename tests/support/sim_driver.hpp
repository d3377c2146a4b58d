#pragma once

#include <atomic>
#include <set>

#include "headrace/units.hpp"
#include "support/sim_device.hpp"

namespace headrace::test {

struct SimOptions {
  uint64_t seed = 1;
  int gpus = 1;
  bool one_connection = false;
  uint64_t memory_bytes = 64 * kGiB;         ///< The most that one allocation can have.
  gpu::PeerLink link = gpu::PeerLink::none;  ///< Between any two GPUs.
};

/// A GPU driver over a SimDevice. It fails the test when it is called as CUDA must not be: from a host function, or
/// with the wrong context current.
class SimDriver final : public gpu::Driver {
 public:
  /// Tests may change these at any time.
  struct Faults {
    std::atomic<uint64_t> lockable_bytes = UINT64_MAX;
    std::atomic<int64_t> copies_before_failure = -1;  ///< That one copy fails. Negative for none.
    std::atomic<bool> kernels_fail_to_load = false;
    std::atomic<int64_t> codec_kernels_before_failure = -1;
    std::atomic<bool> copy_kernels_fail_to_launch = false;
    std::atomic<bool> context_fails_at_next_copy_kernel = false;  ///< Which then never runs.
    std::atomic<bool> kernels_must_queue = false;  ///< As behind a long kernel of the program's. Copies still run.
    std::atomic<std::chrono::nanoseconds> kernel_delay{};  ///< What a probe reports, once it has run.
    std::atomic<uint64_t> free_bytes = 64 * kGiB;          ///< For a session's own needs.
    std::atomic<bool> file_pages_cannot_be_pinned = false;
    std::function<void()> after_pinning_file_pages;  ///< Set it before the engine is used.
    std::function<void()> before_probe;              ///< Likewise.
    std::atomic<bool> no_dma_buf = false;
    std::atomic<uint64_t> unmapped_tail_bytes = 0;  ///< The end of each allocation is only reserved.
  };
  struct Counts {
    std::atomic<uint64_t> copies = 0;
    std::atomic<uint64_t> scatters = 0;
    std::atomic<uint64_t> codec_kernels = 0;
    std::atomic<uint64_t> batches = 0;  ///< Of several copies.
    std::atomic<uint64_t> pinners = 0;
    std::atomic<uint64_t> copies_between_gpus = 0;
  };

  explicit SimDriver(const SimOptions& options);

  Result<std::vector<GpuInfo>> gpus() override;
  std::string pci_address(int gpu) override { return "0000:0" + std::to_string(gpu) + ":00.0"; }
  gpu::PeerLink link_between(int gpu, int other) override { return gpu == other ? gpu::PeerLink::none : options_.link; }
  Result<std::optional<gpu::Region>> locate(const void* memory, size_t size_bytes) override;
  Result<std::optional<gpu::Context>> context_of(gpu::Stream stream) override;
  Result<bool> has_happened(gpu::Event event) override;
  Result<std::unique_ptr<gpu::Session>> open(const gpu::Context& context) override;
  Result<void*> allocate(int gpu, size_t size_bytes) override;
  void free(int gpu, void* memory) override;
  Status copy_now(int gpu, Direction direction, void* on_gpu, void* on_host, size_t size_bytes) override;

  SimDevice& device() { return device_; }
  Faults& faults() { return faults_; }
  Counts& counts() { return counts_; }

  gpu::Context primary_context(int gpu) { return context(gpu + 1); }
  gpu::Context create_context(int gpu);
  void destroy_context(uint64_t id);
  bool is_alive(uint64_t id);
  /// The ids of the calling thread's contexts, the current one last.
  static std::vector<uint64_t>& context_stack();

  /// A null stream is the default stream of the current context.
  SimDevice::Queue& queue_of(gpu::Stream stream);
  static gpu::Stream stream_of(SimDevice::Queue& queue) { return reinterpret_cast<gpu::Stream>(&queue); }

  /// Every call takes the driver's lock.
  std::unique_lock<std::mutex> begin_call();

 private:
  struct ContextState {
    gpu::Context context;
    SimDevice::Queue* default_queue = nullptr;
    bool alive = true;
  };

  gpu::Context context(uint64_t id);

  const SimOptions options_;
  const int process_;
  Faults faults_;
  Counts counts_;
  SimDevice device_;
  std::mutex call_mutex_;
  std::mutex contexts_mutex_;
  std::vector<ContextState> contexts_;  // By id, less one.
};

}  // namespace headrace::test

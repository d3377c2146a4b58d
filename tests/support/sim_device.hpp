#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <random>
#include <thread>

#include "gpu/driver.hpp"
#include "os/mapping.hpp"

namespace headrace::test {

/// The simulated hardware: memory that the CPU cannot touch, and a thread that runs the work of streams late and in a
/// seeded order. Thread-safe.
class SimDevice {
 public:
  /// Makes some progress, and says whether it has finished. A stream waits at a step until it has.
  using Step = std::function<bool()>;

  struct Recording {
    ~Recording();
    std::vector<Step> steps;
    std::vector<std::function<void()>> releases;
  };

  struct Queue {
    uint64_t context_id = 0;
    std::deque<std::pair<uint64_t, Step>> steps;  // With their place in the order of submission.
    std::shared_ptr<Recording> capture;
  };

  /// `one_connection` runs all work in the order of submission, as with CUDA_DEVICE_MAX_CONNECTIONS=1.
  SimDevice(uint64_t seed, bool one_connection);
  SimDevice(const SimDevice&) = delete;
  SimDevice& operator=(const SimDevice&) = delete;
  ~SimDevice();

  void* allocate(const gpu::Context& owner, size_t size_bytes);
  void free(void* memory);
  std::optional<gpu::Region> locate(const void* memory);
  void pin(uint64_t context_id, void* memory, size_t size_bytes);
  /// Like a real pin, it holds the pages that are mapped now, whatever becomes of their file. False if some are
  /// missing.
  bool pin_file_pages(void* memory, size_t size_bytes);
  void unpin(void* memory);
  void forget_pins_of(uint64_t context_id);
  size_t pinned_bytes();
  /// The address by which kernels know pinned memory. It differs from the host's, as it does under WSL.
  static uint64_t gpu_address_of(const void* pinned);

  /// Where the bytes at a GPU address really are. Fails the test, and gives null, unless they all lie inside one
  /// allocation or one pinned range.
  std::byte* resolve(uint64_t gpu_address, size_t size_bytes);
  void copy(uint64_t to, uint64_t from, size_t size_bytes);

  Queue& make_queue(uint64_t context_id);
  void push(Queue& queue, Step step);
  bool is_idle(Queue& queue);
  void wait_for(Queue& queue);
  void wait_for_all();
  void begin_capture(Queue& queue);
  std::shared_ptr<Recording> end_capture(Queue& queue);
  bool add_release_if_capturing(Queue& queue, std::function<void()> release);

  bool on_device_thread() const { return std::this_thread::get_id() == thread_.get_id(); }
  /// For steps alone.
  std::mt19937_64& dice() { return dice_; }

 private:
  struct Allocation {
    gpu::Context owner;
    size_t size_bytes = 0;
    os::Mapping addresses;  // With no access.
    os::Mapping bytes;
  };
  struct Pin {
    uint64_t context_id = 0;
    size_t size_bytes = 0;
    std::vector<std::byte> file_pages;
  };

  Queue* choose_queue();
  void run();

  const bool one_connection_;
  std::mt19937_64 dice_;
  std::mutex memory_mutex_;
  std::map<uint64_t, Allocation> allocations_;
  // By size, for later allocations. Were they unmapped, a stale pointer might come to be one to host memory.
  std::multimap<size_t, os::Mapping> freed_addresses_;
  std::map<uint64_t, Pin> pins_;

  std::mutex queue_mutex_;
  std::condition_variable changed_;
  std::list<Queue> queues_;
  uint64_t submitted_ = 0;
  uint64_t finished_ = 0;
  bool closing_ = false;
  std::thread thread_;
};

/// The copy kernel, as kernel_abi.hpp describes it. Its blocks arrive and act in a seeded order.
SimDevice::Step simulate_copy_kernel(SimDevice& device, const gpu::CopyKernelLaunch& launch);

/// A kernel of codec_abi.hpp, with the CPU's codec in the place of the GPU's.
void simulate_codec_kernel(SimDevice& device, gpu::CodecKernel kernel, const gpu::CodecLaunch& launch);

}  // namespace headrace::test

#include "support/sim_driver.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <ranges>

#include "base/align.hpp"

namespace headrace::test {
namespace {

Error gpu_error(const std::string& what) { return {.code = Errc::gpu_error, .message = what, .cuda_error = 999}; }

using Mark = std::shared_ptr<std::atomic<bool>>;  // Of the event's latest recording.
Mark& mark_of(gpu::Event event) { return *reinterpret_cast<Mark*>(event); }

class SimPinner final : public gpu::Pinner {
 public:
  explicit SimPinner(SimDriver& driver) : driver_(driver) { ++driver_.counts().pinners; }

  Status pin_read_only(void* memory, size_t size_bytes) override {
    EXPECT_EQ((address_of(memory) | size_bytes) % os::page_bytes(), 0U) << "a pin is of whole pages";
    const SimDriver::Faults& faults = driver_.faults();
    if (faults.file_pages_cannot_be_pinned || !driver_.device().pin_file_pages(memory, size_bytes)) {
      return gpu_error("invalid argument");
    }
    if (faults.after_pinning_file_pages) faults.after_pinning_file_pages();
    return {};
  }
  void unpin(void* memory) override { driver_.device().unpin(memory); }

 private:
  SimDriver& driver_;
};

class SimSession final : public gpu::Session {
 public:
  SimSession(SimDriver& driver, uint64_t context_id) : driver_(driver), device_(driver.device()), id_(context_id) {}
  SimSession(const SimSession&) = delete;
  SimSession& operator=(const SimSession&) = delete;
  ~SimSession() override {
    for (void* memory : allocations_) device_.free(memory);
  }

  bool is_alive() override { return driver_.is_alive(id_); }
  void unpin(void* memory) override {
    if (is_alive()) device_.unpin(memory);
  }

  Result<int> enter() override {
    const auto call = driver_.begin_call();
    EXPECT_TRUE(is_alive()) << "a destroyed context was used";
    SimDriver::context_stack().push_back(id_);
    return 0;
  }
  void leave(int /*token*/) override { SimDriver::context_stack().pop_back(); }

  Result<uint64_t> pin(void* memory, size_t size_bytes) override {
    const auto call = begin_call();
    if (device_.pinned_bytes() + size_bytes > driver_.faults().lockable_bytes) {
      return Error{Errc::out_of_memory, "out of memory", ENOMEM, 2};
    }
    device_.pin(id_, memory, size_bytes);
    return SimDevice::gpu_address_of(memory);
  }

  Result<gpu::Stream> make_stream() override {
    const auto call = begin_call();
    return SimDriver::stream_of(device_.make_queue(id_));
  }

  Result<gpu::Event> make_event() override {
    const auto call = begin_call();
    return reinterpret_cast<gpu::Event>(&events_.emplace_back(std::make_shared<std::atomic<bool>>(true)));
  }

  Result<void*> allocate(size_t size_bytes) override {
    const auto call = begin_call();
    if (size_bytes > driver_.faults().free_bytes) return Error{Errc::out_of_memory, "out of memory", ENOMEM, 2};
    return allocations_.emplace_back(device_.allocate({.id = id_}, size_bytes));
  }

  Result<std::unique_ptr<gpu::Pinner>> make_pinner(uint64_t least_free_bytes) override {
    const auto call = begin_call();
    if (least_free_bytes > driver_.faults().free_bytes) return Error{Errc::out_of_memory, "out of memory", ENOMEM, 2};
    return std::make_unique<SimPinner>(driver_);
  }

  Status copy_batch(Direction direction, std::span<const gpu::Piece> pieces, gpu::Stream stream) override {
    if (pieces.empty()) return gpu_error("invalid argument");
    driver_.counts().batches += pieces.size() > 1 ? 1 : 0;
    for (const auto& [on_gpu, pinned, size_bytes] : pieces | std::views::reverse) {  // A batch keeps no order.
      if (Status queued = copy(direction, on_gpu, pinned, size_bytes, stream); !queued) return queued;
    }
    return {};
  }

  Status copy(Direction direction, void* on_gpu, void* pinned, size_t size_bytes, gpu::Stream stream) override {
    const auto call = begin_call();
    if (driver_.faults().copies_before_failure-- == 0) return gpu_error("the copy was refused");
    ++driver_.counts().copies;
    const uint64_t staged = SimDevice::gpu_address_of(pinned);
    return push(stream, [=, &device = device_] {
      direction == Direction::read ? device.copy(address_of(on_gpu), staged, size_bytes)
                                   : device.copy(staged, address_of(on_gpu), size_bytes);
      return true;
    });
  }

  Status copy_rows(Direction direction, const gpu::Rows& rows, gpu::Stream stream) override {
    const auto call = begin_call();
    for (const size_t pitch : {rows.gpu_stride_bytes, rows.pinned_stride_bytes}) {
      if (pitch < rows.row_bytes || pitch > gpu::kMostPitchBytes) return gpu_error("invalid pitch argument");
    }
    const std::optional<gpu::Region> region = device_.locate(rows.on_gpu);
    const uint64_t end = address_of(rows.on_gpu) + (rows.count - 1) * rows.gpu_stride_bytes + rows.row_bytes;
    if (!region || end > region->end) return gpu_error("invalid argument");
    ++driver_.counts().copies;
    return push(stream, [=, &device = device_] {
      for (size_t row = 0; row < rows.count; ++row) {
        const uint64_t on_gpu = address_of(rows.on_gpu) + row * rows.gpu_stride_bytes;
        const uint64_t staged = SimDevice::gpu_address_of(rows.pinned) + row * rows.pinned_stride_bytes;
        direction == Direction::read ? device.copy(on_gpu, staged, rows.row_bytes)
                                     : device.copy(staged, on_gpu, rows.row_bytes);
      }
      return true;
    });
  }

  Status send_now(void* on_gpu, const void* on_host, size_t size_bytes) override {
    Status queued = push(nullptr, [=, &device = device_] {
      std::memcpy(device.resolve(address_of(on_gpu), size_bytes), on_host, size_bytes);
      return true;
    });
    return queued ? synchronize(nullptr) : queued;
  }

  Status record(gpu::Event event, gpu::Stream stream) override {
    const auto call = begin_call();
    // As in CUDA, an event on an idle stream has happened already.
    const bool idle = device_.is_idle(driver_.queue_of(stream));
    const Mark mark = mark_of(event) = std::make_shared<std::atomic<bool>>(idle);
    return idle ? Status() : push(stream, [mark] { return *mark = true; });
  }
  Status wait(gpu::Stream stream, gpu::Event event) override {
    const auto call = begin_call();
    return push(stream, [mark = mark_of(event)] { return mark->load(); });
  }
  Status record_default_streams(gpu::Event event) override { return record(event, nullptr); }

  Result<bool> has_happened(gpu::Event event) override {
    const auto call = begin_call();
    if (failed_) return gpu_error("an illegal memory access was encountered");
    return mark_of(event)->load();
  }

  Status synchronize(gpu::Stream stream) override {
    begin_call().unlock();
    device_.wait_for(driver_.queue_of(stream));
    return {};
  }

  // The descriptor is only a stand-in: a simulated NIC finds the bytes by their address.
  Result<int> export_dma_buf(void* pages, size_t size_bytes) override {
    const auto call = begin_call();
    EXPECT_EQ((address_of(pages) | size_bytes) % os::page_bytes(), 0U) << "a dma-buf is of whole pages";
    if (driver_.faults().no_dma_buf) return gpu_error("the GPU driver does not export it");
    if (!device_.locate(pages)) return gpu_error("it is not GPU memory");
    // The stubs of ibv_reg_dmabuf_mr find the memory by this name, and check its size.
    const int exported = memfd_create(("dma-buf@" + std::to_string(address_of(pages))).c_str(), MFD_CLOEXEC);
    EXPECT_EQ(ftruncate(exported, static_cast<off_t>(size_bytes)), 0);
    return exported;
  }

  Status reach(const gpu::Context& other) override {
    const auto call = begin_call();
    reached_.insert(other.id);
    return {};
  }

  Status copy_between_gpus(void* to, const void* from, size_t size_bytes, gpu::Stream stream) override {
    const auto call = begin_call();
    for (const void* side : {static_cast<const void*>(to), from}) {
      const std::optional<gpu::Region> region = device_.locate(side);
      EXPECT_TRUE(region && (region->context.id == id_ || reached_.contains(region->context.id))) << "out of reach";
    }
    ++driver_.counts().copies_between_gpus;
    return push(stream, [=, &device = device_] {
      device.copy(address_of(to), address_of(from), size_bytes);
      return true;
    });
  }

  Status load_kernels() override {
    const auto call = begin_call();
    kernels_loaded_ = !driver_.faults().kernels_fail_to_load;
    return kernels_loaded_ ? Status() : gpu_error("no kernel image for this GPU");
  }

  Status launch_scatter(const gpu::ScatterList& list, gpu::Stream stream) override {
    const auto call = begin_call();
    EXPECT_TRUE(kernels_loaded_);
    EXPECT_TRUE(list.count >= 1 && list.count <= gpu::kMaxScatterPieces);
    ++driver_.counts().scatters;
    const std::vector pieces(list.pieces, list.pieces + list.count);
    return push(stream, [pieces, staging = list.staging_address, to_gpu = list.to_gpu != 0, &driver = driver_] {
      if (driver.faults().kernels_must_queue) return false;
      for (const gpu::ScatterPiece& piece : pieces) {
        const uint64_t staged = staging + piece.staging_offset;
        driver.device().copy(to_gpu ? piece.gpu_address : staged, to_gpu ? staged : piece.gpu_address,
                             piece.size_bytes);
      }
      return true;
    });
  }

  Status launch_probe(gpu::Probe probe) override {
    if (const auto& hook = driver_.faults().before_probe) hook();
    const auto call = begin_call();
    EXPECT_TRUE(probe == gpu::Probe::scatter ? kernels_loaded_ : codec_loaded_);
    return {};
  }

  Result<std::optional<std::chrono::nanoseconds>> probe_delay(gpu::Probe /*probe*/) override {
    const auto call = begin_call();
    if (driver_.faults().kernels_must_queue) return std::nullopt;
    return driver_.faults().kernel_delay.load();
  }

  Status launch_copy_kernel(const gpu::CopyKernelLaunch& launch, gpu::Stream stream) override {
    const auto call = begin_call();
    EXPECT_TRUE(kernels_loaded_);
    if (driver_.faults().copy_kernels_fail_to_launch) return gpu_error("the launch was refused");
    failed_ = driver_.faults().context_fails_at_next_copy_kernel;
    if (failed_) return {};
    return push(stream, simulate_copy_kernel(device_, launch));
  }

  Status load_codec_kernels() override {
    const auto call = begin_call();
    codec_loaded_ = !driver_.faults().kernels_fail_to_load;
    return codec_loaded_ ? Status() : gpu_error("no kernel image for this GPU");
  }

  Status launch_codec_kernel(gpu::CodecKernel kernel, const gpu::CodecLaunch& launch, gpu::Stream stream) override {
    const auto call = begin_call();
    EXPECT_TRUE(codec_loaded_);
    if (driver_.faults().codec_kernels_before_failure-- == 0) return gpu_error("the launch was refused");
    ++driver_.counts().codec_kernels;
    return push(stream, [=, &driver = driver_] {
      if (driver.faults().kernels_must_queue) return false;
      simulate_codec_kernel(driver.device(), kernel, launch);
      return true;
    });
  }

  Status launch_host_function(gpu::HostFunction function, void* argument, gpu::Stream stream) override {
    const auto call = begin_call();
    return push(stream, [=] {
      function(argument);
      return true;
    });
  }

  Result<bool> tie_to_captured_graph(gpu::HostFunction release, void* argument, gpu::Stream stream) override {
    const auto call = begin_call();
    return device_.add_release_if_capturing(driver_.queue_of(stream), [=] { release(argument); });
  }

 private:
  std::unique_lock<std::mutex> begin_call() {
    const auto& stack = SimDriver::context_stack();
    EXPECT_TRUE(!stack.empty() && stack.back() == id_) << "the context is not current";
    return driver_.begin_call();
  }

  Status push(gpu::Stream stream, SimDevice::Step step) {
    SimDevice::Queue& queue = driver_.queue_of(stream);
    EXPECT_EQ(queue.context_id, id_) << "the stream belongs to another context";
    device_.push(queue, std::move(step));
    return {};
  }

  SimDriver& driver_;
  SimDevice& device_;
  const uint64_t id_;
  std::deque<Mark> events_;
  std::vector<void*> allocations_;
  std::set<uint64_t> reached_;
  bool kernels_loaded_ = false;
  bool codec_loaded_ = false;
  bool failed_ = false;
};

}  // namespace

SimDriver::SimDriver(const SimOptions& options)
    : options_(options), process_(getpid()), device_(options.seed, options.one_connection) {
  for (int gpu = 0; gpu < options.gpus; ++gpu) create_context(gpu);
}

std::unique_lock<std::mutex> SimDriver::begin_call() {
  EXPECT_FALSE(device_.on_device_thread()) << "a host function called the driver";
  return std::unique_lock(call_mutex_);
}

std::vector<uint64_t>& SimDriver::context_stack() {
  thread_local std::vector<uint64_t> stack;
  return stack;
}

gpu::Context SimDriver::create_context(int gpu) {
  const std::lock_guard lock(contexts_mutex_);
  const uint64_t id = contexts_.size() + 1;
  return contexts_.emplace_back(ContextState{{.id = id, .gpu = gpu}, &device_.make_queue(id)}).context;
}

void SimDriver::destroy_context(uint64_t id) {
  device_.forget_pins_of(id);
  const std::lock_guard lock(contexts_mutex_);
  contexts_.at(id - 1).alive = false;
}

bool SimDriver::is_alive(uint64_t id) {
  const std::lock_guard lock(contexts_mutex_);
  return contexts_.at(id - 1).alive;
}

gpu::Context SimDriver::context(uint64_t id) {
  const std::lock_guard lock(contexts_mutex_);
  return contexts_.at(id - 1).context;
}

SimDevice::Queue& SimDriver::queue_of(gpu::Stream stream) {
  if (stream != nullptr) return *reinterpret_cast<SimDevice::Queue*>(stream);
  const std::lock_guard lock(contexts_mutex_);
  return *contexts_.at(context_stack().back() - 1).default_queue;
}

Result<std::vector<GpuInfo>> SimDriver::gpus() {
  std::vector<GpuInfo> all(options_.gpus);
  for (int gpu = 0; gpu < options_.gpus; ++gpu) {
    all[gpu] = {Device::cuda(gpu), "Simulated GPU", pci_address(gpu), options_.memory_bytes};
  }
  return all;
}

Result<std::optional<gpu::Region>> SimDriver::locate(const void* memory, size_t /*size_bytes*/) {
  if (getpid() != process_) return std::nullopt;  // CUDA does not work in a forked child.
  const auto call = begin_call();
  std::optional<gpu::Region> region = device_.locate(memory);
  if (region) region->end -= faults_.unmapped_tail_bytes;
  return region && address_of(memory) < region->end ? region : std::nullopt;
}

Result<std::optional<gpu::Context>> SimDriver::context_of(gpu::Stream stream) {
  const auto call = begin_call();
  if (stream == nullptr && context_stack().empty()) return std::nullopt;
  return context(queue_of(stream).context_id);
}

Result<bool> SimDriver::has_happened(gpu::Event event) {
  const auto call = begin_call();
  return mark_of(event)->load();
}

Result<std::unique_ptr<gpu::Session>> SimDriver::open(const gpu::Context& context) {
  return std::make_unique<SimSession>(*this, context.id);
}

Result<void*> SimDriver::allocate(int gpu, size_t size_bytes) {
  if (size_bytes > options_.memory_bytes) return Error{Errc::out_of_memory, "out of memory", ENOMEM, 2};
  return device_.allocate(primary_context(gpu), size_bytes);
}

void SimDriver::free(int /*gpu*/, void* memory) { device_.free(memory); }

Status SimDriver::copy_now(int /*gpu*/, Direction direction, void* on_gpu, void* on_host, size_t size_bytes) {
  void* bytes = device_.resolve(address_of(on_gpu), size_bytes);
  if (bytes == nullptr) return gpu_error("not GPU memory");
  std::memcpy(direction == Direction::read ? bytes : on_host, direction == Direction::read ? on_host : bytes,
              size_bytes);
  return {};
}

}  // namespace headrace::test

#include "support/gpu_rig.hpp"

#ifdef HEADRACE_HAS_CUDA
#include <future>
#include <mutex>

#include "support/real_cuda.hpp"
#include "support/scratch.hpp"
#endif

namespace headrace::test {

#ifdef HEADRACE_HAS_CUDA
namespace {

// Sets word[1], and runs until word[0] is set. One thread of each block asks, and rarely, to leave the link free.
constexpr const char* kEndlessKernel = R"(
.version 7.0
.target sm_70
.address_size 64
.visible .entry endless(.param .u64 word_param) {
  .reg .pred %p;
  .reg .u32 %value;
  .reg .u64 %word;
  ld.param.u64 %word, [word_param];
  mov.u32 %value, %tid.x;
  setp.ne.u32 %p, %value, 0;
  @%p bra done;
  st.volatile.u32 [%word+4], 1;
poll:
  nanosleep.u32 1000000;
  ld.volatile.u32 %value, [%word];
  setp.eq.u32 %p, %value, 0;
  @%p bra poll;
done:
  barrier.sync 0;
  ret;
})";

/// Opens by setting a word of pinned memory, for which something on the GPU waits.
class RealGate final : public GpuRig::Gate {
 public:
  explicit RealGate(uint32_t& word) : word_(word) {
    // A call that wrongly waits for the gate should fail its test, and not hang a GPU.
    watchdog_ = std::async(std::launch::async, [this, opened = opened_.get_future()] {
      if (opened.wait_for(std::chrono::seconds(5)) == std::future_status::timeout) ADD_FAILURE() << "stuck at a gate";
      word_.store(1);
    });
  }
  ~RealGate() override { RealGate::open(); }

  void open() override {
    if (!watchdog_.valid()) return;
    opened_.set_value();
    watchdog_.get();
  }

 private:
  std::atomic_ref<uint32_t> word_;
  std::promise<void> opened_;
  std::future<void> watchdog_;
};

class RealGraph final : public GpuRig::Graph {
 public:
  explicit RealGraph(CUgraph graph) {
    CU(cuGraphInstantiateWithFlags, &instance_, graph, 0);
    CU(cuGraphDestroy, graph);
  }
  ~RealGraph() override { CU(cuGraphExecDestroy, instance_); }
  void launch(gpu::Stream stream) override { CU(cuGraphLaunch, instance_, stream); }

 private:
  CUgraphExec instance_ = nullptr;
};

class RealForeignMemory final : public GpuRig::ForeignMemory {
 public:
  explicit RealForeignMemory(size_t size_bytes) : size_bytes_(size_bytes) {
#if CUDA_VERSION >= 13000
    CU(cuCtxCreate, &context_, nullptr, 0, 0);
#else
    CU(cuCtxCreate, &context_, 0, 0);
#endif
    CU(cuMemAlloc, &memory_, size_bytes);
    CU(cuCtxPopCurrent, &context_);
  }
  ~RealForeignMemory() override { CU(cuCtxDestroy, context_); }

  void* data() const override { return reinterpret_cast<void*>(memory_); }
  std::vector<std::byte> contents() const override {
    std::vector<std::byte> bytes(size_bytes_);
    CUcontext popped = nullptr;
    CU(cuCtxPushCurrent, context_);
    CU(cuMemcpyDtoH, bytes.data(), memory_, size_bytes_);
    CU(cuCtxPopCurrent, &popped);
    return bytes;
  }

 private:
  size_t size_bytes_;
  CUcontext context_ = nullptr;
  CUdeviceptr memory_ = 0;
};

class RealGpu final : public GpuRig {
 public:
  explicit RealGpu(std::shared_ptr<gpu::Driver> driver) : driver_(std::move(driver)) {
    CU(cuDevicePrimaryCtxRetain, &context_, 0);
    RealGpu::make_current();
    CU(cuMemAllocHost, reinterpret_cast<void**>(&gate_words_), kMaxGates * sizeof(uint32_t));
    std::fill_n(gate_words_, kMaxGates, 0);
  }
  ~RealGpu() override {
    RealGpu::make_current();
    for (CUstream stream : streams_) CU(cuStreamDestroy, stream);
    CU(cuMemFreeHost, gate_words_);
  }

  std::shared_ptr<gpu::Driver> driver() override { return driver_; }
  void make_current() override { CU(cuCtxSetCurrent, context_); }
  const void* current_context() override {
    CUcontext current = nullptr;
    CU(cuCtxGetCurrent, &current);
    return current;
  }

  gpu::Stream make_stream() override {
    CU(cuStreamCreate, &streams_.emplace_back(), CU_STREAM_NON_BLOCKING);
    return streams_.back();
  }
  void fill_async(void* memory, std::byte value, size_t size_bytes, gpu::Stream stream) override {
    CU(cuMemsetD8Async, on_device(memory), static_cast<unsigned char>(value), size_bytes, stream);
  }
  void copy_async(void* to, const void* from, size_t size_bytes, gpu::Stream stream) override {
    CU(cuMemcpyDtoDAsync, on_device(to), on_device(from), size_bytes, stream);
  }
  std::unique_ptr<Gate> close_gate(gpu::Stream stream) override {
    uint32_t& word = gate_words_[gates_++ % kMaxGates];
    CU(cuStreamWaitValue32, stream, on_device(&word), 1, CU_STREAM_WAIT_VALUE_EQ);
    return std::make_unique<RealGate>(word);
  }
  std::unique_ptr<Gate> fill_with_kernel(gpu::Stream stream) override { return launch_endless(stream, INT_MAX); }
  std::unique_ptr<Gate> spread_kernel(gpu::Stream stream) override { return launch_endless(stream, 1); }
  std::unique_ptr<Gate> launch_endless(gpu::Stream stream, int most_blocks_each) {
    constexpr int kThreads = 256;
    CUmodule module = nullptr;
    CUfunction kernel = nullptr;
    int processors = 0;
    int blocks_each = 0;
    CU(cuModuleLoadData, &module, kEndlessKernel);
    CU(cuModuleGetFunction, &kernel, module, "endless");
    CU(cuDeviceGetAttribute, &processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0);
    CU(cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks_each, kernel, kThreads, 0);
    uint32_t* words = &gate_words_[std::exchange(gates_, gates_ + 2)];
    void* parameter = static_cast<void*>(&words);
    CU(cuLaunchKernel, kernel, processors * std::min(blocks_each, most_blocks_each), 1, 1, kThreads, 1, 1, 0, stream,
       &parameter, nullptr);
    EXPECT_TRUE(eventually([&] { return std::atomic_ref(words[1]).load() == 1; }));
    return std::make_unique<RealGate>(words[0]);
  }
  gpu::Stream make_green_stream() override {
#if CUDA_VERSION >= 12050
    CUdevResource whole{};
    CUdevResource part{};
    unsigned parts = 1;
    CUdevResourceDesc description = nullptr;
    CUgreenCtx green = nullptr;  // Goes with the primary context.
    CU(cuDeviceGetDevResource, 0, &whole, CU_DEV_RESOURCE_TYPE_SM);
    CU(cuDevSmResourceSplitByCount, &part, &parts, &whole, nullptr, 0, 8);
    CU(cuDevResourceGenerateDesc, &description, &part, 1);
    CU(cuGreenCtxCreate, &green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
    CU(cuGreenCtxStreamCreate, &streams_.emplace_back(), green, CU_STREAM_NON_BLOCKING, 0);
    return streams_.back();
#else
    return nullptr;
#endif
  }
  void synchronize(gpu::Stream stream) override { CU(cuStreamSynchronize, stream); }
  void free_something() override {
    make_current();
    CUdeviceptr memory = 0;
    CU(cuMemAlloc, &memory, 4 << 20);
    CU(cuMemFree, memory);
    CU(cuCtxSynchronize);
  }
  std::unique_ptr<Graph> capture(gpu::Stream stream, const std::function<void()>& work) override {
    CUgraph graph = nullptr;
    CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    work();
    CU(cuStreamEndCapture, stream, &graph);
    return std::make_unique<RealGraph>(graph);
  }
  std::unique_ptr<ForeignMemory> allocate_in_new_context(size_t size_bytes) override {
    return std::make_unique<RealForeignMemory>(size_bytes);
  }

 private:
  static constexpr size_t kMaxGates = 256;

  std::shared_ptr<gpu::Driver> driver_;
  CUcontext context_ = nullptr;
  std::vector<CUstream> streams_;
  uint32_t* gate_words_ = nullptr;
  size_t gates_ = 0;
};

}  // namespace
#endif

Result<std::unique_ptr<GpuRig>> make_real_gpu() {
  std::shared_ptr<gpu::Driver> driver = gpu::system_driver();
  const auto gpus = driver->gpus();
#ifdef HEADRACE_HAS_CUDA
  if (gpus) return std::make_unique<RealGpu>(std::move(driver));
#endif
  return gpus.error();
}

}  // namespace headrace::test

#include "gpu/cuda/session.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <span>

#include "base/align.hpp"
#include "base/text.hpp"
#include "gpu/cuda/module.hpp"
#include "gpu/cuda/pinner.hpp"
#include "os/mapping.hpp"
#include "os/topology.hpp"
#include "os/waiting.hpp"

namespace headrace::gpu::cuda {
namespace {

constexpr uint32_t kScatterTileBytes = kScatterThreads * 16 * 4;  // What one block moves in one round of loads.

// For fewer, one call costs more than it saves.
[[maybe_unused]] constexpr size_t kFewestInBatch = 4;

class CudaSession final : public Session {
 public:
  CudaSession(const Api& api, CUcontext context) : api_(api), context_(context) {}
  CudaSession(const CudaSession&) = delete;
  CudaSession& operator=(const CudaSession&) = delete;

  ~CudaSession() override {
    if (!is_alive()) return;
    const Entered entered(*this);
    if (!entered) return;
    for (CUevent event : events_) api_.cuEventDestroy(event);
    for (CUstream stream : streams_) api_.cuStreamDestroy(stream);
    for (const CUdeviceptr memory : allocations_) api_.cuMemFree(memory);
    movers_.unload();
    codec_.unload();
    api_.cuMemHostUnregister(page_.data());
  }

  Status open() {
    Result<os::Mapping> page = os::Mapping::for_staging(os::page_bytes(), os::kNoNode);
    if (!page) return page.error();
    page_ = std::move(*page);
    const Entered entered(*this);
    if (!entered) return entered.error();
    const Result<uint64_t> pinned = pin(page_.data(), page_.size());
    if (!pinned) return within("cannot pin host memory (is lockable memory used up?)", pinned.error());
    page_address_ = *pinned;
    return {};
  }

  // No call takes the handle of a destroyed context safely. But the context's pins go with it, and asking about one
  // needs no handle.
  bool is_alive() override {
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;
    void* answer = &type;
    return api_.cuPointerGetAttributes(1, &attribute, &answer, device_pointer(page_.data())) == CUDA_SUCCESS &&
           type == CU_MEMORYTYPE_HOST;
  }

  void unpin(void* memory) override {
    if (!is_alive()) return;
    if (const Entered entered(*this); entered) api_.cuMemHostUnregister(memory);
  }

  Result<int> enter() override {
    if (const CUresult result = api_.cuCtxPushCurrent(context_); result != CUDA_SUCCESS) {
      return api_.error(result, "cannot use the buffer's CUDA context");
    }
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    api_.cuThreadExchangeStreamCaptureMode(&mode);
    return static_cast<int>(mode);
  }

  void leave(int token) override {
    auto mode = static_cast<CUstreamCaptureMode>(token);
    api_.cuThreadExchangeStreamCaptureMode(&mode);
    CUcontext popped = nullptr;
    api_.cuCtxPopCurrent(&popped);
  }

  Result<uint64_t> pin(void* memory, size_t size_bytes) override {
    CUresult result = api_.cuMemHostRegister(memory, size_bytes, CU_MEMHOSTREGISTER_DEVICEMAP);
    if (result != CUDA_SUCCESS) {
      Error error = api_.error(result, "cuMemHostRegister");
      if (result == CUDA_ERROR_OPERATING_SYSTEM) error.code = Errc::out_of_memory;  // The kernel would not lock it.
      return error;
    }
    CUdeviceptr address = 0;
    result = api_.cuMemHostGetDevicePointer(&address, memory, 0);
    if (result == CUDA_SUCCESS) return address;
    api_.cuMemHostUnregister(memory);
    return api_.error(result, "cuMemHostGetDevicePointer");
  }

  Result<Stream> make_stream() override {
    int lowest = 0;
    int highest = 0;
    api_.cuCtxGetStreamPriorityRange(&lowest, &highest);
    CUstream stream = nullptr;
    const CUresult result = api_.cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, highest);
    if (result != CUDA_SUCCESS) return api_.error(result, "cannot make a CUDA stream");
    const std::lock_guard lock(handles_mutex_);
    return streams_.emplace_back(stream);
  }

  Result<Event> make_event() override { return make_event(CU_EVENT_DISABLE_TIMING); }

  Result<void*> allocate(size_t size_bytes) override {
    CUdeviceptr memory = 0;
    const CUresult result = api_.cuMemAlloc(&memory, size_bytes);
    if (result != CUDA_SUCCESS) return api_.error(result, "cannot get GPU memory");
    const std::lock_guard lock(handles_mutex_);
    return reinterpret_cast<void*>(allocations_.emplace_back(memory));
  }

  Result<std::unique_ptr<Pinner>> make_pinner(uint64_t least_free_bytes) override {
    return open_pinner(api_, least_free_bytes);
  }

  Status copy(Direction direction, void* on_gpu, void* pinned, size_t size_bytes, Stream stream) override {
    return direction == Direction::read
               ? api_.check(api_.cuMemcpyHtoDAsync(device_pointer(on_gpu), pinned, size_bytes, stream),
                            "cannot copy to the GPU")
               : api_.check(api_.cuMemcpyDtoHAsync(pinned, device_pointer(on_gpu), size_bytes, stream),
                            "cannot copy from the GPU");
  }

  Status copy_rows(Direction direction, const Rows& rows, Stream stream) override {
    const bool reads = direction == Direction::read;
    CUDA_MEMCPY2D copy{.srcMemoryType = reads ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
                       .dstMemoryType = reads ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST};
    (reads ? copy.srcPitch : copy.dstPitch) = rows.pinned_stride_bytes;
    (reads ? copy.dstPitch : copy.srcPitch) = rows.gpu_stride_bytes;
    // The memory types say which of these fields CUDA reads.
    copy.srcHost = copy.dstHost = rows.pinned;
    copy.srcDevice = copy.dstDevice = device_pointer(rows.on_gpu);
    copy.WidthInBytes = rows.row_bytes;
    copy.Height = rows.count;
    return api_.check(api_.cuMemcpy2DAsync(&copy, stream),
                      reads ? "cannot copy to the GPU" : "cannot copy from the GPU");
  }

  Status copy_batch(Direction direction, std::span<const Piece> pieces, Stream stream) override {
#if CUDA_VERSION >= 12080
    if (api_.copy_batch != nullptr && pieces.size() >= kFewestInBatch)
      return copy_in_one_call(direction, pieces, stream);
#endif
    for (const auto& [on_gpu, pinned, size_bytes] : pieces) {
      if (Status queued = copy(direction, on_gpu, pinned, size_bytes, stream); !queued) return queued;
    }
    return {};
  }

  // So small a copy travels inside the command, which saves the GPU a trip over the bus. Watching for a word that it
  // writes afterwards is half a microsecond quicker than asking the driver.
  Status send_now(void* on_gpu, const void* on_host, size_t size_bytes) override {
    const CUresult queued = api_.cuMemcpyHtoDAsync(device_pointer(on_gpu), on_host, size_bytes, CU_STREAM_PER_THREAD);
    if (queued != CUDA_SUCCESS) return api_.error(queued, "cannot copy to the GPU");

    // Calls use the completion words in rotation. One whose word is overwritten falls back to asking the driver.
    const uint32_t serial = sends_.fetch_add(1, std::memory_order_relaxed) + 1;
    const size_t at = serial * kCacheLineBytes % page_.size();
    if (api_.cuStreamWriteValue32(CU_STREAM_PER_THREAD, page_address_ + at, serial, 0) == CUDA_SUCCESS) {
      const std::atomic_ref word(*reinterpret_cast<uint32_t*>(page_.data() + at));
      for (os::Spinner spinner(std::chrono::microseconds(20)); spinner.spin();) {
        if (word.load(std::memory_order_acquire) == serial) return {};
      }
    }
    return synchronize(CU_STREAM_PER_THREAD);
  }

  Status record(Event event, Stream stream) override {
    return api_.check(api_.cuEventRecord(event, stream), "cannot record a CUDA event");
  }

  Status wait(Stream stream, Event event) override {
    return api_.check(api_.cuStreamWaitEvent(stream, event, 0), "cannot queue a wait for a CUDA event");
  }

  // The per-thread stream follows the legacy one. An event on the legacy stream would also wait for every other
  // blocking stream, and would break a capture on any of them.
  Status record_default_streams(Event event) override { return record(event, CU_STREAM_PER_THREAD); }

  Result<bool> has_happened(Event event) override {
    const CUresult result = api_.cuEventQuery(event);
    if (result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_READY) return result == CUDA_SUCCESS;
    return api_.error(result, "the GPU failed");
  }

  Status synchronize(Stream stream) override { return api_.check(api_.cuStreamSynchronize(stream), "the GPU failed"); }

  Result<int> export_dma_buf(void* pages, size_t size_bytes) override {
    int descriptor = -1;
    const CUresult result = api_.cuMemGetHandleForAddressRange(&descriptor, device_pointer(pages), size_bytes,
                                                               CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
    if (result != CUDA_SUCCESS) return api_.error(result, "the GPU driver does not export it");
    return descriptor;
  }

  Status reach(const Context& other) override {
    const CUresult result = api_.cuCtxEnablePeerAccess(static_cast<CUcontext>(other.handle), 0);
    if (result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) return {};
    return api_.check(result, "cannot reach " + to_string(Device::cuda(other.gpu)));
  }

  Status copy_between_gpus(void* to, const void* from, size_t size_bytes, Stream stream) override {
    return api_.check(api_.cuMemcpyAsync(device_pointer(to), device_pointer(from), size_bytes, stream),
                      "cannot copy between GPUs");
  }

  Status load_kernels() override { return movers_.load(); }
  Status load_codec_kernels() override { return codec_.load(); }

  Status launch_codec_kernel(CodecKernel kernel, const CodecLaunch& arguments, Stream stream) override {
    return launch(codec_[static_cast<size_t>(kernel)], kCodecBlocks, 1, kCodecThreads, &arguments, stream);
  }

  Status launch_scatter(const ScatterList& list, Stream stream) override {
    uint32_t largest = 1;
    for (const ScatterPiece& piece : std::span(list.pieces, list.count)) largest = std::max(largest, piece.size_bytes);
    const auto tiles = static_cast<unsigned>(divide_up(largest, kScatterTileBytes));
    return launch(movers_[0], list.count, tiles, kScatterThreads, &list, stream);
  }

  Status launch_probe(Probe kind) override {
    ProbeState& probe = probes_[static_cast<size_t>(kind)];
    Status status = ensure(probe.stream, *this, &Session::make_stream);
    for (CUevent* event : {&probe.before, &probe.after}) {
      if (!status || *event != nullptr) continue;
      const Result<Event> made = make_event(CU_EVENT_DEFAULT);
      if (!made) return made.error();
      *event = *made;
    }
    if (status) status = record(probe.before, probe.stream);
    if (status && kind == Probe::scatter) status = launch_scatter({.count = 1}, probe.stream);
    if (const CodecLaunch no_tasks{}; status && kind == Probe::decode) {
      status = launch(codec_[static_cast<size_t>(CodecKernel::decode)], 1, 1, kCodecThreads, &no_tasks, probe.stream);
    }
    return status ? record(probe.after, probe.stream) : status;
  }

  Result<std::optional<std::chrono::nanoseconds>> probe_delay(Probe kind) override {
    const ProbeState& probe = probes_[static_cast<size_t>(kind)];
    float milliseconds = 0;
    const CUresult result = api_.elapsed_time(&milliseconds, probe.before, probe.after);
    if (result == CUDA_ERROR_NOT_READY) return std::nullopt;
    if (result != CUDA_SUCCESS) return api_.error(result, "the GPU failed");
    return std::chrono::round<std::chrono::nanoseconds>(std::chrono::duration<float, std::milli>(milliseconds));
  }

  Status launch_copy_kernel(const CopyKernelLaunch& copy_kernel, Stream stream) override {
    return launch(movers_[1], copy_kernel.blocks, 1, kCopyKernelThreads, &copy_kernel, stream);
  }

  Status launch_host_function(HostFunction function, void* argument, Stream stream) override {
    return api_.check(api_.cuLaunchHostFunc(stream, function, argument), "cannot queue work on the stream");
  }

  Result<bool> tie_to_captured_graph(HostFunction release, void* argument, Stream stream) override {
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    CUgraph graph = nullptr;
    CUresult result = api_.get_capture_info(stream, &capture, nullptr, &graph, nullptr, nullptr);
    if (result == CUDA_SUCCESS && capture == CU_STREAM_CAPTURE_STATUS_NONE) return false;
    if (capture == CU_STREAM_CAPTURE_STATUS_INVALIDATED) result = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;

    // If the graph refuses the object, it is left behind: releasing it would call `release`.
    CUuserObject object = nullptr;
    if (result == CUDA_SUCCESS) {
      result = api_.cuUserObjectCreate(&object, argument, release, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    }
    if (result == CUDA_SUCCESS) result = api_.cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
    if (result != CUDA_SUCCESS) return api_.error(result, "cannot queue work on the stream");
    return true;
  }

 private:
  Result<Event> make_event(unsigned flags) {
    CUevent event = nullptr;
    const CUresult result = api_.cuEventCreate(&event, flags);
    if (result != CUDA_SUCCESS) return api_.error(result, "cannot make a CUDA event");
    const std::lock_guard lock(handles_mutex_);
    return events_.emplace_back(event);
  }

#if CUDA_VERSION >= 12080
  Status copy_in_one_call(Direction direction, std::span<const Piece> pieces, Stream stream) const {
    std::vector<CUdeviceptr> on_gpu(pieces.size());
    std::vector<CUdeviceptr> pinned(pieces.size());
    std::vector<size_t> sizes(pieces.size());
    std::ranges::transform(pieces, on_gpu.begin(), device_pointer, &Piece::on_gpu);
    std::ranges::transform(pieces, pinned.begin(), device_pointer, &Piece::pinned);
    std::ranges::transform(pieces, sizes.begin(), &Piece::size_bytes);
    CUmemcpyAttributes attributes{.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM,
                                  .flags = CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE};
    const bool reads = direction == Direction::read;
    size_t first = 0;
    size_t failed = 0;
    return api_.check(api_.copy_batch((reads ? on_gpu : pinned).data(), (reads ? pinned : on_gpu).data(), sizes.data(),
                                      pieces.size(), &attributes, &first, 1, &failed, stream),
                      reads ? "cannot copy to the GPU" : "cannot copy from the GPU");
  }
#endif

  Status launch(CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned threads, const void* parameter,
                Stream stream) {
    void* parameters = const_cast<void*>(parameter);
    return api_.check(api_.cuLaunchKernel(kernel, grid_x, grid_y, 1, threads, 1, 1, 0, stream, &parameters, nullptr),
                      "cannot launch a kernel");
  }

  const Api api_;
  CUcontext context_;
  os::Mapping page_;  // Pinned, for is_alive() and send_now().
  CUdeviceptr page_address_ = 0;
  std::atomic<uint32_t> sends_ = 0;

  std::mutex handles_mutex_;
  std::vector<CUstream> streams_;
  std::vector<CUevent> events_;
  std::vector<CUdeviceptr> allocations_;

  struct ProbeState {
    CUstream stream = nullptr;
    CUevent before = nullptr;
    CUevent after = nullptr;
  };
  std::array<ProbeState, 2> probes_;

  Module movers_{api_, Module::Image::movers, {"headrace_scatter", "headrace_copy_kernel"}};
  // In the order of CodecKernel.
  Module codec_{
      api_, Module::Image::codec, {"headrace_decode", "headrace_encode", "headrace_compact", "headrace_checksum"}};
};

}  // namespace

Result<std::unique_ptr<Session>> open_session(const Api& api, CUcontext context) {
  auto session = std::make_unique<CudaSession>(api, context);
  if (const Status opened = session->open(); !opened) return opened.error();
  return session;
}

}  // namespace headrace::gpu::cuda

#pragma once

// The seam between the engine and CUDA. Nothing above it includes cuda.h.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/direction.hpp"
#include "gpu/codec_abi.hpp"
#include "gpu/kernel_abi.hpp"
#include "headrace/device.hpp"

struct CUstream_st;
struct CUevent_st;

namespace headrace::gpu {

using Stream = CUstream_st*;
using Event = CUevent_st*;
using HostFunction = void (*)(void* argument);

/// cudaStreamPerThread: one handle that names a different stream in each thread.
inline bool is_per_thread(Stream stream) { return reinterpret_cast<uintptr_t>(stream) == 2; }

struct Context {
  void* handle = nullptr;
  uint64_t id = 0;  ///< Unlike the handle, never reused for a later context.
  int gpu = 0;
  uint64_t primary_id = 0;  ///< Of a green context: the id of the primary context, whose memory it shares.
};

/// GPU memory from some address up to `end`, all of one allocation.
struct Region {
  Context context;  ///< One that can reach it.
  uint64_t end = 0;
  uint64_t reserved_end = 0;  ///< Past `end` only for virtual memory, whose reserved range may not all be mapped.
};

/// How one GPU reaches the memory of another.
enum class PeerLink { none, pcie, nvlink };

/// Evenly spaced rows of GPU memory and of pinned memory. Each stride is from `row_bytes` up to kMostPitchBytes.
struct Rows {
  void* on_gpu = nullptr;
  size_t gpu_stride_bytes = 0;
  void* pinned = nullptr;
  size_t pinned_stride_bytes = 0;
  size_t row_bytes = 0;
  size_t count = 0;
};

/// CU_DEVICE_ATTRIBUTE_MAX_PITCH of every GPU that CUDA 12 supports.
inline constexpr size_t kMostPitchBytes = INT32_MAX;

/// Bytes that lie in one piece both in GPU memory and in pinned memory.
struct Piece {
  void* on_gpu = nullptr;
  void* pinned = nullptr;
  size_t size_bytes = 0;
};

/// Which kernel a probe stands for. It is that kernel with nothing to do, and so needs the same room on the GPU: an
/// eighth of a multiprocessor, or a whole one.
enum class Probe : uint8_t { scatter, decode };

/// Pins host memory for copies to one GPU. Unlike a Session, it can unpin without waiting for the program's kernels.
/// It serves all the GPU's contexts, and may outlive the one that made it.
class Pinner {
 public:
  virtual ~Pinner() = default;

  /// Whole pages, which may be a file's.
  virtual Status pin_read_only(void* memory, size_t size_bytes) = 0;
  /// Every copy from it must have ended.
  virtual void unpin(void* memory) = 0;
};

/// The CUDA calls of one context. It owns the streams, events and GPU memory that it makes. Thread-safe.
class Session {
 public:
  virtual ~Session() = default;

  // These work from any thread, and also after the program has destroyed the context.

  virtual bool is_alive() = 0;
  virtual void unpin(void* memory) = 0;

  /// Makes the context current, and our calls harmless to graph captures in other threads. Use Entered.
  virtual Result<int> enter() = 0;
  virtual void leave(int token) = 0;

  // The rest need enter().

  /// Returns the address by which kernels know the memory.
  virtual Result<uint64_t> pin(void* memory, size_t size_bytes) = 0;
  /// Of high priority, and independent of the default stream.
  virtual Result<Stream> make_stream() = 0;
  virtual Result<Event> make_event() = 0;
  virtual Result<void*> allocate(size_t size_bytes) = 0;
  /// Takes a tenth of a second, and GPU memory. Refused if the GPU has less than `least_free_bytes` of that.
  virtual Result<std::unique_ptr<Pinner>> make_pinner(uint64_t least_free_bytes) = 0;

  virtual Status copy(Direction direction, void* on_gpu, void* pinned, size_t size_bytes, Stream stream) = 0;
  virtual Status copy_rows(Direction direction, const Rows& rows, Stream stream) = 0;
  /// By the copy engine, in any order.
  virtual Status copy_batch(Direction direction, std::span<const Piece> pieces, Stream stream) = 0;
  /// The quickest way for a few KiB of any host memory: follows this thread's default streams, and waits.
  virtual Status send_now(void* on_gpu, const void* on_host, size_t size_bytes) = 0;
  virtual Status record(Event event, Stream stream) = 0;
  /// Later work on the stream waits for the event's latest recording as of now.
  virtual Status wait(Stream stream, Event event) = 0;
  /// The event follows what this thread has queued on the legacy and the per-thread default stream.
  virtual Status record_default_streams(Event event) = 0;
  /// After an error the context is lost, and nothing of it runs any more.
  virtual Result<bool> has_happened(Event event) = 0;
  virtual Status synchronize(Stream stream) = 0;

  /// A dma-buf descriptor, for the caller to close, by which another device can reach these whole pages.
  virtual Result<int> export_dma_buf(void* pages, size_t size_bytes) = 0;
  /// Lets copies go straight to and from the memory of a context on another GPU, from now on.
  virtual Status reach(const Context& other) = 0;
  virtual Status copy_between_gpus(void* to, const void* from, size_t size_bytes, Stream stream) = 0;

  /// Must succeed before a launch. The first call may wait for the kernels that are running.
  virtual Status load_kernels() = 0;
  virtual Status launch_scatter(const ScatterList& list, Stream stream) = 0;
  /// An empty kernel, on a stream of its own. These two are for one thread at a time, for each kind of probe.
  virtual Status launch_probe(Probe probe) = 0;
  /// How long the latest probe waited for room on the GPU, or nothing if it still does.
  virtual Result<std::optional<std::chrono::nanoseconds>> probe_delay(Probe probe) = 0;
  virtual Status launch_copy_kernel(const CopyKernelLaunch& launch, Stream stream) = 0;
  /// As load_kernels(), for those that most programs never need.
  virtual Status load_codec_kernels() = 0;
  virtual Status launch_codec_kernel(CodecKernel kernel, const CodecLaunch& launch, Stream stream) = 0;
  virtual Status launch_host_function(HostFunction function, void* argument, Stream stream) = 0;
  /// False if the stream is not being captured. Otherwise `release` is called once the graph and all its copies are
  /// gone. After an error it is never called.
  virtual Result<bool> tie_to_captured_graph(HostFunction release, void* argument, Stream stream) = 0;
};

/// Thread-safe.
class Driver {
 public:
  virtual ~Driver() = default;

  /// Starts CUDA. Never empty.
  virtual Result<std::vector<GpuInfo>> gpus() = 0;
  virtual std::string pci_address(int gpu) = 0;
  virtual PeerLink link_between(int gpu, int other) = 0;

  /// Nothing for host memory, pinned or not. The region reaches over `size_bytes` if the allocation does. Does not
  /// start CUDA: a process that has not done so has no GPU memory.
  virtual Result<std::optional<Region>> locate(const void* memory, size_t size_bytes) = 0;
  /// For a default stream, the calling thread's current context, or nothing if it has none.
  virtual Result<std::optional<Context>> context_of(Stream stream) = 0;
  /// For an event of the program's, of any context.
  virtual Result<bool> has_happened(Event event) = 0;
  virtual Result<std::unique_ptr<Session>> open(const Context& context) = 0;

  // In the GPU's primary context.

  virtual Result<void*> allocate(int gpu, size_t size_bytes) = 0;
  virtual void free(int gpu, void* memory) = 0;
  virtual Status copy_now(int gpu, Direction direction, void* on_gpu, void* on_host, size_t size_bytes) = 0;
};

/// Loads the machine's CUDA driver, or gives one that explains why there is none.
std::shared_ptr<Driver> system_driver();

/// A driver with no GPU, to which all memory is host memory.
std::shared_ptr<Driver> absent_driver(std::string why);

/// Makes a stream or an event, if `handle` is still null.
template <typename Handle>
Status ensure(Handle& handle, Session& session, Result<Handle> (Session::*make)()) {
  if (handle != nullptr) return {};
  const Result<Handle> made = (session.*make)();
  if (!made) return made.error();
  handle = *made;
  return {};
}

/// Holds a session's context current for a scope, and then restores the thread's own.
class Entered {
 public:
  explicit Entered(Session& session) : session_(session), token_(session.enter()) {}
  Entered(const Entered&) = delete;
  Entered& operator=(const Entered&) = delete;
  ~Entered() {
    if (token_) session_.leave(*token_);
  }

  explicit operator bool() const { return token_.ok(); }
  const Error& error() const { return token_.error(); }

 private:
  Session& session_;
  const Result<int> token_;
};

}  // namespace headrace::gpu

#pragma once

#include <memory>
#include <span>
#include <vector>

#include "headrace/memory.hpp"
#include "headrace/operation.hpp"
#include "headrace/packing.hpp"
#include "headrace/range_list.hpp"
#include "headrace/request.hpp"
#include "headrace/stats.hpp"

namespace headrace {

namespace io {
struct Machine;
class RuntimeHolder;
}  // namespace io

/// Moves bytes between files or objects and GPU or host memory, at any offset, size and alignment.
///
///     auto engine = headrace::Engine::shared();
///     auto file = headrace::File::open("model.safetensors");
///     auto receipt = engine->read(*file, 0, {gpu_pointer, size});
///
/// A range succeeds whole or gives an error. After an error the bytes inside the range are unspecified; bytes outside
/// it never change. Once a transfer has finished, either way, nothing touches its buffer.
///
/// An Engine is a handle: copies share one set of threads and pinned memory, which are made as transfers need them.
/// Any thread may call any method, with or without a current CUDA context. Only std::bad_alloc is ever thrown.
class HEADRACE_API Engine {
 public:
  /// The process's engine, with Settings::from_environment(). It lasts until the process ends.
  static Result<Engine> shared();
  /// An engine apart. When its last copy goes, it cancels its operations and waits for them and for its stream
  /// operations. If a CUDA graph still holds one of those, the engine's threads and memory stay until the process ends.
  static Result<Engine> create(const Settings& settings = {});
  /// The same on another GPU driver or I/O queue, which is how tests add faults.
  static Result<Engine> create(const Settings& settings, io::Machine machine);

  // Blocking.

  Result<Receipt> read(const File& file, uint64_t offset, Buffer buffer, const Options& options = {}) const;
  Result<Receipt> write(const File& file, uint64_t offset, ConstBuffer buffer, const Options& options = {}) const;

  /// Many ranges, of any files and devices, far faster than one by one. Each has its own result, and one that fails
  /// does not stop the others. Where destinations overlap, each byte comes from one of them.
  std::vector<Result<Receipt>> read(std::span<const ReadRange> ranges, const Options& options = {}) const;
  std::vector<Result<Receipt>> write(std::span<const WriteRange> ranges, const Options& options = {}) const;

  /// The same with pages, strides and names. A read whose targets overlap fails before any byte moves. A write begins
  /// once the earlier writes of lists that span any of the same bytes have ended, through whichever File or name.
  std::vector<Result<Receipt>> read(const RangeList& list, const Options& options = {}) const;
  std::vector<Result<Receipt>> write(const RangeList& list, const Options& options = {}) const;
  /// Returns once the blocking and background writes of lists that have been started on this source have ended.
  Status wait_for_writes(const Source& source, const Options& options = {}) const;

  // In the background. The buffers stay borrowed until the Operation is done.

  Operation start_read(const File& file, uint64_t offset, Buffer buffer, const Options& options = {}) const;
  Operation start_write(const File& file, uint64_t offset, ConstBuffer buffer, const Options& options = {}) const;
  Operation start_read(std::span<const ReadRange> ranges, const Options& options = {}) const;
  Operation start_write(std::span<const WriteRange> ranges, const Options& options = {}) const;
  Operation start_read(RangeList list, const Options& options = {}) const;
  Operation start_write(RangeList list, const Options& options = {}) const;

  // On a CUDA stream: the transfer begins after the work queued before it, and later work waits for it. These return
  // at once. If that is with success, `on_done` gets the outcome before the stream goes on, unless the context fails
  // first. They can be captured into a CUDA graph, and then run at every launch.

  Status enqueue_read(CudaStream stream, const File& file, uint64_t offset, Buffer buffer, StreamCallback on_done,
                      const Options& options = {}) const;
  Status enqueue_write(CudaStream stream, const File& file, uint64_t offset, ConstBuffer buffer, StreamCallback on_done,
                       const Options& options = {}) const;

  /// The same, with offsets and size asked of `extent` only when the stream gets there.
  Status enqueue_read(CudaStream stream, const File& file, Buffer buffer, ExtentSource extent, StreamCallback on_done,
                      const Options& options = {}) const;
  Status enqueue_write(CudaStream stream, const File& file, ConstBuffer buffer, ExtentSource extent,
                       StreamCallback on_done, const Options& options = {}) const;

  /// The same for a list, whose GPU memory must all be of the stream's context. `on_done` gets total_of() its results.
  /// These cannot be captured, and never take the peer route.
  Status enqueue_read(CudaStream stream, RangeList list, StreamCallback on_done, const Options& options = {}) const;
  Status enqueue_write(CudaStream stream, RangeList list, StreamCallback on_done, const Options& options = {}) const;

  // Packing. To read what was packed, see unpacked().

  /// Packs the bytes that writing `list` would put in a file, whatever its sources. They must begin at offset 0, and
  /// fill `sections` with no gap or overlap. The tiles go into `packed`, end to end, which must be aligned to 16 bytes,
  /// have most_packed_bytes(), and lie apart from the list's memory. All the memory must be on one device. That does
  /// the work, and every device gives the same bytes. Returns an index for each section. Of the options it heeds those
  /// that say when to begin and to stop.
  Result<std::vector<TileIndex>> pack(const RangeList& list, std::span<const Section> sections, Buffer packed,
                                      const Options& options = {}) const;

  // The machine.

  /// Starts CUDA. Never empty: with no GPU it is Errc::no_gpu, and the message says why.
  Result<std::vector<GpuInfo>> gpus() const;
  /// On a GPU it comes from the primary context. The contents are unspecified.
  Result<Memory> allocate(Device device, size_t size_bytes) const;
  /// Does not start CUDA. An address that is not on a GPU is called the host's. Virtual memory is followed from
  /// mapping to mapping, which takes time, and only until `enough_bytes` are found.
  Result<Location> locate(const void* address, size_t enough_bytes = SIZE_MAX) const;
  /// How far the memory at `address` can grow. For virtual memory that is the rest of its reserved range, mapped or
  /// not; for any other, Location::room_bytes.
  Result<uint64_t> reserved_bytes(const void* address) const;
  /// Success if direct I/O runs on io_uring; otherwise why it runs on threads.
  Status io_uring_status() const;

  // The peer route.

  /// Success if direct I/O between this file and GPU memory goes by peer-to-peer DMA; otherwise why it is staged.
  Status peer_status(const File& file) const;
  /// Optional: says that this GPU memory will be used again and again, so that the peer route may map it for DMA once.
  /// It costs nothing on other routes. Forget the buffer, by its first address, before freeing it.
  void declare_buffer(Buffer buffer) const;
  void forget_buffer(const void* data) const;

  const Settings& settings() const;
  Stats stats() const;
  /// Adds to the live counters that `headrace stats` shows. The engine's own transfers get there by themselves.
  void publish(const Movement& movement) const;

 private:
  friend class io::RuntimeHolder;
  explicit Engine(std::shared_ptr<io::RuntimeHolder> holder) : holder_(std::move(holder)) {}
  std::shared_ptr<io::RuntimeHolder> holder_;
};

}  // namespace headrace

#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <vector>

#include "headrace/file.hpp"
#include "headrace/receipt.hpp"
#include "headrace/settings.hpp"

struct CUevent_st;
struct CUstream_st;

namespace headrace {

/// Memory to read into, on a GPU or on the host. The engine finds out which.
struct Buffer {
  void* data = nullptr;
  size_t size = 0;
};

/// Memory to write from.
struct ConstBuffer {
  constexpr ConstBuffer() = default;
  constexpr ConstBuffer(const void* begin, size_t size_bytes) : data(begin), size(size_bytes) {}
  constexpr ConstBuffer(Buffer buffer) : data(buffer.data), size(buffer.size) {}

  const void* data = nullptr;
  size_t size = 0;
};

/// As many bytes of a file, from `offset` on, as the buffer holds.
template <typename BufferType>
struct Range {
  File file;
  uint64_t offset = 0;
  BufferType buffer;
};
using ReadRange = Range<Buffer>;
using WriteRange = Range<ConstBuffer>;

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

/// What a read does when its range ends past the end of the file. If the file is cut short during the read, `fail`
/// gives Errc::truncated and `stop` a short count, and the bytes of the buffer past that count are unspecified.
enum class AtEnd {
  fail,  ///< Errc::end_of_file, with the buffer untouched unless the file is a UserFile.
  stop,  ///< Read what there is. The receipt has the count, and the rest of the buffer is untouched.
};

/// A cudaStream_t or CUstream. Null is the legacy default stream.
using CudaStream = CUstream_st*;
/// A cudaEvent_t or CUevent.
using CudaEvent = CUevent_st*;

/// Everything that can end a transfer early. Cheap enough to ask at every turn of a loop.
struct StopCondition {
  Deadline deadline = Deadline::max();
  std::stop_token token;
  const std::atomic<bool>* cancelled = nullptr;
  const std::atomic<bool>* engine_closing = nullptr;

  /// Errc::cancelled or Errc::deadline_exceeded, once it is time to stop.
  std::optional<Errc> check() const {
    if (token.stop_requested() || is_set(cancelled) || is_set(engine_closing)) return Errc::cancelled;
    if (deadline != Deadline::max() && Clock::now() >= deadline) return Errc::deadline_exceeded;
    return std::nullopt;
  }

 private:
  static bool is_set(const std::atomic<bool>* flag) { return flag != nullptr && flag->load(std::memory_order_relaxed); }
};

struct Options {
  /// A deadline or a stop request ends new work. The transfer finishes once the I/O that had begun has come back.
  Deadline deadline = Deadline::max();
  std::stop_token stop;
  std::optional<CachePolicy> cache;  ///< Unset: the engine's setting.
  AtEnd at_end = AtEnd::fail;
  /// Like cudaMemcpy, wait for what the calling thread has queued on the default stream, so that an earlier
  /// cudaMemset cannot land on top of the data. Turn it off to load beside running kernels that leave the buffer alone.
  bool after_default_stream = true;
  std::optional<PeerPolicy> peer;  ///< Unset: the engine's setting.
  /// False leaves the call out of `headrace stats`, for a library that publishes the transfer that it is a step of.
  bool live_stats = true;
  /// A blocking or background transfer begins once these have happened. Keep them, and do not record them again, until
  /// it has ended.
  std::vector<CudaEvent> after_events;
  /// Told of each further count of bytes that has moved. Several threads may call it at once. It must not throw.
  std::function<void(uint64_t bytes)> on_progress;
  /// Gives each range's receipt its crc32(). The GPU computes it for bytes that pass no CPU. If long kernels fill that,
  /// or a stream waits, they are staged instead, and to require the peer route is an error. A file that is cut short
  /// during the read is Errc::truncated, even with AtEnd::stop.
  bool checksum = false;
};

inline StopCondition stop_of(const Options& options) { return {options.deadline, options.stop}; }

/// The part of a file and of a buffer that a stream operation moves.
struct Extent {
  uint64_t file_offset = 0;
  size_t buffer_offset = 0;
  size_t size = 0;
};

/// Called on an engine thread while the stream waits, so they must not call CUDA or wait for anything that does. Nor
/// may the destructors of what they capture: do not let them own GPU memory or an Engine.
using ExtentSource = std::function<Extent()>;
using StreamCallback = std::function<void(const Result<Receipt>&)>;

}  // namespace headrace

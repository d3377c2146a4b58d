#pragma once

// The CRC-32 of each range of a call, put together from pieces that any thread computes and that come in any order.

#include <span>
#include <vector>

#include "base/mutex.hpp"
#include "io/segment.hpp"

namespace headrace::io {

/// What some of a range's bytes add to its CRC. Positions count the range's own bytes, in the file's order. Once every
/// byte has been added exactly once, `crc` is the range's.
struct PartialCrc {
  uint32_t crc = 0;
  uint64_t end = 0;  ///< The position after the last of those bytes.

  void add(PartialCrc other);
  void add(uint64_t position, std::span<const std::byte> bytes);
  /// Adds a segment's rows, which lie from `first_row` on as they do in the file.
  void add(const Segment& segment, const std::byte* first_row);
};

/// Thread-safe.
class RangeChecksums {
 public:
  /// Loads ISA-L, so make it on the caller's thread and not while a stream waits.
  explicit RangeChecksums(size_t ranges);

  /// If this is an error, nothing may be added.
  const Status& available() const { return available_; }

  void add(uint32_t range, PartialCrc part);
  /// Puts the CRC of a range that has ended on its receipt, if it has one, and starts that range afresh.
  void finish(uint32_t range, Result<Receipt>& outcome);

 private:
  const Status available_;
  Mutex mutex_;  // The event loops of several GPUs may share a range.
  std::vector<PartialCrc> sums_ HEADRACE_GUARDED_BY(mutex_);
};

/// What one request to a Storage adds to the CRCs of the ranges that have bytes in it. They count only if the request
/// succeeds, and it may be performed more than once.
class RequestChecksums {
 public:
  explicit RequestChecksums(uint64_t offset) : next_offset_(offset) {}

  /// Of the first byte that has not been added.
  uint64_t next_offset() const { return next_offset_; }
  /// Takes bytes of the storage from `offset` on, if they go on from those that it has.
  void add(std::span<const Segment> segments, uint64_t offset, std::span<const std::byte> bytes);
  /// Takes the CRC of a range's bytes from the next up to offset `end`.
  void add(uint32_t range, PartialCrc part, uint64_t end);
  void add_to(RangeChecksums& checksums) const;

 private:
  uint64_t next_offset_;
  std::vector<std::pair<uint32_t, PartialCrc>> parts_;  // Each with its range.
};

}  // namespace headrace::io

#pragma once

// An object's CRC, put together from those of pieces that arrive in any order.

#include <map>
#include <mutex>
#include <vector>

#include "headrace/backend.hpp"
#include "s3/client/stored_checksum.hpp"

namespace headrace::s3 {

/// Bytes of an object that have been read. It has at least one, and lies within one part.
struct Extent {
  uint64_t offset = 0;
  uint64_t size_bytes = 0;
  uint64_t crc = 0;

  uint64_t end() const { return offset + size_bytes; }
};

/// Turns consecutive bytes of an object into extents. The checksum must be a CRC.
class ExtentBuilder {
 public:
  /// The bytes begin at `offset`. Only those in `spans` count, and no extent lies in two of them.
  ExtentBuilder(const StoredChecksum& checksum, uint64_t offset, std::span<const StorageRequest::Span> spans);

  void append(std::span<const std::byte> bytes);
  /// In place of append(), for bytes that are in the request's memory already.
  Status compute_from(const StorageRequest& request);
  /// Once all the bytes have come.
  std::span<const Extent> extents() const { return extents_; }

 private:
  protocol::Crc kind_;
  uint64_t offset_;  // Of the next byte.
  std::vector<Extent> extents_;
  size_t next_ = 0;  // The first that lacks bytes.
};

enum class Comparison { incomplete, match, mismatch };

/// Compares what has been read of an object with its stored CRC, once every byte has come. Where bytes are read again,
/// the later reading counts. Thread-safe.
///
/// A CRC is linear: that of a part is the XOR of its extents' CRCs, each shifted by the count of bytes that follow it.
/// So an extent is added, or taken out again, in constant time.
class CrcCombiner {
 public:
  /// The reader of a file format takes a generous first piece to find the header, and then reads again from where that
  /// ended. The bytes of a first piece up to this size are kept, so that its extent can be cut short.
  static constexpr uint64_t kLongestPrefixBytes = 64 * kKiB;
  /// Past this many extents it starts again from none, which bounds its memory to some 64 MiB.
  static constexpr size_t kMostExtents = 1 << 20;

  explicit CrcCombiner(StoredChecksum checksum);

  /// False in a forked child, which must not use it: a thread of the parent may have held the lock.
  bool is_ours() const;
  /// `prefix` has the bytes of the extent at offset 0, if there is one and they are to be kept.
  Comparison add(std::vector<Extent> extents, std::string prefix = {});

 private:
  using Extents = std::map<uint64_t, Extent>;  // By offset. No two overlap.

  void insert(const Extent& extent);
  void make_room_for(const Extent& extent);
  /// Adds the extent to its part's CRC, or takes it out if it is in.
  void toggle(const Extent& extent);
  Comparison compare() const;

  const StoredChecksum checksum_;
  const protocol::Crc kind_;
  const uint32_t generation_;

  std::mutex mutex_;  // Guards all below.
  Extents extents_;
  uint64_t covered_bytes_ = 0;
  std::vector<uint64_t> part_crcs_;
  std::string prefix_;
};

}  // namespace headrace::s3

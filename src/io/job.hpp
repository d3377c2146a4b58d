#pragma once

#include <cerrno>
#include <span>

#include "base/direction.hpp"
#include "base/stop.hpp"
#include "headrace/request.hpp"
#include "io/checksum.hpp"
#include "io/segment.hpp"
#include "os/open_file.hpp"

namespace headrace::io {

struct TileRun;

/// Consecutive bytes of a file to read or write. A range is one job or several, which all add to its outcome.
struct Job {
  Direction direction = Direction::read;
  os::OpenFile* file = nullptr;  ///< Null if it is not open. Whoever runs the job keeps it alive.
  uint64_t offset = 0;
  /// A write never stores through it. With `segments`, it tells only how the bytes are aligned in memory.
  std::byte* memory = nullptr;
  uint64_t size_bytes = 0;
  Result<Receipt>* outcome = nullptr;
  AtEnd at_end = AtEnd::fail;
  uint64_t file_bytes = 0;    ///< The file's length when the transfer began.
  bool peer_refused = false;  ///< It was meant for the peer route.
  /// Where the bytes are in memory, unless that is in one piece. A read drops those that lie between segments.
  std::span<const Segment> segments;
  /// Set if the job is a step of a request to a Storage, whose back end's functions these are.
  const UserFile* functions = nullptr;
  uint64_t done_bytes = 0;  ///< Of `size_bytes`.
  /// Set if its bytes count towards the CRC of range `range`. Without `segments`, they begin at `position` in that.
  RangeChecksums* checksums = nullptr;
  uint32_t range = 0;
  uint64_t position = 0;
  /// Set if its bytes are packed, and go to a GPU's decoder in place of `memory`. That takes them all at once, so such
  /// a job is never cut across stages or pinned windows. A transfer has only such jobs, or none.
  TileRun* tiles = nullptr;

  bool failed() const { return !outcome->ok(); }
  bool unfinished() const { return !failed() && done_bytes < size_bytes; }
  /// What does its I/O in place of the kernel, or null.
  const UserFile* callbacks() const { return functions != nullptr ? functions : file->user_file(); }

  /// Counts bytes that have moved, from `from_offset` of the file on. Returns how many of them were wanted.
  uint64_t credit(uint64_t from_offset, Leg leg, std::string_view detail = {});

  /// For a job with `checksums` and no segments: adds the CRC of some of its bytes, which end at this offset of the
  /// file.
  void add_crc(uint64_t end, uint64_t crc) const {
    checksums->add(range, {static_cast<uint32_t>(crc), position + (end - offset)});
  }

  /// For a read that runs past the end of its file: fails it or shortens it.
  void meet_end(uint64_t end);
  /// The same for a read whose file has shrunk since it was measured. Call trim_receipt() once its I/O has ended.
  void meet_truncation(uint64_t end);
  /// Takes off the receipt what was read past a truncation before that was noticed.
  void trim_receipt();
  /// Keeps the first cause, and says what was being done.
  void fail(const Error& cause) const noexcept;
};

/// A job for the part of a run that lies between two offsets of the file. It has no file and no outcome yet.
Job job_for_run(std::span<const Segment> run, uint64_t begin, uint64_t end);

/// The most that direct I/O adds to a job of this file in a slot, by aligning its start there and rounding both ends.
uint64_t rounding_bytes(const os::OpenFile& file);

/// Fails for a null buffer, or one that wraps around the address space.
Status check_memory(ConstBuffer memory);
/// Whether the request makes sense, without touching the file or the memory.
Status check_request(const Job& job);

/// Whether `size_bytes` from `memory` lie inside a GPU allocation that ends at `end`.
Status check_fits(const void* memory, uint64_t size_bytes, uint64_t end);

/// Learns each file's length, and fails or shortens the jobs that run past it.
void measure_files(std::span<Job> jobs);

uint64_t bytes_to_move(std::span<const Job> jobs);
void fail_unfinished(std::span<const Job> jobs, const Error& cause) noexcept;

}  // namespace headrace::io

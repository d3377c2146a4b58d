#pragma once

// Reads and writes of a Storage. Each request has a thread, on which the back end talks to its store, and reaches the
// caller's memory by a transfer like any other, with the back end's function in the place of file I/O.

#include "io/segment.hpp"
#include "io/transfer.hpp"

namespace headrace::io {

class Unpacker;

/// The segments that a call has in one Storage.
struct StorageWork {
  os::OpenFile* file = nullptr;
  std::vector<Segment> segments;
};

struct StorageCall {
  Direction direction = Direction::read;
  const TransferOptions& options;
  /// By the segments' `range`.
  std::span<Result<Receipt>> outcomes;
  /// Gives equal numbers for segments whose memory one transfer can serve.
  std::function<size_t(const Segment&)> group_of;
  /// Runs a job on a group's memory. Several threads may call it at once.
  std::function<void(size_t group, Job& job, const TransferOptions& options)> run_job;
  /// As DeviceGroups::crc_on_gpu(). It may be empty.
  std::function<std::optional<uint64_t>(size_t group, const CrcPolynomial&, ConstBuffer)> crc_on_gpu;
  /// A stream waits for it, so it may make no CUDA call, and has only this thread.
  bool on_stream = false;
  RangeChecksums* checksums = nullptr;  ///< Null unless the call asks for them.
  Unpacker* unpacker = nullptr;         ///< Needed if any file is packed.
  /// The call is the unpacker's own, for one run of tiles. That is one request, and its tiles verify it.
  bool reads_packed_bytes = false;
};

/// How to walk a range of a Storage. `on_host` says where its memory is.
JoinRules join_rules_for(Direction direction, const os::OpenFile& file, bool on_host);

/// Cuts the segments into requests, performs them side by side, has reads verified, and adds to the outcomes.
void run_storage_requests(const StorageCall& call, std::span<StorageWork> work);

}  // namespace headrace::io

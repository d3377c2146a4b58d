#pragma once

// Performs the requests that a call has to packed files. Each is a run of whole tiles that fits in a slot.
//
//   a file, into a GPU     jobs of one ordinary transfer, whose stages or pinned windows go to a GpuDecoder
//   an object, or by DMA   read into GPU scratch memory by any route, then decoded; a thread for each request
//   all others             read into host memory, then decoded as the request is filled; a thread for each request

#include "io/device_groups.hpp"
#include "io/packed_file.hpp"
#include "io/run_request.hpp"
#include "io/tile_run.hpp"

namespace headrace::io {

/// It borrows its arguments. Thread-safe.
class Unpacker {
 public:
  Unpacker(Runtime& runtime, const DeviceGroups& groups, const TransferOptions& options, bool on_stream);
  /// For one range on a stream, whose memory is on `device`.
  Unpacker(Runtime& runtime, Device device, const TransferOptions& options);

  /// Where a request that begins at `offset` should end, at `end` or before.
  uint64_t end_of_request(const PackedFile& file, uint64_t offset, uint64_t end) const;
  /// How many of a file's requests to perform at once.
  unsigned threads_for(const PackedFile& file) const;

  /// Whether a request to a packed file is one for perform_together().
  bool suits_one_transfer(const RunRequest& request) const;
  void perform_together(std::span<RunRequest* const> requests);
  Result<Receipt> perform(RunRequest& request);

  /// A receipt keeps one detail. This is it, if some of a file's requests were decoded on the GPU and some on the CPU.
  static std::optional<std::string_view> detail_of_mixed(std::span<RunRequest* const> requests);

 private:
  Device device_of(const RunRequest& request) const;
  /// The group whose GPU may decode the request, if there is one.
  std::optional<size_t> gpu_group_of(const RunRequest& request) const;
  uint64_t most_run_bytes(const PackedFile& file) const;
  bool copies_to_host_from_page_cache(const PackedFile& file, uint64_t offset) const;
  void perform_in_group(size_t group, std::vector<RunRequest*> requests);
  /// Returns the requests that are left for the CPU.
  std::vector<RunRequest*> run_one_transfer(size_t group, std::span<RunRequest* const> requests) const;
  /// False if it is left for the CPU.
  bool unpack_on_gpu(size_t group, const PackedFile& file, TileRun& run);
  void unpack_on_cpu(const PackedFile& file, TileRun& run, RunRequest& request);
  /// Reads a run's packed bytes into the memory of a group, or else of the host.
  void read_run(const PackedFile& file, TileRun& run, std::byte* memory, std::optional<size_t> group);
  Result<Receipt> outcome_of(const RunRequest& request, const TileRun& run, std::string_view where) const;

  Runtime& runtime_;
  const DeviceGroups* const groups_ = nullptr;  // Null for one range, whose memory is on `device_`.
  const Device device_;
  const TransferOptions options_;  // For reading packed bytes.
  const bool on_stream_ = true;
  const bool needs_checksums_;
  Pool<os::Mapping> host_buffers_;
};

}  // namespace headrace::io

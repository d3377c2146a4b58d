#pragma once

#include "codec/index.hpp"
#include "io/segment.hpp"

namespace headrace::io {

class GpuDecoder;

/// The consecutive tiles that hold the original bytes from `begin` up to `end`, and where those are to go.
struct TileRun {
  TileRun(const codec::Index& tiles, std::span<const Segment> targets, uint64_t from, uint64_t until)
      : index(tiles),
        segments(targets),
        begin(from),
        end(until),
        first(tiles.find(from)),
        packed_bytes(tiles.find(until - 1).packed_end() - first.packed_offset) {}

  const codec::Index& index;
  std::span<const Segment> segments;
  uint64_t begin;
  uint64_t end;
  codec::Tile first;
  uint64_t packed_bytes;

  Result<Receipt> outcome = Receipt();  ///< Of reading the packed bytes, unless decoding them fails.
  bool is_left_for_cpu = false;         ///< Then its outcome is an error too, so that no more is done for its job.
  GpuDecoder* decoder = nullptr;        ///< What a job for this run hands its bytes to.
};

inline Error damaged_tile(uint64_t offset) {
  return {Errc::io_error,
          "the packed tile that holds byte " + std::to_string(offset) + " is damaged: it fails its checks", EBADMSG};
}

}  // namespace headrace::io

#pragma once

#include "base/align.hpp"
#include "gpu/codec_abi.hpp"
#include "io/segment.hpp"

namespace headrace::io {

/// Fills a list of tasks for the codec's kernels, by finding where the original bytes of each tile are in memory.
class TileTasks {
 public:
  explicit TileTasks(gpu::TaskList& list) : list_(&list) {}

  uint32_t count() const { return task_count_; }

  /// Adds the tile that has `size_bytes` from `offset` on, with those of them that the segments have between `begin`
  /// and `end`. Null, with nothing added, if the list has no room for that.
  gpu::TileTask* add(uint8_t element, uint64_t offset, uint32_t size_bytes, std::span<const Segment> segments,
                     uint64_t begin, uint64_t end) {
    if (task_count_ == gpu::kMostTasks) return nullptr;
    gpu::TileTask task{.size_bytes = static_cast<uint16_t>(size_bytes),
                       .first_piece = static_cast<uint16_t>(piece_count_),
                       .element = element};
    uint32_t pieces_end = piece_count_;
    slice_run(segments, begin, end, [&](const Segment& part) {
      if (part.row_bytes == size_bytes && address_of(part.memory) % codec::kTileAlignment == 0) {
        task.address = address_of(part.memory);
      } else if (pieces_end++ < gpu::kMostTilePieces) {
        list_->pieces[pieces_end - 1] = {address_of(part.memory),
                                         part.memory_stride_bytes,
                                         static_cast<uint32_t>(part.offset - offset),
                                         static_cast<uint32_t>(part.stride_bytes),
                                         static_cast<uint32_t>(part.row_bytes),
                                         static_cast<uint32_t>(part.rows)};
      }
    });
    if (pieces_end > gpu::kMostTilePieces) return nullptr;
    task.piece_count = static_cast<uint16_t>(pieces_end - piece_count_);
    piece_count_ = pieces_end;
    return &(list_->tiles[task_count_++] = task);
  }

 private:
  gpu::TaskList* list_;
  uint32_t task_count_ = 0;
  uint32_t piece_count_ = 0;
};

}  // namespace headrace::io

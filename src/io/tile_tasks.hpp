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
    const uint32_t first_piece = piece_count_;
    const uint64_t address = end - begin == size_bytes ? address_of_whole(segments, begin, end) : 0;
    if (address == 0 && !add_pieces(offset, segments, begin, end)) return nullptr;
    gpu::TileTask& task = list_->tiles[task_count_++];
    task = {.address = address,
            .size_bytes = static_cast<uint16_t>(size_bytes),
            .first_piece = static_cast<uint16_t>(first_piece),
            .piece_count = static_cast<uint16_t>(piece_count_ - first_piece),
            .element = element};
    return &task;
  }

 private:
  /// Where these bytes are, if one row has them all and they are aligned. Otherwise 0.
  static uint64_t address_of_whole(std::span<const Segment> segments, uint64_t begin, uint64_t end) {
    const auto found = std::ranges::partition_point(segments, [&](const Segment& one) { return one.end() <= begin; });
    if (found == segments.end() || begin < found->offset) return 0;
    const Segment row = found->rows_from(found->rows == 1 ? 0 : (begin - found->offset) / found->stride_bytes, 1);
    const uint64_t address = address_of(row.memory) + (begin - row.offset);
    // If they begin in the gap behind that row, they end past it too.
    return end <= row.end() && address % codec::kTileAlignment == 0 ? address : 0;
  }

  /// Lists the pieces of the tile at `offset`. False, with none added, if there is no room for them all.
  bool add_pieces(uint64_t offset, std::span<const Segment> segments, uint64_t begin, uint64_t end) {
    uint32_t pieces_end = piece_count_;
    slice_run(segments, begin, end, [&](const Segment& part) {
      if (pieces_end++ >= gpu::kMostTilePieces) return;
      list_->pieces[pieces_end - 1] = {address_of(part.memory),
                                       part.memory_stride_bytes,
                                       static_cast<uint32_t>(part.offset - offset),
                                       static_cast<uint32_t>(part.stride_bytes),
                                       static_cast<uint32_t>(part.row_bytes),
                                       static_cast<uint32_t>(part.rows)};
    });
    if (pieces_end > gpu::kMostTilePieces) return false;
    piece_count_ = pieces_end;
    return true;
  }

  gpu::TaskList* list_;
  uint32_t task_count_ = 0;
  uint32_t piece_count_ = 0;
};

}  // namespace headrace::io

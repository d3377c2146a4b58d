#pragma once

// The state behind a TileIndex.

#include <algorithm>
#include <vector>

#include "codec/tile.hpp"
#include "headrace/packing.hpp"

namespace headrace::codec {

static_assert(kTileBytes == kMostTileBytes);

/// A place in an Index. The one past the last tile has no bytes.
struct Tile {
  size_t number = 0;
  size_t section = 0;
  uint8_t element = 0;
  uint64_t offset = 0;  ///< In the original.
  uint32_t size_bytes = 0;
  uint64_t packed_offset = 0;
  uint32_t packed_bytes = 0;
  uint32_t crc = 0;

  uint64_t end() const { return offset + size_bytes; }
  uint64_t packed_end() const { return packed_offset + packed_bytes; }
};

/// It takes little more than 6 bytes for each tile.
class Index {
 public:
  static Index& of(TileIndex& index) { return *index.index_; }

  static Result<Index> parse(std::string_view bytes);
  Result<std::string> serialize() const;

  /// Takes one summary for each of the section's tiles.
  void add(const Section& section, std::span<const TileSummary> tiles);
  void append(const Index& next);

  uint64_t size_bytes() const { return size_bytes_; }
  uint64_t packed_bytes() const { return packed_bytes_; }

  /// The tile that has this byte of the original, which must be below size_bytes().
  Tile find(uint64_t offset) const;
  Tile after(const Tile& tile) const;
  /// Where the longest run of tiles ends, in the original, that begins with the byte at `offset` and has at most
  /// `most_packed_bytes`, which is kTileBytes or more. It looks no further than `end`.
  uint64_t end_of_run(uint64_t offset, uint64_t end, uint64_t most_packed_bytes) const;

 private:
  struct PlacedSection {
    Section section;
    uint64_t offset = 0;
    size_t first_tile = 0;
  };

  /// Every so many tiles have their packed offset kept. That of the others is added up from there.
  static constexpr size_t kTilesPerMark = 64;

  void add_section(const Section& section);
  /// Takes account of the lengths from tile `first` on.
  void mark_from(size_t first);
  Tile tile_at(size_t number, size_t section, uint64_t packed_offset) const;
  bool has_possible_lengths() const;

  std::vector<PlacedSection> sections_;  // None is empty.
  std::vector<uint32_t> crcs_;
  std::vector<uint16_t> lengths_;
  std::vector<uint64_t> marks_;
  uint64_t size_bytes_ = 0;
  uint64_t packed_bytes_ = 0;
  size_t tile_count_ = 0;  // Of the sections.
};

// These are inline because a load steps through a million tiles, on the thread that must also feed the GPU.

inline Tile Index::tile_at(size_t number, size_t section, uint64_t packed_offset) const {
  if (number == tile_count_) return {number, section, 0, size_bytes_, 0, packed_offset};
  const PlacedSection& placed = sections_[section];
  const uint64_t skipped_bytes = (number - placed.first_tile) * kTileBytes;
  return {.number = number,
          .section = section,
          .element = static_cast<uint8_t>(placed.section.element),
          .offset = placed.offset + skipped_bytes,
          .size_bytes = static_cast<uint32_t>(std::min(kTileBytes, placed.section.size_bytes - skipped_bytes)),
          .packed_offset = packed_offset,
          .packed_bytes = lengths_[number],
          .crc = crcs_[number]};
}

inline Tile Index::after(const Tile& tile) const {
  const PlacedSection& placed = sections_[tile.section];
  const bool ends_section = tile.end() == placed.offset + placed.section.size_bytes;
  return tile_at(tile.number + 1, tile.section + (ends_section ? 1 : 0), tile.packed_end());
}

}  // namespace headrace::codec

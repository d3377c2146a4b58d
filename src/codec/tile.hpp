#pragma once

// Encodes and decodes one tile on the CPU. os::load_crc32() must have succeeded.

#include <cstddef>
#include <span>

#include "codec/tile_format.hpp"

namespace headrace::codec {

/// What the index holds for a tile.
struct TileSummary {
  uint32_t packed_bytes = 0;
  uint32_t crc = 0;  ///< Of the packed bytes.
};

/// Takes from 1 to kMostTileBytes. `packed` must have room for them padded(), and not overlap them.
TileSummary encode_tile(uint8_t element, std::span<const std::byte> original, std::byte* packed);

/// False if the tile does not match `crc` or is not well formed, which leaves `original` unspecified. Whatever the tile
/// holds, no byte outside the two spans is touched. `original` has at most kMostTileBytes.
[[nodiscard]] bool decode_tile(uint8_t element, std::span<const std::byte> packed, uint32_t crc,
                               std::span<std::byte> original);

}  // namespace headrace::codec

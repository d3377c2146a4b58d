#pragma once

// The bytes of one tile, as docs/packed-format.md gives them. Both nvcc and the host compiler read this file, so the
// CPU and the GPU make the same choices and refuse the same tiles.
//
// Trained numbers differ in their sign and mantissa, but share a few exponents. So each value is rotated left by one
// bit, which brings its exponent to the top, and only the exponent is coded. The first level gives two bits to every
// value: one of the three commonest exponents, or an escape. The next level does the same for those that escaped, and
// so on. That comes within 0.01 of the entropy, and yet takes only shuffles and bit counts to decode.

#include <cstdint>

namespace headrace::codec {

inline constexpr uint32_t kMostTileBytes = 16384;
inline constexpr uint32_t kTileAlignment = 16;
/// Codes come in groups of this many: a word of their low bits, and then one of their high bits.
inline constexpr uint32_t kGroupValues = 32;
inline constexpr uint32_t kMostLevels = 8;
inline constexpr uint32_t kLevelSymbols = 3;
inline constexpr uint32_t kMostSymbols = kMostLevels * kLevelSymbols;
inline constexpr uint8_t kElementCount = 6;

/// How the values of an element are taken apart.
struct Fields {
  uint32_t width = 0;  ///< In bytes. 0 if they are never coded.
  /// How many low bits of a rotated value's top byte are not exponent. The byte without them is the value's *symbol*.
  uint32_t plain_bits = 0;

  constexpr uint8_t symbol_mask() const { return static_cast<uint8_t>(0xff << plain_bits); }
};

/// Takes the number of a headrace::Element.
constexpr Fields fields_of(uint8_t element) {
  switch (element) {
    case 1: return {2, 0};  // bf16
    case 2: return {2, 3};  // f16
    case 3: return {4, 0};  // f32
    case 4: return {1, 4};  // f8_e4m3
    case 5: return {1, 3};  // f8_e5m2
    default: return {};
  }
}

struct alignas(4) Level {
  uint8_t symbols[kLevelSymbols];
  uint8_t is_last;
  uint32_t escapes;
};

constexpr uint32_t padded(uint32_t bytes) { return (bytes + kTileAlignment - 1) / kTileAlignment * kTileAlignment; }
constexpr uint32_t groups_of(uint32_t values) { return (values + kGroupValues - 1) / kGroupValues; }
constexpr uint32_t code_bytes(uint32_t values) { return groups_of(values) * 8; }

/// Orders symbols by how common they are, and equally common ones by their value, the smallest highest.
constexpr uint32_t rank_of(uint32_t symbol, uint32_t count) { return count << 8 | (255 - symbol); }
constexpr uint8_t symbol_of(uint32_t rank) { return static_cast<uint8_t>(~rank); }
constexpr uint32_t count_of(uint32_t rank) { return rank >> 8; }

/// A tile that is not coded holds the original bytes.
constexpr bool is_coded(uint32_t size_bytes, uint32_t packed_bytes) { return packed_bytes < padded(size_bytes); }

/// Where the parts of a coded tile lie:
///
///     byte planes | bit planes | levels | the codes of each level | the symbols that escaped from the last | padding
struct TileLayout {
  Fields fields;
  uint32_t values = 0;  ///< 0 if such a tile cannot be coded.
  uint32_t levels = 0;  ///< 0 if it is not coded, or not well formed.
  uint32_t escapes_at = 0;
  uint32_t packed_bytes = 0;

  constexpr TileLayout(uint8_t element, uint32_t size_bytes)
      : fields(fields_of(element)), packed_bytes(padded(size_bytes)) {
    if (fields.width != 0 && size_bytes % (fields.width * kGroupValues) == 0) values = size_bytes / fields.width;
  }

  constexpr uint32_t byte_plane_at(uint32_t plane) const { return plane * values; }
  constexpr uint32_t bit_plane_at(uint32_t plane) const { return (fields.width - 1) * values + plane * (values / 8); }
  constexpr uint32_t level_at(uint32_t level) const {
    return bit_plane_at(fields.plain_bits) + level * static_cast<uint32_t>(sizeof(Level));
  }

  /// For the encoder: adds levels for as long as each pays for itself. `ranks` has the kMostSymbols highest rank_of().
  constexpr void choose_levels(const uint32_t* ranks) {
    uint32_t count = 0;
    uint32_t codes = 0;
    uint32_t left = values;
    for (; count < kMostLevels; ++count, ranks += kLevelSymbols) {
      const uint32_t taken = count_of(ranks[0]) + count_of(ranks[1]) + count_of(ranks[2]);
      if (taken <= sizeof(Level) + code_bytes(left)) break;
      codes += code_bytes(left);
      left -= taken;
    }
    const uint32_t size_bytes = padded(level_at(count) + codes + left);
    if (count == 0 || size_bytes >= packed_bytes) return;
    levels = count;
    escapes_at = level_at(count) + codes;
    packed_bytes = size_bytes;
  }

  /// One of the levels that were chosen from these ranks, but for its count of escapes.
  constexpr Level level_of(uint32_t index, const uint32_t* ranks) const {
    const uint32_t first = index * kLevelSymbols;
    return {
        {symbol_of(ranks[first]), symbol_of(ranks[first + 1]), symbol_of(ranks[first + 2])}, index + 1 == levels, 0};
  }

  /// For the decoder: finds the levels of a tile that is not trusted. If this succeeds, all parts lie inside the tile
  /// and no level has more codes than the tile has values. `read_level` gives the Level at an offset.
  template <typename ReadLevel>
  constexpr bool find_levels(uint32_t given_bytes, const ReadLevel& read_level) {
    uint32_t codes = 0;
    uint32_t left = values;
    for (uint32_t count = 1; values != 0 && count <= kMostLevels && level_at(count) <= given_bytes; ++count) {
      const Level level = read_level(level_at(count - 1));
      if (level.escapes > left) return false;
      codes += code_bytes(left);
      left = level.escapes;
      if (level.is_last == 0) continue;
      levels = count;
      escapes_at = level_at(count) + codes;
      packed_bytes = padded(escapes_at + left);
      return packed_bytes == given_bytes;
    }
    return false;
  }
};

}  // namespace headrace::codec

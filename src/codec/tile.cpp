// Vectors have 16 bytes, which every server's processor has. Wider ones would need Highway's run-time library to
// choose, and would gain little: a byte shuffle does not cross 16 bytes, and memory sets the pace.

#include "codec/tile.hpp"

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>

#include "os/crc32.hpp"

namespace headrace::codec {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

static_assert(std::endian::native == std::endian::little);

constexpr uint32_t kLanes = 16;
constexpr hn::FixedTag<uint8_t, kLanes> kBytes;
constexpr hn::FixedTag<uint8_t, kLanes / 2> kHalf;
using Bytes = hn::Vec<decltype(kBytes)>;
using Mask = hn::Mask<decltype(kBytes)>;

/// One for each value of a tile, with room for a vector that begins at the end.
using Symbols = std::array<uint8_t, kMostTileBytes + kLanes>;

using Shuffle = std::array<uint8_t, kLanes / 2>;
constexpr uint8_t kZeroLane = 0x80;

/// For each mask of 8 lanes, the shuffle that brings its lanes to the front, or that takes them from there and clears
/// the others. `kFirstLane` is 8 for the upper half of a vector.
template <bool kExpands, uint8_t kFirstLane>
constexpr auto kShuffles = [] {
  std::array<Shuffle, 256> shuffles{};
  for (uint32_t mask = 0; mask < shuffles.size(); ++mask) {
    shuffles[mask].fill(kZeroLane);
    for (uint8_t lane = 0, taken = 0; lane < 8; ++lane) {
      if ((mask >> lane & 1) == 0) continue;
      shuffles[mask][kExpands ? lane : taken] = kFirstLane + (kExpands ? taken : lane);
      ++taken;
    }
  }
  return shuffles;
}();

Bytes load_halves(const uint8_t* lower, const uint8_t* upper) {
  return hn::Combine(kBytes, hn::LoadU(kHalf, upper), hn::LoadU(kHalf, lower));
}

template <bool kExpands>
Bytes shuffle_by(uint32_t mask, Bytes bytes) {
  return hn::TableLookupBytesOr0(
      bytes, load_halves(kShuffles<kExpands, 0>[mask & 0xff].data(), kShuffles<kExpands, 8>[mask >> 8].data()));
}

template <typename Word>
Word load(const uint8_t* from) {
  Word word;
  std::memcpy(&word, from, sizeof word);
  return word;
}

template <typename Word>
void store(uint8_t* to, const Word& word) {
  std::memcpy(to, &word, sizeof word);
}

// Highway's mask functions may touch 8 bytes, however few lanes there are.

uint16_t bits_of(Mask mask) {
  std::array<uint8_t, 8> bits{};
  hn::StoreMaskBits(kBytes, mask, bits.data());
  return load<uint16_t>(bits.data());
}

Bytes only_bit(uint32_t bit) { return hn::Set(kBytes, static_cast<uint8_t>(1U << bit)); }

Mask mask_of(uint64_t bits) { return hn::LoadMaskBits(kBytes, reinterpret_cast<const uint8_t*>(&bits)); }

/// Where the low bits of the 16 codes from `value` on lie among a level's codes. Their high bits are 4 bytes later.
constexpr uint32_t low_bits_at(uint32_t value) { return value / kGroupValues * 8 + value % kGroupValues / 8; }

/// Byte i of 16 values is in vector i.
template <uint32_t kWidth>
using Planes = std::array<Bytes, kWidth>;

/// Rotates the values, stores all of them but their symbols in the tile, and gives those.
template <uint32_t kWidth>
void split_values(const TileLayout layout, const uint8_t* original, uint8_t* tile, uint8_t* symbols) {
  for (uint32_t value = 0; value < layout.values; value += kLanes, original += size_t{kLanes} * kWidth) {
    Planes<kWidth> in;
    if constexpr (kWidth == 1) in[0] = hn::LoadU(kBytes, original);
    if constexpr (kWidth == 2) hn::LoadInterleaved2(kBytes, original, in[0], in[1]);
    if constexpr (kWidth == 4) hn::LoadInterleaved4(kBytes, original, in[0], in[1], in[2], in[3]);
    const auto rotated = [&](uint32_t i) {
      return hn::Or(hn::ShiftLeft<1>(in[i]), hn::ShiftRight<7>(in[(i + kWidth - 1) % kWidth]));
    };
    for (uint32_t i = 0; i + 1 < kWidth; ++i) hn::StoreU(rotated(i), kBytes, tile + layout.byte_plane_at(i) + value);
    const Bytes top = rotated(kWidth - 1);
    for (uint32_t bit = 0; bit < layout.fields.plain_bits; ++bit) {
      store(tile + layout.bit_plane_at(bit) + value / 8, bits_of(hn::TestBit(top, only_bit(bit))));
    }
    hn::StoreU(hn::And(top, hn::Set(kBytes, layout.fields.symbol_mask())), kBytes, symbols + value);
  }
}

/// The reverse, for the 16 values from `value` on.
template <uint32_t kWidth>
HWY_INLINE void join_values(const TileLayout& layout, const uint8_t* tile, uint32_t value, Bytes symbols,
                            uint8_t* original) {
  Planes<kWidth> in;
  for (uint32_t i = 0; i + 1 < kWidth; ++i) in[i] = hn::LoadU(kBytes, tile + layout.byte_plane_at(i) + value);
  in.back() = symbols;
  for (uint32_t bit = 0; bit < layout.fields.plain_bits; ++bit) {
    const Mask is_set = mask_of(load<uint16_t>(tile + layout.bit_plane_at(bit) + value / 8));
    in.back() = hn::Or(in.back(), hn::IfThenElseZero(is_set, only_bit(bit)));
  }
  const auto out = [&](uint32_t i) { return hn::Or(hn::ShiftRight<1>(in[i]), hn::ShiftLeft<7>(in[(i + 1) % kWidth])); };
  original += size_t{value} * kWidth;
  if constexpr (kWidth == 1) hn::StoreU(out(0), kBytes, original);
  if constexpr (kWidth == 2) hn::StoreInterleaved2(out(0), out(1), kBytes, original);
  if constexpr (kWidth == 4) hn::StoreInterleaved4(out(0), out(1), out(2), out(3), kBytes, original);
}

/// The highest kMostSymbols come first. `count` is a multiple of 4.
std::array<uint32_t, 256> rank_symbols(const uint8_t* symbols, uint32_t count) {
  // With one table, each count would wait for the last, since most symbols are the same few.
  std::array<std::array<uint16_t, 256>, 4> counts{};
  for (uint32_t value = 0; value < count; value += 4) {
    ++counts[0][symbols[value]];
    ++counts[1][symbols[value + 1]];
    ++counts[2][symbols[value + 2]];
    ++counts[3][symbols[value + 3]];
  }
  std::array<uint32_t, 256> ranks;
  for (uint32_t symbol = 0; symbol < ranks.size(); ++symbol) {
    ranks[symbol] = rank_of(symbol, counts[0][symbol] + counts[1][symbol] + counts[2][symbol] + counts[3][symbol]);
  }
  std::ranges::partial_sort(ranks, ranks.begin() + kMostSymbols, std::greater());
  return ranks;
}

/// Writes the codes of `count` symbols, and leaves those that escape at the front. Returns how many do.
uint32_t encode_level(const Level level, uint8_t* symbols, uint32_t count, uint8_t* codes) {
  const uint32_t end = groups_of(count) * kGroupValues;
  std::fill(symbols + count, symbols + end, level.symbols[0]);
  uint32_t escapes = 0;
  for (uint32_t value = 0; value < end; value += kLanes) {
    const Bytes in = hn::LoadU(kBytes, symbols + value);
    const auto is = [&](uint32_t code) { return bits_of(hn::Eq(in, hn::Set(kBytes, level.symbols[code]))); };
    const auto low = static_cast<uint16_t>(~(is(0) | is(2)));
    const auto high = static_cast<uint16_t>(~(is(0) | is(1)));
    store(codes + low_bits_at(value), low);
    store(codes + low_bits_at(value) + 4, high);

    const uint32_t escaping = low & high;
    const Bytes out = shuffle_by<false>(escaping, in);
    hn::StoreU(hn::LowerHalf(kHalf, out), kHalf, symbols + escapes);
    hn::StoreU(hn::UpperHalf(kHalf, out), kHalf, symbols + escapes + std::popcount(escaping & 0xff));
    escapes += std::popcount(escaping);
  }
  return escapes;
}

/// Gives `take` each 16 symbols of a level of `count` codes, with the number of the first. Escapes get those of
/// `escaped`. Returns how many of them that took.
template <typename Take>
uint32_t decode_level(const Level level, const uint8_t* codes, uint32_t count, const uint8_t* escaped,
                      const Take take) {
  const std::array<uint8_t, kLanes> by_code{level.symbols[0], level.symbols[1], level.symbols[2]};
  const Bytes symbols = hn::LoadU(kBytes, by_code.data());
  const Bytes one = hn::Set(kBytes, 1);
  const Bytes bit_of_lane = hn::BitCast(kBytes, hn::Set(hn::FixedTag<uint64_t, 2>(), 0x8040201008040201));
  const Bytes byte_of_lane = hn::ShiftRight<3>(hn::Iota(kBytes, 0));
  const uint8_t* next = escaped;
  for (uint32_t value = 0; value < count; value += kGroupValues, codes += code_bytes(kGroupValues)) {
    const Bytes group = load_halves(codes, codes);
    const auto bits_from = [&](uint32_t first) {  // Spreads the bits of two of the group's bytes over the lanes.
      const auto byte = static_cast<uint8_t>(first);
      return hn::Min(hn::And(hn::TableLookupBytes(group, hn::Add(byte_of_lane, hn::Set(kBytes, byte))), bit_of_lane),
                     one);
    };
    const uint32_t all_escaping = load<uint32_t>(codes) & load<uint32_t>(codes + 4);
    const auto decode_half = [&](uint32_t half) {
      const Bytes high = bits_from(4 + 2 * half);
      const Bytes own = hn::TableLookupBytes(symbols, hn::Add(hn::Add(high, high), bits_from(2 * half)));
      const uint32_t escaping = all_escaping >> kLanes * half & 0xffff;
      const Bytes others = shuffle_by<true>(escaping, load_halves(next, next + std::popcount(escaping & 0xff)));
      next += std::popcount(escaping);
      take(value + kLanes * half, hn::Or(own, others));
    };
    decode_half(0);
    decode_half(1);
  }
  return static_cast<uint32_t>(next - escaped);
}

/// Decodes the first level straight into the values, so that their stores overlap with the work.
template <uint32_t kWidth>
[[gnu::flatten]] uint32_t decode_first_level(const TileLayout layout, const uint8_t* tile, const uint8_t* escaped,
                                             uint8_t* original) {
  return decode_level(
      load<Level>(tile + layout.level_at(0)), tile + layout.level_at(layout.levels), layout.values, escaped,
      [=](uint32_t value, Bytes symbols) { join_values<kWidth>(layout, tile, value, symbols, original); });
}

/// Returns where the tile's padding begins, or 0 if coding would not make it smaller.
uint32_t encode_values(TileLayout& layout, const uint8_t* original, uint8_t* tile) {
  Symbols symbols;
  const uint32_t width = layout.fields.width;
  (width == 1   ? split_values<1>
   : width == 2 ? split_values<2>
                : split_values<4>)(layout, original, tile, symbols.data());
  const std::array<uint32_t, 256> ranks = rank_symbols(symbols.data(), layout.values);
  layout.choose_levels(ranks.data());
  if (layout.levels == 0) return 0;

  uint8_t* codes = tile + layout.level_at(layout.levels);
  uint32_t count = layout.values;
  for (uint32_t index = 0; index < layout.levels; ++index) {
    Level level = layout.level_of(index, ranks.data());
    level.escapes = encode_level(level, symbols.data(), count, codes);
    store(tile + layout.level_at(index), level);
    codes += code_bytes(std::exchange(count, level.escapes));
  }
  std::copy_n(symbols.data(), count, codes);
  return layout.escapes_at + count;
}

[[gnu::flatten]] bool decode_values(TileLayout layout, const uint8_t* tile, uint32_t packed_bytes, uint8_t* original) {
  const auto read_level = [&](uint32_t at) { return load<Level>(tile + at); };
  if (!layout.find_levels(packed_bytes, read_level)) return false;

  // From the last level to the first, each filling in the escapes of the one before.
  std::array<Symbols, 2> symbols;
  uint32_t codes_at = layout.escapes_at;
  Level level = read_level(layout.level_at(layout.levels - 1));
  std::copy_n(tile + codes_at, level.escapes, symbols[layout.levels % 2].data());
  for (uint32_t index = layout.levels - 1; index > 0; --index) {
    const Level before = read_level(layout.level_at(index - 1));
    codes_at -= code_bytes(before.escapes);
    const auto keep = [out = symbols[index % 2].data()](uint32_t value, Bytes bytes) {
      hn::StoreU(bytes, kBytes, out + value);
    };
    if (decode_level(level, tile + codes_at, before.escapes, symbols[(index + 1) % 2].data(), keep) != level.escapes)
      return false;
    level = before;
  }
  const uint32_t width = layout.fields.width;
  const auto decode = width == 1 ? decode_first_level<1> : width == 2 ? decode_first_level<2> : decode_first_level<4>;
  return decode(layout, tile, symbols[1].data(), original) == level.escapes;
}

}  // namespace

TileSummary encode_tile(uint8_t element, std::span<const std::byte> original, std::byte* packed) {
  TileLayout layout(element, static_cast<uint32_t>(original.size()));
  size_t used_bytes = 0;
  if (layout.values != 0) {
    used_bytes =
        encode_values(layout, reinterpret_cast<const uint8_t*>(original.data()), reinterpret_cast<uint8_t*>(packed));
  }
  if (used_bytes == 0) used_bytes = std::ranges::copy(original, packed).out - packed;
  std::fill(packed + used_bytes, packed + layout.packed_bytes, std::byte{0});
  return {layout.packed_bytes, os::extend_crc32(0, {packed, layout.packed_bytes})};
}

bool decode_tile(uint8_t element, std::span<const std::byte> packed, uint32_t crc, std::span<std::byte> original) {
  if (os::extend_crc32(0, packed) != crc) return false;
  const auto size_bytes = static_cast<uint32_t>(original.size());
  const auto packed_bytes = static_cast<uint32_t>(packed.size());
  if (is_coded(size_bytes, packed_bytes)) {
    return decode_values(TileLayout(element, size_bytes), reinterpret_cast<const uint8_t*>(packed.data()), packed_bytes,
                         reinterpret_cast<uint8_t*>(original.data()));
  }
  std::ranges::copy(packed.first(original.size()), original.begin());
  return true;
}

}  // namespace headrace::codec

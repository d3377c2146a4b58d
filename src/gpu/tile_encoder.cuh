#pragma once

// A warp encodes a tile, to the same bytes as codec/tile.cpp. Each lane takes one value of a group, so that a ballot
// gives a word of a bit plane or of codes.

#include "gpu/warp.cuh"

namespace headrace::gpu {

static_assert(codec::kGroupValues == kWarpThreads);

/// For shared memory, one for each warp.
struct Census {
  uint32_t counts[256];
  uint32_t ranks[codec::kMostSymbols];
};

/// Loads wait hundreds of cycles, so each lane starts this many before it uses the first.
inline constexpr uint32_t kGroupsAtOnce = 8;

/// Calls `take` with each group's number and this lane's item of it. Those past `count` are `filler`.
template <typename Item, typename Take>
__device__ void for_each_group(const Item* items, uint32_t count, uint32_t filler, const Take& take) {
  for (uint32_t first = 0; first < codec::groups_of(count); first += kGroupsAtOnce) {
    uint32_t loaded[kGroupsAtOnce];
#pragma unroll
    for (uint32_t i = 0; i < kGroupsAtOnce; ++i) {
      const uint32_t item = (first + i) * kWarpThreads + lane();
      loaded[i] = item < count ? items[item] : filler;
    }
    __syncwarp();  // `take` may store where other lanes have just loaded.
#pragma unroll
    for (uint32_t i = 0; i < kGroupsAtOnce; ++i) {
      if (first + i < codec::groups_of(count)) take(first + i, loaded[i]);
    }
  }
  __syncwarp();
}

/// Rotates the values, stores all of them but their symbols in the tile, and gives and counts those.
template <typename Value>
__device__ void split_values(const codec::TileLayout& layout, const uint8_t* original, uint8_t* tile, uint8_t* symbols,
                             Census& census) {
  constexpr uint32_t kBits = 8 * sizeof(Value);
  for_each_group(reinterpret_cast<const Value*>(original), layout.values, 0, [&](uint32_t group, uint32_t loaded) {
    const uint32_t value = group * kWarpThreads + lane();
    const uint32_t rotated = static_cast<Value>(loaded << 1 | loaded >> (kBits - 1));
#pragma unroll
    for (uint32_t plane = 0; plane + 1 < sizeof(Value); ++plane) {
      tile[layout.byte_plane_at(plane) + value] = rotated >> 8 * plane;
    }
    const uint32_t top = rotated >> (kBits - 8);
#pragma unroll 1
    for (uint32_t bit = 0; bit < layout.fields.plain_bits; ++bit) {
      const uint32_t bits = __ballot_sync(kWholeWarp, top >> bit & 1);
      if (lane() == 0) reinterpret_cast<uint32_t*>(tile + layout.bit_plane_at(bit))[group] = bits;
    }
    symbols[value] = top & layout.fields.symbol_mask();
    atomicAdd(&census.counts[top & layout.fields.symbol_mask()], 1);
  });
}

inline __device__ void rank_symbols(Census& census) {
  constexpr uint32_t kEach = 256 / kWarpThreads;
  uint32_t own[kEach];
#pragma unroll
  for (uint32_t i = 0; i < kEach; ++i) {
    own[i] = codec::rank_of(i * kWarpThreads + lane(), census.counts[i * kWarpThreads + lane()]);
  }
  // No two ranks are equal, so each is the highest below the last.
#pragma unroll 1
  for (uint32_t place = 0, last = UINT32_MAX; place < codec::kMostSymbols; ++place) {
    uint32_t best = 0;
#pragma unroll
    for (const uint32_t rank : own) best = rank < last ? max(best, rank) : best;
    last = reduce(best, [](uint32_t a, uint32_t b) { return max(a, b); });
    if (lane() == 0) census.ranks[place] = last;
  }
  __syncwarp();
}

/// Writes the codes of `count` symbols, and leaves those that escape at the front. Returns how many do.
inline __device__ uint32_t encode_level(const codec::Level level, uint8_t* symbols, uint32_t count, uint8_t* codes) {
  uint32_t escapes = 0;
  for_each_group(symbols, count, level.symbols[0], [&](uint32_t group, uint32_t symbol) {
    const uint32_t low = __ballot_sync(kWholeWarp, symbol != level.symbols[0] && symbol != level.symbols[2]);
    const uint32_t high = __ballot_sync(kWholeWarp, symbol != level.symbols[0] && symbol != level.symbols[1]);
    if (lane() < 2) reinterpret_cast<uint32_t*>(codes)[2 * group + lane()] = lane() == 0 ? low : high;
    if (((low & high) >> lane() & 1) != 0) symbols[escapes + __popc(low & high & ((1U << lane()) - 1))] = symbol;
    escapes += __popc(low & high);
  });
  return escapes;
}

/// Returns where the tile's padding begins, or 0 if coding would not make it smaller.
inline __device__ uint32_t encode_values(codec::TileLayout& layout, const uint8_t* original, uint8_t* tile,
                                         uint8_t* symbols, Census& census) {
  for (uint32_t symbol = lane(); symbol < 256; symbol += kWarpThreads) census.counts[symbol] = 0;
  __syncwarp();
  if (layout.fields.width == 1) split_values<uint8_t>(layout, original, tile, symbols, census);
  if (layout.fields.width == 2) split_values<uint16_t>(layout, original, tile, symbols, census);
  if (layout.fields.width == 4) split_values<uint32_t>(layout, original, tile, symbols, census);
  rank_symbols(census);
  layout.choose_levels(census.ranks);
  if (layout.levels == 0) return 0;

  uint8_t* codes = tile + layout.level_at(layout.levels);
  uint32_t count = layout.values;
  for (uint32_t index = 0; index < layout.levels; ++index) {
    codec::Level level = layout.level_of(index, census.ranks);
    level.escapes = encode_level(level, symbols, count, codes);
    if (lane() == 0) *reinterpret_cast<codec::Level*>(tile + layout.level_at(index)) = level;
    codes += codec::code_bytes(count);
    count = level.escapes;
  }
  copy_bytes(codes, symbols, count);
  return layout.escapes_at + count;
}

/// Leaves the tile in the second of the space's buffers, and returns its length. `original` is aligned to 16 bytes.
inline __device__ uint32_t encode_tile(const TileTask& task, const uint8_t* original, WarpSpace& space,
                                       Census& census) {
  uint8_t* tile = space.buffers[1];
  codec::TileLayout layout(task.element, task.size_bytes);
  uint32_t used_bytes = layout.values != 0 ? encode_values(layout, original, tile, space.buffers[0], census) : 0;
  if (used_bytes == 0) copy_bytes(tile, original, used_bytes = task.size_bytes);
  if (used_bytes + lane() < layout.packed_bytes) tile[used_bytes + lane()] = 0;
  __syncwarp();
  return layout.packed_bytes;
}

}  // namespace headrace::gpu

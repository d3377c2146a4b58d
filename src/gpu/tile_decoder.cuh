#pragma once

// A warp decodes a tile, as codec/tile.cpp does. Each lane takes 16 values at a time, as four words of four bytes.

#include "gpu/warp.cuh"

namespace headrace::gpu {

inline constexpr uint32_t kLaneValues = 16;

/// For a block's shared memory. Four codes, with their low bits in a number's low nibble and their high bits in the
/// next, give the selector by which __byte_perm takes their symbols from a level's three and the next four escapes.
using Selectors = uint16_t[256];

inline __device__ void fill_selectors(Selectors& selectors) {
  for (uint32_t codes = threadIdx.x; codes < 256; codes += blockDim.x) {
    uint32_t selector = 0;
    for (uint32_t value = 0, escape = 4; value < 4; ++value) {
      const uint32_t code = (codes >> value & 1) | (codes >> (4 + value) & 1) << 1;
      selector |= (code == 3 ? escape++ : code) << 4 * value;
    }
    selectors[codes] = selector;
  }
}

/// Gives `take` each 16 symbols of a level of `count` codes, with the number of the first. Returns how many of
/// `escaped` that took. However many that is, it reads at most 8 bytes past as many as there are codes.
template <typename Take>
__device__ uint32_t decode_level(const Selectors& selectors, uint32_t symbols, const uint8_t* codes, uint32_t count,
                                 const uint8_t* escaped, const Take& take) {
  const uint32_t end = codec::groups_of(count) * codec::kGroupValues;
  uint32_t escapes = 0;
  for (uint32_t first = 0; first < end; first += kWarpThreads * kLaneValues) {
    const uint32_t value = first + lane() * kLaneValues;
    const auto* halves = reinterpret_cast<const uint16_t*>(codes) + value / codec::kGroupValues * 4 + lane() % 2;
    const uint32_t low = value < end ? halves[0] : 0;
    const uint32_t high = value < end ? halves[2] : 0;
    const uint32_t through_mine = escapes + running_sum(__popc(low & high));
    escapes = __shfl_sync(kWholeWarp, through_mine, kWarpThreads - 1);
    if (value >= end) continue;

    uint32_t words[4];
#pragma unroll
    for (uint32_t word = 0; word < 4; ++word) {
      const uint32_t at = through_mine - __popc((low & high) >> 4 * word);
      const auto* aligned = reinterpret_cast<const uint32_t*>(escaped) + at / 4;
      const uint32_t next_four = __funnelshift_r(aligned[0], aligned[1], 8 * at);
      words[word] = __byte_perm(symbols, next_four, selectors[(low >> 4 * word & 15) | (high >> 4 * word & 15) << 4]);
    }
    take(value, words);
  }
  __syncwarp();
  return escapes;
}

/// Adds the rest of 16 values to their symbols, rotates them back and stores them.
template <uint32_t kWidth>
__device__ void join_values(const codec::TileLayout& layout, const uint8_t* tile, uint32_t value,
                            const uint32_t (&symbols)[4], uint8_t* original) {
  uint32_t in[kWidth][4];
#pragma unroll
  for (uint32_t plane = 0; plane + 1 < kWidth; ++plane) {
    const uint4 bytes = *reinterpret_cast<const uint4*>(tile + layout.byte_plane_at(plane) + value);
    memcpy(in[plane], &bytes, sizeof bytes);
  }
  memcpy(in[kWidth - 1], symbols, sizeof symbols);
#pragma unroll 1
  for (uint32_t bit = 0; bit < layout.fields.plain_bits; ++bit) {
    const uint32_t bits = *reinterpret_cast<const uint16_t*>(tile + layout.bit_plane_at(bit) + value / 8);
    // The product has copies of a nibble 7 bits apart, so bit i of the nibble is the lowest of byte i.
#pragma unroll
    for (uint32_t word = 0; word < 4; ++word)
      in[kWidth - 1][word] |= ((bits >> 4 * word & 15) * 0x204081 & 0x01010101) << bit;
  }

  uint32_t out[4 * kWidth];
#pragma unroll
  for (uint32_t word = 0; word < 4; ++word) {
    const auto plane = [&](uint32_t i) {
      return (in[i][word] >> 1 & 0x7f7f7f7f) | (in[(i + 1) % kWidth][word] << 7 & 0x80808080);
    };
    constexpr uint32_t kZipLow = 0x5140;  // Bytes 0 and 1 of two words, in turn.
    constexpr uint32_t kZipHigh = 0x7362;
    uint32_t* own = out + word * kWidth;
    if constexpr (kWidth == 1) {
      own[0] = plane(0);
    } else if constexpr (kWidth == 2) {
      own[0] = __byte_perm(plane(0), plane(1), kZipLow);
      own[1] = __byte_perm(plane(0), plane(1), kZipHigh);
    } else {
#pragma unroll
      for (uint32_t half = 0; half < 2; ++half) {
        const uint32_t even = __byte_perm(plane(0), plane(2), half == 0 ? kZipLow : kZipHigh);
        const uint32_t odd = __byte_perm(plane(1), plane(3), half == 0 ? kZipLow : kZipHigh);
        own[2 * half] = __byte_perm(even, odd, kZipLow);
        own[2 * half + 1] = __byte_perm(even, odd, kZipHigh);
      }
    }
  }
#pragma unroll
  for (uint32_t i = 0; i < kWidth; ++i) {
    reinterpret_cast<uint4*>(original + value * kWidth)[i] = {out[4 * i], out[4 * i + 1], out[4 * i + 2],
                                                              out[4 * i + 3]};
  }
}

/// False if the tile is not well formed. Whatever it holds, nothing is touched but it, `space` and `original`, which is
/// aligned to 16 bytes.
inline __device__ bool decode_tile(const Selectors& selectors, const TileTask& task, WarpSpace& space,
                                   uint8_t* original) {
  const auto* tile = reinterpret_cast<const uint8_t*>(task.packed_address);
  const auto read_level = [&](uint32_t at) { return *reinterpret_cast<const codec::Level*>(tile + at); };
  codec::TileLayout layout(task.element, task.size_bytes);
  if (!layout.find_levels(task.packed_bytes, read_level)) return false;

  // The first word of a level has its symbols, and the second its count of escapes.
  const auto* levels = reinterpret_cast<const uint32_t*>(tile + layout.level_at(0));
  copy_bytes(space.buffers[layout.levels % 2], tile + layout.escapes_at, levels[2 * layout.levels - 1]);
  __syncwarp();
  const uint8_t* codes = tile + layout.escapes_at;
  for (uint32_t index = layout.levels - 1; index > 0; --index) {
    const uint32_t count = levels[2 * index - 1];
    codes -= codec::code_bytes(count);
    const auto keep = [&](uint32_t value, const uint32_t (&words)[4]) {
      *reinterpret_cast<uint4*>(space.buffers[index % 2] + value) = {words[0], words[1], words[2], words[3]};
    };
    const uint32_t escapes =
        decode_level(selectors, levels[2 * index], codes, count, space.buffers[(index + 1) % 2], keep);
    if (escapes != levels[2 * index + 1]) return false;
  }
  const auto finish = [&](uint32_t value, const uint32_t (&words)[4]) {
    if (layout.fields.width == 2) return join_values<2>(layout, tile, value, words, original);
    if (layout.fields.width == 4) return join_values<4>(layout, tile, value, words, original);
    join_values<1>(layout, tile, value, words, original);
  };
  codes -= codec::code_bytes(layout.values);
  return decode_level(selectors, levels[0], codes, layout.values, space.buffers[1], finish) == levels[1];
}

}  // namespace headrace::gpu

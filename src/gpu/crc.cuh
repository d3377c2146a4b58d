#pragma once

// A warp's CRC. Each lane takes every 32nd word, so that loads are coalesced, and treats the words between as zeros. A
// CRC is linear, so the lanes' results add up to the whole. base/crc_arithmetic.hpp has the same arithmetic for the
// CPU.

#include "gpu/warp.cuh"

namespace headrace::gpu {

/// For a block's shared memory. Entry [k][b] is what byte k of a word, if it is b, becomes a row later.
template <typename Word>
using CrcTables = Word[sizeof(Word)][256];

template <typename Word>
class WarpCrc {
 public:
  /// Fills the tables. All threads of the block must call it, and synchronise before they use it.
  __device__ WarpCrc(const CrcKind& kind, CrcTables<Word>& tables)
      : polynomial_(kind.polynomial), lane_shift_(kind.lane_shifts[lane()]), tables_(tables) {
    for (uint32_t entry = threadIdx.x; entry < sizeof(Word) * 256; entry += blockDim.x) {
      tables[entry / 256][entry % 256] = multiply(Word{entry % 256} << entry / 256 * 8, kind.lane_shifts[0]);
    }
  }

  /// Takes any alignment, and less than 4 GiB.
  __device__ Word of(const uint8_t* bytes, uint32_t size_bytes) const {
    const uint32_t head =
        min(size_bytes, static_cast<uint32_t>((0 - reinterpret_cast<uint64_t>(bytes)) % sizeof(Word)));
    const uint32_t words = (size_bytes - head) / sizeof(Word);
    const uint32_t tail_at = head + words * sizeof(Word);
    Word state = add_bytes(~Word{0}, bytes, head);
    if (words != 0) state = add_words(state, reinterpret_cast<const Word*>(bytes + head), words);
    return ~add_bytes(state, bytes + tail_at, size_bytes - tail_at);
  }

 private:
  static constexpr uint32_t kBits = 8 * sizeof(Word);

  __device__ Word times_x(Word a) const { return a >> 1 ^ ((a & 1) != 0 ? polynomial_ : 0); }

  __device__ Word multiply(Word a, Word b) const {
    Word product = 0;
#pragma unroll 8
    for (uint32_t bit = 0; bit < kBits; ++bit, a <<= 1, b = times_x(b)) product ^= a >> (kBits - 1) != 0 ? b : 0;
    return product;
  }

  __device__ Word add_bytes(Word state, const uint8_t* bytes, uint32_t count) const {
#pragma unroll 1
    for (uint32_t index = 0; index < count; ++index) {
      state ^= bytes[index];
      for (uint32_t bit = 0; bit < 8; ++bit) state = times_x(state);
    }
    return state;
  }

  // The first row is the short one, with zeros in front, which change nothing.
  __device__ Word add_words(Word state, const Word* words, uint32_t count) const {
    int32_t index = static_cast<int32_t>((count - 1) % kWarpThreads + 1 + lane() - kWarpThreads);
    Word sum = index < 0 ? 0 : words[index] ^ (index == 0 ? state : 0);
#pragma unroll 8
    for (uint32_t rows_left = (count - 1) / kWarpThreads; rows_left != 0; --rows_left) {
      index += kWarpThreads;
      Word next = words[index];
#pragma unroll
      for (uint32_t k = 0; k < sizeof(Word); ++k) next ^= tables_[k][sum >> 8 * k & 0xff];
      sum = next;
    }
    return reduce(multiply(sum, lane_shift_), [](Word a, Word b) { return a ^ b; });
  }

  const Word polynomial_;
  const Word lane_shift_;
  const CrcTables<Word>& tables_;
};

}  // namespace headrace::gpu

#pragma once

// What the threads of one warp do together. All 32 must call each function, with the same arguments unless it says so.

#include "gpu/codec_abi.hpp"

namespace headrace::gpu {

inline constexpr uint32_t kWholeWarp = 0xffffffff;

inline __device__ uint32_t lane() { return threadIdx.x % kWarpThreads; }
inline __device__ uint32_t warp_in_block() { return threadIdx.x / kWarpThreads; }

/// Combines a value from each lane, and gives all of them the result.
template <typename Word, typename Combine>
__device__ Word reduce(Word value, Combine combine) {
#pragma unroll
  for (uint32_t distance = 1; distance < kWarpThreads; distance *= 2) {
    value = combine(value, __shfl_xor_sync(kWholeWarp, value, distance));
  }
  return value;
}

/// Gives each lane the sum of its own value and those of the lanes below it.
inline __device__ uint32_t running_sum(uint32_t value) {
#pragma unroll
  for (uint32_t distance = 1; distance < kWarpThreads; distance *= 2) {
    const uint32_t below = __shfl_up_sync(kWholeWarp, value, distance);
    if (lane() >= distance) value += below;
  }
  return value;
}

/// Reads from pinned memory, past the GPU's caches.
template <typename Record>
__device__ Record fetch(const Record& pinned) {
  static_assert(sizeof(Record) == 2 * sizeof(uint4));
  const uint4 words[2] = {__ldcv(reinterpret_cast<const uint4*>(&pinned)),
                          __ldcv(reinterpret_cast<const uint4*>(&pinned) + 1)};
  Record record;
  memcpy(&record, words, sizeof record);
  return record;
}

struct RowCopy {
  uint64_t to;
  int64_t to_stride_bytes;
  uint64_t from;
  int64_t from_stride_bytes;
  uint32_t row_bytes;
  uint32_t rows;
};

template <typename Word>
__device__ void copy_in_words(const RowCopy& copy) {
  const uint32_t row_words = copy.row_bytes / sizeof(Word);
  for (uint32_t word = lane(); word < copy.rows * row_words; word += kWarpThreads) {
    const uint32_t row = copy.rows == 1 ? 0 : word / row_words;
    const uint32_t column = word - row * row_words;
    reinterpret_cast<Word*>(copy.to + row * copy.to_stride_bytes)[column] =
        reinterpret_cast<const Word*>(copy.from + row * copy.from_stride_bytes)[column];
  }
}

/// Uses the widest words that divide every address and length.
inline __device__ __noinline__ void copy_rows(const RowCopy copy) {
  const uint64_t strides = copy.rows == 1 ? 0 : copy.to_stride_bytes | copy.from_stride_bytes;
  const uint64_t all = copy.to | copy.from | copy.row_bytes | strides;
  if (all % 16 == 0) return copy_in_words<uint4>(copy);
  if (all % 4 == 0) return copy_in_words<uint32_t>(copy);
  copy_in_words<uint8_t>(copy);
}

inline __device__ void copy_bytes(void* to, const void* from, uint32_t size_bytes) {
  copy_rows({reinterpret_cast<uint64_t>(to), 0, reinterpret_cast<uint64_t>(from), 0, size_bytes, 1});
}

}  // namespace headrace::gpu

#pragma once

// What the host and the codec's kernels agree on. Both nvcc and the host compiler read this file.
//
// The host fills a TaskList in pinned memory. Each warp of a launch takes one task, and writes its answer back there.

#include <cstdint>

#include "codec/tile_format.hpp"

namespace headrace::gpu {

/// With the kernels of a context on one stream, the program keeps all other multiprocessors.
inline constexpr uint32_t kCodecBlocks = 16;
inline constexpr uint32_t kCodecThreads = 1024;
inline constexpr uint32_t kWarpThreads = 32;
inline constexpr uint32_t kMostTasks = kCodecBlocks * kCodecThreads / kWarpThreads;
inline constexpr uint32_t kMostTilePieces = 1536;

/// Evenly spaced rows of a tile's original bytes, and where they are in GPU memory.
struct alignas(16) TilePiece {
  uint64_t address;
  int64_t memory_stride_bytes;
  uint32_t tile_offset;
  uint32_t tile_stride_bytes;
  uint32_t row_bytes;
  uint32_t rows;
};

struct alignas(16) TileTask {
  /// The original bytes, if all are wanted, in one place and aligned to 16 bytes. Otherwise 0, and it has pieces.
  uint64_t address;
  uint64_t packed_address;  ///< For decoding. Aligned to 16 bytes.
  uint32_t crc;             ///< Encoding answers with this,
  uint16_t packed_bytes;    ///< and this.
  uint16_t size_bytes;
  uint16_t first_piece;
  uint16_t piece_count;
  uint8_t element;
  uint8_t is_damaged;  ///< Decoding answers with this.
};

struct alignas(16) CrcTask {
  uint64_t address;
  uint64_t size_bytes;
  uint64_t crc;  ///< The answer.
};

struct TaskList {
  union {
    TileTask tiles[kMostTasks];
    CrcTask crcs[kMostTasks];
  };
  TilePiece pieces[kMostTilePieces];
};

/// GPU memory for the warp of one task.
struct alignas(128) WarpSpace {
  /// Levels are decoded from one to the other. The encoder has its symbols in the first, and its tile in the second.
  uint8_t buffers[2][codec::kMostTileBytes + 128];
  uint8_t original[codec::kMostTileBytes];  ///< Of a task that has pieces.
};

struct Workspace {
  WarpSpace warps[kMostTasks];
  uint32_t packed_bytes[kMostTasks];  ///< Of each tile that has just been encoded.
};

/// A reflected CRC of 32 or 64 bits that begins and ends by inverting, as those of zlib and S3 do. A warp takes its
/// bytes in rows of a word for each lane. The powers of x are modulo the polynomial.
struct CrcKind {
  uint64_t polynomial;
  uint64_t bits;
  uint64_t lane_shifts[kWarpThreads];  ///< x to the count of bits from the start of a lane's word to the row's end.
};

enum class CodecKernel : uint8_t {
  decode,    ///< Verifies tiles, and puts their original bytes in place.
  encode,    ///< Leaves tiles in the workspace,
  compact,   ///< for this to put end to end at `packed_address`.
  checksum,  ///< Of any GPU memory.
};
inline constexpr uint32_t kCodecKernelCount = 4;

struct CodecLaunch {
  uint64_t list_address;
  uint64_t workspace_address;
  uint64_t packed_address;
  uint32_t task_count;  ///< Up to kMostTasks.
  CrcKind crc;          ///< For tiles, that of zlib.
};

}  // namespace headrace::gpu

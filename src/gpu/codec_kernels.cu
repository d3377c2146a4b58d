// The kernels that decode, encode and checksum. codec_abi.hpp has their contract.

#include "gpu/crc.cuh"
#include "gpu/tile_decoder.cuh"
#include "gpu/tile_encoder.cuh"

namespace headrace::gpu {
namespace {

__device__ TaskList& list_of(const CodecLaunch& launch) { return *reinterpret_cast<TaskList*>(launch.list_address); }

__device__ Workspace& workspace_of(const CodecLaunch& launch) {
  return *reinterpret_cast<Workspace*>(launch.workspace_address);
}

/// Copies a task's pieces from its original bytes to their places, or back.
__device__ void copy_pieces(const TaskList& list, const TileTask& task, const uint8_t* original, bool gathers) {
  for (uint32_t index = task.first_piece; index < task.first_piece + task.piece_count; ++index) {
    const auto [address, memory_stride, tile_offset, tile_stride, row_bytes, rows] = fetch(list.pieces[index]);
    const uint64_t in_tile = reinterpret_cast<uint64_t>(original) + tile_offset;
    copy_rows(gathers ? RowCopy{in_tile, tile_stride, address, memory_stride, row_bytes, rows}
                      : RowCopy{address, memory_stride, in_tile, tile_stride, row_bytes, rows});
  }
  __syncwarp();
}

template <typename Word>
__device__ void answer_crc_tasks(const CodecLaunch& launch) {
  __shared__ CrcTables<Word> tables;
  const WarpCrc<Word> crc(launch.crc, tables);
  __syncthreads();
  if (task_number() >= launch.task_count) return;
  CrcTask& listed = list_of(launch).crcs[task_number()];
  const CrcTask task = fetch(listed);
  const Word answer = crc.of(reinterpret_cast<const uint8_t*>(task.address), task.size_bytes);
  if (lane() == 0) listed.crc = answer;
}

}  // namespace

extern "C" __global__ __launch_bounds__(kCodecThreads) void headrace_decode(
    const __grid_constant__ CodecLaunch launch) {
  __shared__ CrcTables<uint32_t> tables;
  __shared__ Selectors selectors;
  const WarpCrc<uint32_t> crc(launch.crc, tables);
  fill_selectors(selectors);
  __syncthreads();
  if (task_number() >= launch.task_count) return;

  TaskList& list = list_of(launch);
  const TileTask task = fetch(list.tiles[task_number()]);
  WarpSpace& space = workspace_of(launch).warps[task_number()];
  const auto* tile = reinterpret_cast<const uint8_t*>(task.packed_address);
  uint8_t* original = task.address != 0 ? reinterpret_cast<uint8_t*>(task.address) : space.original;
  const bool is_coded = codec::is_coded(task.size_bytes, task.packed_bytes);
  if (crc.of(tile, task.packed_bytes) != task.crc || (is_coded && !decode_tile(selectors, task, space, original))) {
    if (lane() == 0) list.tiles[task_number()].is_damaged = 1;
    return;
  }
  if (!is_coded && task.address != 0) copy_bytes(original, tile, task.size_bytes);
  copy_pieces(list, task, is_coded ? original : tile, false);
}

extern "C" __global__ __launch_bounds__(kCodecThreads) void headrace_encode(
    const __grid_constant__ CodecLaunch launch) {
  __shared__ CrcTables<uint32_t> tables;
  __shared__ Census censuses[kCodecThreads / kWarpThreads];
  const WarpCrc<uint32_t> crc(launch.crc, tables);
  __syncthreads();
  if (task_number() >= launch.task_count) return;

  TaskList& list = list_of(launch);
  TileTask& listed = list.tiles[task_number()];
  const TileTask task = fetch(listed);
  WarpSpace& space = workspace_of(launch).warps[task_number()];
  const uint8_t* original = task.address != 0 ? reinterpret_cast<const uint8_t*>(task.address) : space.original;
  copy_pieces(list, task, original, true);
  const uint32_t packed_bytes = encode_tile(task, original, space, censuses[warp_in_block()]);
  const uint32_t sum = crc.of(space.buffers[1], packed_bytes);
  if (lane() != 0) return;
  listed.crc = sum;
  listed.packed_bytes = packed_bytes;
  workspace_of(launch).packed_bytes[task_number()] = packed_bytes;
}

extern "C" __global__ __launch_bounds__(kCodecThreads) void headrace_compact(
    const __grid_constant__ CodecLaunch launch) {
  if (task_number() >= launch.task_count) return;
  const Workspace& workspace = workspace_of(launch);
  uint32_t offset = 0;
  for (uint32_t before = lane(); before < task_number(); before += kWarpThreads)
    offset += workspace.packed_bytes[before];
  offset = reduce(offset, [](uint32_t a, uint32_t b) { return a + b; });
  copy_bytes(reinterpret_cast<uint8_t*>(launch.packed_address) + offset, workspace.warps[task_number()].buffers[1],
             workspace.packed_bytes[task_number()]);
}

extern "C" __global__ __launch_bounds__(kCodecThreads) void headrace_checksum(
    const __grid_constant__ CodecLaunch launch) {
  launch.crc.bits == 32 ? answer_crc_tasks<uint32_t>(launch) : answer_crc_tasks<uint64_t>(launch);
}

}  // namespace headrace::gpu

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

template <typename Task>
using BlockTasks = Task[kCodecThreads / kWarpThreads];

/// The consecutive tasks that this block takes, one for each warp. No block takes more than an even share, rounded up.
class BlockShare {
 public:
  __device__ explicit BlockShare(const CodecLaunch& launch) {
    const uint32_t most = (launch.task_count + gridDim.x - 1) / gridDim.x;
    first_ = min(blockIdx.x * most, launch.task_count);
    count_ = min(most, launch.task_count - first_);
  }

  __device__ bool has_task() const { return warp_in_block() < count_; }
  __device__ uint32_t task_number() const { return first_ + warp_in_block(); }

  /// Copies the share from pinned to shared memory. All threads must call it, and synchronise before they use the copy.
  ///
  /// Each read across the link takes its turn among those of the copy engines. Beside a load, a read for each warp
  /// made a launch of 51 us take 94.
  template <typename Task>
  __device__ void fetch_tasks(const Task* listed, BlockTasks<Task>& tasks) const {
    if (threadIdx.x >= count_ * sizeof(Task) / sizeof(uint4)) return;
    reinterpret_cast<uint4*>(tasks)[threadIdx.x] =
        __ldcv(reinterpret_cast<const uint4*>(listed + first_) + threadIdx.x);
  }

 private:
  uint32_t first_;
  uint32_t count_;
};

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
  __shared__ BlockTasks<CrcTask> tasks;
  const BlockShare share(launch);
  share.fetch_tasks(list_of(launch).crcs, tasks);
  const WarpCrc<Word> crc(launch.crc, tables);
  __syncthreads();
  if (!share.has_task()) return;
  const CrcTask task = tasks[warp_in_block()];
  const Word answer = crc.of(reinterpret_cast<const uint8_t*>(task.address), task.size_bytes);
  if (lane() == 0) list_of(launch).crcs[share.task_number()].crc = answer;
}

}  // namespace

extern "C" __global__ __launch_bounds__(kCodecThreads) void headrace_decode(
    const __grid_constant__ CodecLaunch launch) {
  __shared__ CrcTables<uint32_t> tables;
  __shared__ Selectors selectors;
  __shared__ BlockTasks<TileTask> tasks;
  TaskList& list = list_of(launch);
  const BlockShare share(launch);
  share.fetch_tasks(list.tiles, tasks);
  const WarpCrc<uint32_t> crc(launch.crc, tables);
  fill_selectors(selectors);
  __syncthreads();
  if (!share.has_task()) return;

  const TileTask task = tasks[warp_in_block()];
  WarpSpace& space = workspace_of(launch).warps[share.task_number()];
  const auto* tile = reinterpret_cast<const uint8_t*>(task.packed_address);
  uint8_t* original = task.address != 0 ? reinterpret_cast<uint8_t*>(task.address) : space.original;
  const bool is_coded = codec::is_coded(task.size_bytes, task.packed_bytes);
  if (crc.of(tile, task.packed_bytes) != task.crc || (is_coded && !decode_tile(selectors, task, space, original))) {
    if (lane() == 0) list.tiles[share.task_number()].is_damaged = 1;
    return;
  }
  if (!is_coded && task.address != 0) copy_bytes(original, tile, task.size_bytes);
  copy_pieces(list, task, is_coded ? original : tile, false);
}

extern "C" __global__ __launch_bounds__(kCodecThreads) void headrace_encode(
    const __grid_constant__ CodecLaunch launch) {
  __shared__ CrcTables<uint32_t> tables;
  __shared__ Census censuses[kCodecThreads / kWarpThreads];
  __shared__ BlockTasks<TileTask> tasks;
  TaskList& list = list_of(launch);
  const BlockShare share(launch);
  share.fetch_tasks(list.tiles, tasks);
  const WarpCrc<uint32_t> crc(launch.crc, tables);
  __syncthreads();
  if (!share.has_task()) return;

  TileTask& listed = list.tiles[share.task_number()];
  const TileTask task = tasks[warp_in_block()];
  WarpSpace& space = workspace_of(launch).warps[share.task_number()];
  const uint8_t* original = task.address != 0 ? reinterpret_cast<const uint8_t*>(task.address) : space.original;
  copy_pieces(list, task, original, true);
  const uint32_t packed_bytes = encode_tile(task, original, space, censuses[warp_in_block()]);
  const uint32_t sum = crc.of(space.buffers[1], packed_bytes);
  if (lane() != 0) return;
  listed.crc = sum;
  listed.packed_bytes = packed_bytes;
  workspace_of(launch).packed_bytes[share.task_number()] = packed_bytes;
}

extern "C" __global__ __launch_bounds__(kCodecThreads) void headrace_compact(
    const __grid_constant__ CodecLaunch launch) {
  const BlockShare share(launch);
  if (!share.has_task()) return;
  const Workspace& workspace = workspace_of(launch);
  uint32_t offset = 0;
  for (uint32_t before = lane(); before < share.task_number(); before += kWarpThreads)
    offset += workspace.packed_bytes[before];
  offset = reduce(offset, [](uint32_t a, uint32_t b) { return a + b; });
  copy_bytes(reinterpret_cast<uint8_t*>(launch.packed_address) + offset,
             workspace.warps[share.task_number()].buffers[1], workspace.packed_bytes[share.task_number()]);
}

extern "C" __global__ __launch_bounds__(kCodecThreads) void headrace_checksum(
    const __grid_constant__ CodecLaunch launch) {
  launch.crc.bits == 32 ? answer_crc_tasks<uint32_t>(launch) : answer_crc_tasks<uint64_t>(launch);
}

}  // namespace headrace::gpu

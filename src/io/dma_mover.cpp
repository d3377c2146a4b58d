#include "io/dma_mover.hpp"

#include <algorithm>
#include <cassert>

#include "base/align.hpp"
#include "io/gpu_decoder.hpp"

namespace headrace::io {
namespace {

// A copy costs about 3 us to queue and a launch about as much as two, whatever their size.
constexpr size_t kFewestScattered = 3;

size_t count_small_pieces(std::span<const Copy> copies) {
  size_t count = 0;
  for (const Copy& copy : copies) count += suits_kernel(copy) ? copy.rows : 0;
  return count;
}

/// Each copy is all of one job.
Status send_to_decoder(const Stage& stage, std::span<const Copy> copies, gpu::Stream stream) {
  std::vector<GpuDecoder::Arrival> arrivals;
  arrivals.reserve(copies.size());
  for (const Copy& copy : copies) {
    assert(copy.size_bytes == copy.job->size_bytes && copy.slot_offset % codec::kTileAlignment == 0);
    arrivals.push_back({copy.job->tiles, stage.lease.data() + copy.slot_offset});
  }
  return arrivals.front().run->decoder->send(arrivals, stream);
}

gpu::Rows rows_of(const Copy& copy, std::byte* slot) {
  return {.on_gpu = copy.memory,
          .gpu_stride_bytes = static_cast<size_t>(copy.memory_stride_bytes),
          .pinned = slot + copy.slot_offset,
          .pinned_stride_bytes = copy.slot_stride_bytes,
          .row_bytes = copy.size_bytes,
          .count = copy.rows};
}

}  // namespace

DmaMover::DmaMover(DmaPool& pool, Direction direction) : pool_(pool), direction_(direction), lane_(pool.lanes.take()) {
  if (!lane_) lane_ = pool.lanes.add(std::make_unique<DmaPool::Lane>());
}

// A copy engine keeps few reads in flight, so it runs at half speed on bytes that are still in a core's cache. The
// scatter kernel, which takes the small and scattered jobs, keeps enough in flight to hide that latency.
bool DmaMover::is_slow_from_core_cache(const Job& job) const {
  return job.size_bytes > kLargestScatteredBytes && job.segments.empty();
}

bool DmaMover::has_scratch(DmaPool::Track& track, const Stage& stage) {
  if (track.scratch != nullptr) return true;
  if (pool_.scratches_left <= 0 || pool_.scratches_left.fetch_sub(1) <= 0) return false;
  const Result<void*> scratch = pool_.session.allocate(stage.lease.block().buffer().size_bytes);
  if (scratch) track.scratch = *scratch;
  if (!scratch) pool_.scratches_left = 0;
  return scratch.ok();
}

Status DmaMover::scatter(std::span<const Copy> copies, uint64_t staging_address, gpu::Stream stream) {
  gpu::ScatterList list;  // Only `count` of its pieces are ever read, and clearing 2 KiB would show in a 4 KiB read.
  list.staging_address = staging_address;
  list.to_gpu = direction_ == Direction::read ? 1 : 0;
  list.count = 0;
  for (const Copy& copy : copies) {
    for (uint32_t index = 0; index < copy.rows && suits_kernel(copy); ++index) {
      if (list.count == gpu::kMaxScatterPieces) {
        if (Status launched = pool_.session.launch_scatter(list, stream); !launched) return launched;
        list.count = 0;
      }
      const Copy row = copy.row(index);
      list.pieces[list.count++] = {address_of(row.memory), row.slot_offset, row.size_bytes};
    }
  }
  return pool_.session.launch_scatter(list, stream);
}

/// The scratch memory mirrors the slot, from the first small piece to the last.
Status DmaMover::scatter_from_scratch(const Stage& stage, std::span<const Copy> copies, const DmaPool::Track& track) {
  uint32_t begin = UINT32_MAX;
  uint32_t end = 0;
  for (const Copy& copy : copies) {
    if (!suits_kernel(copy)) continue;
    begin = std::min(begin, copy.slot_offset);
    end = std::max(end, copy.row(copy.rows - 1).slot_offset + copy.size_bytes);
  }
  const auto cross = [&] {
    std::byte* mirror = static_cast<std::byte*>(track.scratch) + begin;
    return pool_.session.copy(direction_, mirror, stage.lease.data() + begin, end - begin, track.stream);
  };
  Status queued = direction_ == Direction::read ? cross() : Status();
  if (queued) queued = scatter(copies, address_of(track.scratch), track.stream);
  return queued && direction_ == Direction::write ? cross() : queued;
}

// The small pieces go first. A write through scratch memory fills the slot between them too, where larger ones may lie.
Status DmaMover::enqueue(const Stage& stage, std::span<const Copy> copies, SmallCopies way,
                         const DmaPool::Track& track) {
  Status queued;
  if (way == SmallCopies::kernel) queued = scatter(copies, stage.lease.gpu_address(), track.stream);
  if (way == SmallCopies::scratch) queued = scatter_from_scratch(stage, copies, track);

  std::vector<gpu::Piece>& pieces = lane_->pieces;
  pieces.clear();
  for (const Copy& copy : copies) {
    if (!queued || (way != SmallCopies::batch && suits_kernel(copy))) continue;
    if (has_pitch(copy)) {
      queued = pool_.session.copy_rows(direction_, rows_of(copy, stage.lease.data()), track.stream);
      continue;
    }
    for (uint32_t index = 0; index < copy.rows; ++index) {
      const Copy row = copy.row(index);
      pieces.push_back({row.memory, stage.lease.data() + row.slot_offset, row.size_bytes});
    }
  }
  return queued && !pieces.empty() ? pool_.session.copy_batch(direction_, pieces, track.stream) : queued;
}

Status DmaMover::start(const Stage& stage, std::span<const Copy> copies) {
  assert(stage.lease && !copies.empty());
  const bool are_packed = copies.front().job->tiles != nullptr;
  size_t small_pieces = are_packed ? 0 : count_small_pieces(copies);
  const bool are_many = small_pieces >= kFewestScattered;
  SmallCopies way = are_many ? small_copies_for(small_pieces, pool_.kernel_delay.estimate()) : SmallCopies::batch;
  if (are_many && way != SmallCopies::kernel) {
    join_into_rows(copies, pool_.driver, lane_->joined);
    copies = lane_->joined;
    small_pieces = count_small_pieces(copies);
    if (small_pieces < kFewestScattered) way = SmallCopies::batch;
  }

  // Copies on one stream end in order, which frees each slot soonest. Kernels take two in turn, to overlap.
  DmaPool::Track& track = lane_->tracks[way == SmallCopies::batch ? 0 : scatters_started_++ % lane_->tracks.size()];
  if (way == SmallCopies::scratch && !has_scratch(track, stage)) way = SmallCopies::batch;
  details_[stage.index] = !are_many ? std::string_view() : small_pieces == 0 ? "2-D copy" : describe(way);

  gpu::Session& session = pool_.session;
  gpu::Event& event = lane_->events[stage.index];
  Status status = gpu::ensure(track.stream, session, &gpu::Session::make_stream);
  if (status) status = gpu::ensure(event, session, &gpu::Session::make_event);
  if (status) status = are_packed ? send_to_decoder(stage, copies, track.stream) : enqueue(stage, copies, way, track);
  if (status) status = session.record(event, track.stream);
  if (!status) wait_all();
  return status;
}

Result<bool> DmaMover::finished(const Stage& stage) {
  Result<bool> happened = pool_.session.has_happened(lane_->events[stage.index]);
  if (!happened) wait_all();
  return happened;
}

void DmaMover::wait_all() noexcept {
  for (const DmaPool::Track& track : lane_->tracks) {
    // A stream that fails has stopped, which is all that matters here.
    if (track.stream != nullptr) static_cast<void>(pool_.session.synchronize(track.stream));
  }
}

}  // namespace headrace::io

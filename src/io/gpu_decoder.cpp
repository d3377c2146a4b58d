#include "io/gpu_decoder.hpp"

#include <algorithm>
#include <cassert>

namespace headrace::io {
namespace {

// Two windows of the pinned page cache, which is the most that any route sends ahead.
constexpr size_t kMostFlights = 40;

Error left_for_cpu() { return {Errc::busy, "the GPU cannot decode now"}; }

std::byte* end_of_arrival(const GpuDecoder::Arrival& arrival) { return arrival.pinned + arrival.run->packed_bytes; }

}  // namespace

GpuDecoder::GpuDecoder(GpuCodec& codec, size_t scratches, Listener listener)
    : codec_(codec), listener_(std::move(listener)) {
  // Before any byte is read for it, in vain if there is no memory for a list of tasks.
  if (!codec.runs_promptly() || !open_flight()) return;
  while (scratches_.size() < scratches) {
    GpuCodec::ScratchLease memory = codec.try_lease_scratch();
    if (!memory) break;
    scratches_.push_back({std::move(memory)});
  }
}

GpuDecoder::~GpuDecoder() {
  // Only if an exception is passing through.
  for (const Flight& flight : in_flight_) std::ignore = codec_.await(*flight.launch);
}

void GpuDecoder::decline(TileRun& run) {
  if (!run.outcome) return;
  run.outcome = left_for_cpu();
  run.is_left_for_cpu = true;
}

Status GpuDecoder::give_up() {
  has_given_up_ = true;
  if (listener_.gave_up) listener_.gave_up();
  return left_for_cpu();
}

Status GpuDecoder::send(std::span<const Arrival> arrivals, gpu::Stream stream) {
  while (!in_flight_.empty()) {
    const Result<bool> happened = codec_.session().has_happened(in_flight_.front().launch->done);
    if (happened && !*happened) break;
    retire_oldest();
  }
  if (!codec_.runs_promptly()) return give_up();
  while (!arrivals.empty()) {
    const auto fits = [&](const Arrival& arrival) {
      return std::cmp_less_equal(end_of_arrival(arrival) - arrivals.front().pinned, codec_.scratch_bytes());
    };
    assert(fits(arrivals.front()));
    const size_t count = std::ranges::find_if_not(arrivals, fits) - arrivals.begin();
    if (Status sent = send_together(arrivals.first(count), stream); !sent) return sent;
    arrivals = arrivals.subspan(count);
  }
  return {};
}

/// The scratch memory mirrors the pinned, so that one copy takes them all. The scratches are used in turn, and the GPU
/// itself holds a copy back until what was there has been decoded.
Status GpuDecoder::send_together(std::span<const Arrival> arrivals, gpu::Stream stream) {
  gpu::Session& session = codec_.session();
  Scratch& scratch = scratches_[sends_++ % scratches_.size()];
  std::byte* const first = arrivals.front().pinned;
  Status status;
  if (scratch.free_after > retired_)
    status = session.wait(stream, in_flight_[scratch.free_after - retired_ - 1].launch->done);
  if (status)
    status = session.copy(Direction::read, *scratch.memory, first, end_of_arrival(arrivals.back()) - first, stream);
  for (const auto& [run, pinned] : arrivals) {
    if (status) status = add_run(*run, *scratch.memory + (pinned - first), stream);
  }
  if (status) status = launch(stream);
  scratch.free_after = retired_ + in_flight_.size();
  return status;
}

Status GpuDecoder::decode(TileRun& run, const std::byte* packed) {
  Status added = add_run(run, packed, nullptr);
  return added ? launch(nullptr) : added;
}

Status GpuDecoder::add_run(TileRun& run, const std::byte* packed, gpu::Stream after) {
  for (codec::Tile tile = run.first; tile.offset < run.end; tile = run.index.after(tile)) {
    const uint64_t address = address_of(packed) + (tile.packed_offset - run.first.packed_offset);
    Status added = add_tile(run, tile, address, std::max(tile.offset, run.begin), std::min(tile.end(), run.end), after);
    if (!added) return added;
  }
  filling_->owners.back().is_last = true;
  return {};
}

Status GpuDecoder::add_tile(TileRun& run, const codec::Tile& tile, uint64_t address, uint64_t begin, uint64_t end,
                            gpu::Stream after) {
  if (Status opened = filling_ ? Status() : open_flight(); !opened) return opened;
  if (gpu::TileTask* task = filling_->tasks.add(tile.element, tile.offset, tile.size_bytes, run.segments, begin, end)) {
    task->packed_address = address;
    task->packed_bytes = static_cast<uint16_t>(tile.packed_bytes);
    task->crc = tile.crc;
    filling_->owners.emplace_back(&run, tile.offset);
    return {};
  }
  if (filling_->tasks.count() != 0) {
    Status launched = launch(after);
    return launched ? add_tile(run, tile, address, begin, end, after) : launched;
  }
  // It has more pieces than a list holds, so it is decoded once for each half of them.
  const uint64_t middle = begin + (end - begin) / 2;
  Status added = add_tile(run, tile, address, begin, middle, after);
  return added ? add_tile(run, tile, address, middle, end, after) : added;
}

Status GpuDecoder::open_flight() {
  if (in_flight_.size() == kMostFlights) retire_oldest();
  Result<GpuCodec::LaunchLease> launch = codec_.lease_launch();
  for (; !launch && !in_flight_.empty(); launch = codec_.lease_launch()) retire_oldest();
  if (!launch) {
    codec_.hold_off();
    return give_up();
  }
  const TileTasks tasks((*launch)->list());
  filling_.emplace(Flight{*std::move(launch), tasks}).owners.reserve(gpu::kMostTasks);
  return {};
}

Status GpuDecoder::launch(gpu::Stream after) {
  const Flight& flight = in_flight_.emplace_back(*std::exchange(filling_, std::nullopt));
  Status started = codec_.start_decoding(*flight.launch, flight.tasks.count(), after);
  if (!started) in_flight_.pop_back();
  return started;
}

void GpuDecoder::retire_oldest() {
  const Flight& oldest = in_flight_.front();
  const Status ended = codec_.await(*oldest.launch);
  for (const gpu::TileTask* task = oldest.launch->list().tiles; const auto& [run, offset, is_last] : oldest.owners) {
    if (run->outcome && !ended) run->outcome = ended.error();
    if (run->outcome && task->is_damaged != 0) run->outcome = damaged_tile(offset);
    if (run->outcome && is_last && listener_.decoded) listener_.decoded(*run);
    ++task;
  }
  in_flight_.pop_front();
  ++retired_;
}

void GpuDecoder::drain() {
  while (!in_flight_.empty()) retire_oldest();
}

}  // namespace headrace::io

#include "io/planner.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cassert>

#include "base/align.hpp"
#include "io/route.hpp"

namespace headrace::io {
namespace {

// A file is mapped this much at a time, which bounds the page tables.
constexpr uint64_t kWindowBytes = 256 * kMiB;

bool allows_mapped_writes(const os::FileFacts& facts) {
  return facts.write_locked && facts.readable && !facts.synchronous;
}

}  // namespace

Job* Planner::current_job() {
  while (!jobs_.empty() && (jobs_.front().failed() || planned_bytes_ >= jobs_.front().size_bytes)) {
    jobs_ = jobs_.subspan(1);
    planned_bytes_ = 0;
    decision_ = {};
    window_.reset();
  }
  return jobs_.empty() ? nullptr : &jobs_.front();
}

/// Writes that extend a file must go in order. Nobody can see a hole in a draft, so that is made long enough first.
void Planner::make_room_in_draft(Job& job) const {
  const uint64_t end = job.offset + job.size_bytes;
  const bool extends = job.direction == Direction::write && end > job.file_bytes;
  if (!extends || job.size_bytes < rules_.geometry.mapped_write_bytes) return;
  if (job.file->is_draft() && job.file->facts().write_locked && job.file->allocate(job.offset, job.size_bytes)) {
    job.file_bytes = end;
  }
}

Planner::Decision Planner::decide(const Job& job, uint64_t offset) {
  os::OpenFile& file = *job.file;
  Decision decision{.end = job.offset + job.size_bytes};
  const std::optional<Reason> settled = reason_for({.direction = job.direction,
                                                    .policy = rules_.policy,
                                                    .opened_direct = file.opened_direct(),
                                                    .small = job.size_bytes < rules_.geometry.small_read_bytes,
                                                    .user_file = job.callbacks() != nullptr,
                                                    .peer_refused = job.peer_refused});
  if (settled) {
    decision.reason = *settled;
  } else {
    if (job.tiles == nullptr) decision.end = std::min(decision.end, align_up(offset + 1, rules_.geometry.slot_bytes));
    decision.reason = reason_for(file.residency(offset, decision.end - offset));
  }
  if (bypasses_cache(decision.reason) && file.direct_descriptor() < 0) decision.reason = Reason::no_direct_io;
  if (bypasses_cache(decision.reason) && job.size_bytes >= SubmitCosts::kLeastTimedBytes) {
    decision.on_threads = rules_.submit_costs.needs_threads(file.facts().device, Clock::now());
  }

  const bool may_map = job.direction == Direction::write && !bypasses_cache(decision.reason) && rules_.mapped_writes &&
                       job.size_bytes >= rules_.geometry.mapped_write_bytes && allows_mapped_writes(file.facts());
  return may_map ? decide_buffered_write(job, offset, decision.reason) : decision;
}

Planner::Decision Planner::decide_buffered_write(const Job& job, uint64_t offset, Reason reason) {
  // A store through a mapping dirties its whole folio, and writing that back could undo a neighbour's direct write. So
  // only folios wholly inside the range qualify, and only inside the file, which a mapping cannot extend. The last
  // byte is left to pwrite, which tells inotify and clears set-user-ID bits.
  const uint64_t folio = os::largest_folio_bytes();
  const uint64_t end = job.offset + job.size_bytes;
  const uint64_t first = align_up(job.offset, folio);
  const uint64_t limit = align_down(std::min(end - 1, job.file_bytes), folio);
  if (offset >= limit || first >= limit) return {end, reason};
  if (offset < first) return {first, reason};

  // A store into a page that is not cached would first read it from the disk, unless it has never been written.
  const uint64_t span_end =
      std::min(limit, align_up(offset + 1, std::max<uint64_t>(folio, rules_.geometry.slot_bytes)));
  const bool is_new = rules_.maps_new_pages && job.file->is_draft();
  if (!is_new && job.file->residency(offset, span_end - offset) != os::Residency::cached) return {span_end, reason};
  return map_window(job, offset, limit) ? Decision{span_end, reason, true} : Decision{end, reason};
}

bool Planner::map_window(const Job& job, uint64_t offset, uint64_t limit) {
  if (window_ && offset < window_offset_ + window_->size()) return true;
  const uint64_t end = std::min(limit, align_up(offset + 1, std::max(kWindowBytes, os::largest_folio_bytes())));
  const int descriptor = job.file->buffered_descriptor();
  Result<os::Mapping> mapping = job.file->is_draft()
                                    ? os::Mapping::of_unwritten_file(descriptor, offset, end - offset)
                                    : os::Mapping::of_file(descriptor, offset, end - offset, PROT_READ | PROT_WRITE);
  if (!mapping) return false;
  window_ = std::make_shared<os::Mapping>(std::move(*mapping));
  window_offset_ = offset;
  return true;
}

bool Planner::add_chunk(Stage& stage, Job& job, SlotSpace& room) {
  const uint64_t offset = job.offset + planned_bytes_;
  if (planned_bytes_ == 0) make_room_in_draft(job);
  // Direct I/O is decided again for each stage, to gain from what the transfer's own first requests have shown.
  const bool may_have_learned = stage.chunks.empty() && bypasses_cache(decision_.reason) && !decision_.on_threads;
  if (offset >= decision_.end || may_have_learned) decision_ = decide(job, offset);

  // Where the kernel makes buffered writes take turns anyway, one large request beats many that contend.
  const os::FileFacts& facts = job.file->facts();
  const bool writes = job.direction == Direction::write;
  const bool locked = writes && facts.write_locked && !bypasses_cache(decision_.reason) && !decision_.mapped;
  const bool extends = writes && decision_.end > job.file_bytes;
  SlotSpace limits = room;
  if (locked || extends || job.callbacks() != nullptr) limits.buffered_chunk_bytes = room.slot_bytes;
  if (decision_.on_threads && !extends) limits.direct_chunk_bytes = rules_.geometry.slot_bytes / 4;

  std::byte* memory = job.memory + planned_bytes_;
  const std::optional<ChunkShape> shape = cut_chunk({.direction = job.direction,
                                                     .reason = decision_.reason,
                                                     .on_host = rules_.on_host && job.segments.empty(),
                                                     .offset = offset,
                                                     .address = address_of(memory),
                                                     .bytes = decision_.end - offset},
                                                    facts.direct, limits);
  if (!shape) return false;

  // Writes that extend the file go in order, so that a failure leaves no hole that looks like data.
  const bool takes_turns = locked || (writes && offset + shape->bytes > job.file_bytes);
  assert(shape->offset + shape->lead_bytes == offset && offset + shape->bytes <= decision_.end);
  assert(shape->slot_offset >= room.used_bytes && shape->slot_end() <= room.slot_bytes);
  Chunk& chunk = stage.chunks.emplace_back();
  chunk.shape = *shape;
  chunk.job = &job;
  chunk.stage = &stage;
  chunk.memory = memory;
  chunk.takes_turns = takes_turns;
  chunk.avoids_uring = decision_.on_threads;
  if (decision_.mapped) {
    if (stage.mappings.empty() || stage.mappings.back() != window_) stage.mappings.push_back(window_);
    chunk.mapped_at = window_->data() + (offset - window_offset_);
  }
  stage.needs_slot = stage.needs_slot || shape->staged;
  room.used_bytes = shape->slot_end();
  planned_bytes_ += shape->bytes;
  return true;
}

bool Planner::fill_with_whole_jobs(Stage& stage, const Sizing& sizing, SlotSpace room) {
  room.slot_bytes = rules_.geometry.slot_bytes;
  for (Job* job = current_job(); job != nullptr && stage.chunks.size() < sizing.stage_requests; job = current_job()) {
    if (room.used_bytes + job->size_bytes + rounding_bytes(*job->file) > room.slot_bytes) break;
    while (planned_bytes_ < job->size_bytes && add_chunk(stage, *job, room)) {
    }
    assert(planned_bytes_ == job->size_bytes);
  }
  return !stage.chunks.empty();
}

// Flattened, its small structs stay in registers. Copying them took a quarter of the CPU time of a batch of small
// reads.
[[gnu::flatten]] bool Planner::fill(Stage& stage, const Sizing& sizing) {
  assert(stage.chunks.empty());
  assert(sizing.stage_bytes <= rules_.geometry.slot_bytes);
  SlotSpace room{.slot_bytes = sizing.stage_bytes, .buffered_chunk_bytes = sizing.buffered_chunk_bytes};
  if (const Job* first = current_job(); first != nullptr && first->tiles != nullptr)
    return fill_with_whole_jobs(stage, sizing, room);
  while (stage.chunks.size() < sizing.stage_requests && room.used_bytes < room.slot_bytes) {
    Job* job = current_job();
    if (job == nullptr || !add_chunk(stage, *job, room)) break;
  }
  return !stage.chunks.empty();
}

}  // namespace headrace::io

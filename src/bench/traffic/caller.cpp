#include "bench/traffic/caller.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "bench/gpu/gpu.hpp"
#include "bench/libraries/libraries.hpp"
#include "bench/traffic/numa.hpp"
#include "bench/work/failure.hpp"
#include "bench/work/huge_pages.hpp"

namespace headrace::bench {
namespace {

constexpr std::byte kPlainFill{0xab};
constexpr uint32_t kFirstNoiseSeed = 1 << 20;  // Beyond those of verified files.
constexpr uint64_t kFillBytes = 4 * kMiB;

Device device_of(const Traffic& traffic, const Job& job) {
  const bool needs_cuda = traffic.transfer != Transfer::cpu_only || job.memory == MemoryKind::pinned;
  return traffic.has_gpu && needs_cuda ? Device::cuda(job.gpu) : Device::cpu();
}

// Where the host stands in for a GPU, it is the heap, as for gdsio and fio: huge pages can double a disk's speed.
MemoryKind memory_of(const Traffic& traffic, const Job& job) {
  return is_on_gpu(job.memory) && !reaches_gpu(traffic, job) ? MemoryKind::heap : job.memory;
}

unsigned setting_of(const Traffic& traffic) {
  switch (traffic.transfer) {
    case Transfer::cpu_only: return in_place;
    case Transfer::cpu_gpu:
    case Transfer::cpu_cached_gpu: return copied;
    case Transfer::cpu_async_gpu: return copied_behind;
    default: return traffic.skip_registering ? 0 : 1;
  }
}

uint64_t slot_bytes_of(const Traffic& traffic, const Job& job) {
  return align_up(std::min(traffic.request.max, job.size_bytes), kPageBytes);
}

Call call_of(const Traffic& traffic) {
  if (traffic.on_stream() && traffic.has_gpu) return Call::stream;
  return traffic.in_batches() ? Call::batch : Call::blocking;
}

}  // namespace

uint64_t Caller::host_bytes(const Traffic& traffic, const Job& job) {
  const MemoryKind kind = memory_of(traffic, job);
  const uint64_t bytes = depth_of(traffic, job) * slot_bytes_of(traffic, job);
  const uint64_t bounce_bytes =
      traffic.uses_library() ? 0 : bytes * bounce_slots(static_cast<PlainSetting>(setting_of(traffic)));
  if (is_on_gpu(kind)) return bounce_bytes;
  const bool is_on_huge_pages = kind == MemoryKind::mapped || (kind == MemoryKind::pinned && !traffic.has_gpu);
  return bounce_bytes + (is_on_huge_pages ? HugePages::room_for(bytes) : bytes);
}

Caller::Caller(const Traffic& traffic, const Job& job, Share share, std::vector<Contents> contents, unsigned number)
    : traffic_(traffic),
      share_(std::move(share)),
      contents_(std::move(contents)),
      number_(number),
      depth_(depth_of(traffic, job)),
      slot_bytes_(slot_bytes_of(traffic, job)),
      buffer_bytes_(depth_ * slot_bytes_),
      device_(device_of(traffic, job)) {
  move_thread_to(job.node);
  arena_ = make_arena(device_, buffer_bytes_, memory_of(traffic, job));
  for (uint64_t offset = 0; offset < buffer_bytes_; offset += kFillBytes) {
    fill({.buffer_offset = offset, .bytes = std::min(kFillBytes, buffer_bytes_ - offset)});
  }
}

Workload Caller::workload() const {
  uint64_t every_number = traffic_.request.min | traffic_.request.step;
  if (traffic_.random) every_number |= traffic_.unaligned ? 1 : traffic_.alignment_bytes;
  for (const Strip& strip : share_.strips) every_number |= strip.begin | strip.bytes;
  return {.call = call_of(traffic_),
          .cache = traffic_.cache(),
          .piece_bytes = slot_bytes_,
          .total_bytes = buffer_bytes_,
          .group_pieces = depth_,
          .streams = traffic_.on_stream() ? depth_ : 1,
          .register_every = traffic_.register_every,
          .writes = traffic_.writes && !reading_back_,
          .unaligned = every_number % kPageBytes != 0,
          .device = device_};
}

void Caller::open(Library& library, bool read_back) {
  reading_back_ = read_back;
  requests_allowed_ = read_back ? tally_.requests() : UINT64_MAX;
  tally_ = {};
  channel_.reset();
  channel_ = library.open(share_.paths, workload(), setting_of(traffic_), *arena_);
}

void Caller::run(Clock::time_point begin, const std::atomic<bool>& stop) {
  using std::chrono::nanoseconds;
  using Seconds = std::chrono::duration<double>;
  const bool timed = traffic_.seconds > 0;
  // Further passes of a sequential write went over the same bytes, and those of a random one did not.
  Walk walk(traffic_, share_.strips, timed && (!reading_back_ || traffic_.random));
  while (!stop.load(std::memory_order_relaxed) && next_group(walk)) {
    uint64_t bytes = 0;
    for (const Piece& piece : group_) {
      stage(piece);
      bytes += piece.bytes;
    }
    const auto before = Clock::now();
    move_group();
    const auto after = Clock::now();
    const auto submitted = std::max(before, channel_->submitted_at());
    tally_.add(group_.size(), bytes, nanoseconds(after - before).count(), nanoseconds(submitted - before).count());
    bytes_moved_.store(bytes_moved() + bytes, std::memory_order_relaxed);
    if (traffic_.verify) std::ranges::for_each(group_, [&](const Piece& piece) { check(piece); });
    if (timed && !reading_back_ && Seconds(after - begin).count() >= traffic_.seconds) break;
  }
  channel_->settle();
  tally_.end_at(Seconds(Clock::now() - begin).count());
}

bool Caller::next_group(Walk& walk) {
  group_.clear();
  while (group_.size() < depth_ && tally_.requests() + group_.size() < requests_allowed_) {
    std::optional<Piece> piece = walk.next();
    if (!piece) break;
    piece->write = piece->write && !reading_back_ && group_.size() >= depth_ * traffic_.read_percent / 100;
    piece->buffer_offset = group_.size() * slot_bytes_;
    group_.push_back(*piece);
  }
  return !group_.empty();
}

void Caller::move_group() {
  try {
    channel_->move(0, group_);
  } catch (const std::exception& failure) {
    const std::string& path = share_.paths[group_.front().file];
    if (share_.paths.size() > 1 || std::string_view(failure.what()).find(path) != std::string_view::npos) throw;
    fail(fmt::format("{}: {}", path, failure.what()));
  }
}

void Caller::fill(const Piece& piece) {
  if (traffic_.fill_random || traffic_.refill) {
    arena_->store(piece.buffer_offset, verifier_.expected({{kFirstNoiseSeed + number_}, 0}, noise_bytes_, piece.bytes));
    noise_bytes_ += piece.bytes;
  } else {
    scratch_.assign(piece.bytes, kPlainFill);
    arena_->store(piece.buffer_offset, scratch_);
  }
}

void Caller::stage(const Piece& piece) {
  if (!traffic_.verify) {
    if (piece.write && traffic_.refill) fill(piece);
  } else if (piece.write) {
    arena_->store(piece.buffer_offset, verifier_.expected(contents_[piece.file], piece.file_offset, piece.bytes));
  } else {
    scratch_.assign(piece.bytes, std::byte{kPoisonByte});
    arena_->store(piece.buffer_offset, scratch_);
  }
}

void Caller::check(const Piece& piece) {
  if (piece.write) return;
  channel_->settle();
  scratch_.resize(piece.bytes);
  arena_->load(piece.buffer_offset, scratch_);
  const std::string damage = verifier_.find_damage(contents_[piece.file], piece.file_offset, scratch_);
  if (!damage.empty()) fail(fmt::format("verification failed in {} {}", share_.paths[piece.file], damage));
}

}  // namespace headrace::bench

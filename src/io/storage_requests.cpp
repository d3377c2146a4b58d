#include "io/storage_requests.hpp"

#include <deque>

#include "base/align.hpp"
#include "base/mutex.hpp"
#include "io/unpacker.hpp"
#include "os/thread.hpp"

namespace headrace::io {
namespace {

// A request for less than this spends most of its time waiting for the first byte.
constexpr uint64_t kLeastCutBytes = 2 * kMiB;
// The CPU decodes a row of a packed file straight into host memory if it is alone. From this length on, that saves more
// than it costs to decode the tiles at its ends twice.
constexpr uint64_t kDecodedAloneBytes = 128 * kKiB;

uint64_t most_gap_bytes_of(Direction direction, const Storage::Traits& traits) {
  return direction == Direction::read ? traits.join_below_bytes : 0;
}

/// A call's requests to one Storage.
struct RequestSet {
  std::vector<RunRequest*> requests;  // In rising order of offset.
  const RunRequest* first_failed = nullptr;
  bool verified = false;
  bool repeated = false;
};

class StorageRun {
 public:
  StorageRun(const StorageCall& call, std::span<StorageWork> work) : call_(call), sets_(work.size()) {
    for (const StorageWork& one : work) {
      threads_ = std::max(threads_, threads_for(*one.file));
      for (const Segment& segment : one.segments) total_bytes_ += segment.size_bytes();
    }
    for (size_t index = 0; index < work.size(); ++index) plan(work[index], sets_[index]);
  }

  void run() {
    std::vector<RequestSet*> sets;
    sets.reserve(sets_.size());
    for (RequestSet& set : sets_) sets.push_back(&set);
    perform(sets);

    // Damage on the way is unlikely to happen twice, and damage in the store will not go away.
    std::erase_if(sets, [](const RequestSet* set) {
      return set->first_failed == nullptr || !is_checksum_mismatch(set->first_failed->outcome().error());
    });
    for (RequestSet* set : sets) *set = {.requests = std::move(set->requests), .repeated = true};
    perform(sets);

    for (const RequestSet& set : sets_) report(set);
  }

 private:
  bool reads() const { return call_.direction == Direction::read; }

  unsigned threads_for(const os::OpenFile& file) const {
    if (call_.on_stream || call_.reads_packed_bytes) return 1;
    const PackedFile* packed = PackedFile::of(file);
    return packed != nullptr ? call_.unpacker->threads_for(*packed) : file.storage()->traits().parallel_requests;
  }

  void plan(StorageWork& work, RequestSet& set) {
    const Storage::Traits& traits = work.file->storage()->traits();
    // A short read is cut finer, so that it still gets every thread.
    const uint64_t share_bytes = std::max(align_up(total_bytes_ / threads_, kMiB), kLeastCutBytes);
    const bool may_cut_finer = reads() && threads_ > 1 && traits.request_bytes != UINT64_MAX;
    const uint64_t step_bytes = may_cut_finer ? std::min(share_bytes, traits.request_bytes) : traits.request_bytes;
    const PackedFile* packed = PackedFile::of(*work.file);
    const auto size_of_request = [&](uint64_t offset, uint64_t end) {
      if (packed != nullptr) return call_.unpacker->end_of_request(*packed, offset, end) - offset;
      return std::min(end - offset, reads() ? step_bytes : step_bytes - offset % step_bytes);
    };

    std::ranges::stable_sort(work.segments, {}, &Segment::offset);
    uint64_t call_bytes = 0;
    for (std::span<const Segment> rest = work.segments; !rest.empty();) {
      const std::span run = join_segments(rest, most_gap_bytes_of(call_.direction, traits), true);
      rest = rest.subspan(run.size());
      const uint64_t begin = run.front().offset;
      const uint64_t end = std::min(run.back().end(), traits.size_bytes);
      for (uint64_t offset = begin; offset < end;) {
        const uint64_t size_bytes = size_of_request(offset, end);
        if (bytes_within(run, offset, offset + size_bytes) != 0) {
          const StorageRequest::Shape shape{offset, size_bytes, end - begin, 0, false, call_.reads_packed_bytes};
          set.requests.push_back(&requests_.emplace_back(call_, *work.file, run, shape));
          call_bytes += size_bytes;
        }
        offset += size_bytes;
      }
    }
    // Of those that begin at one place, the longest is the likeliest to be part of a whole.
    std::ranges::stable_sort(set.requests, {}, [](const RunRequest* request) {
      return std::pair(request->shape().offset, ~request->shape().size_bytes);
    });
    if (!reads()) refuse_overlap(set);
    for (RunRequest* request : set.requests) request->set_call_bytes(call_bytes);
  }

  /// Before any request, since one may be enough to publish an object.
  static void refuse_overlap(RequestSet& set) {
    const auto first = std::ranges::adjacent_find(set.requests, [](const RunRequest* left, const RunRequest* right) {
      return left->end() > right->shape().offset;
    });
    if (first == set.requests.end()) return;
    (*first)->fail({Errc::invalid_argument, "the ranges that are written to it overlap"});
    set.first_failed = *first;
  }

  void perform(std::span<RequestSet* const> sets) {
    std::vector<std::pair<RequestSet*, RunRequest*>> tasks;
    std::vector<RunRequest*> together;
    for (RequestSet* set : sets) {
      for (RunRequest* request : set->requests) {
        const bool joins = PackedFile::of(request->file()) != nullptr && call_.unpacker->suits_one_transfer(*request);
        if (joins) together.push_back(request);
        if (!joins) tasks.emplace_back(set, request);
      }
    }
    if (!together.empty()) call_.unpacker->perform_together(together);
    os::parallel_for(tasks.size(), threads_, [&](size_t index) { perform(*tasks[index].first, *tasks[index].second); });
    for (RequestSet* set : sets) {
      const auto failed = std::ranges::find_if(set->requests, [](const RunRequest* one) { return !one->outcome(); });
      if (set->first_failed == nullptr && failed != set->requests.end()) set->first_failed = *failed;
      if (reads() && !call_.reads_packed_bytes) verify(*set);
    }
  }

  void perform(RequestSet& set, RunRequest& request) {
    MutexLock lock(mutex_);
    if (set.first_failed != nullptr && is_in_vain(request, *set.first_failed)) {
      return request.fail(set.first_failed->outcome().error());
    }
    lock.unlock();
    request.perform();
    lock.lock();
    if (!request.outcome() && set.first_failed == nullptr) set.first_failed = &request;
  }

  /// An upload that lacks a part is of no use, nor is more of a range that has failed.
  bool is_in_vain(const RunRequest& request, const RunRequest& failed) const {
    const auto has_failed = [&](const Segment& segment) { return segment.range == failed.segments().back().range; };
    return !reads() || std::ranges::all_of(request.segments(), has_failed);
  }

  static void verify(RequestSet& set) {
    if (set.first_failed != nullptr || set.requests.empty()) return;
    const std::vector<StorageRequest*> requests(set.requests.begin(), set.requests.end());
    const Result<bool> verified = set.requests.front()->file().storage()->verify(requests);
    set.verified = verified && *verified;
    if (verified) return;
    for (RunRequest* request : set.requests) request->fail(verified.error());
    set.first_failed = set.requests.front();
  }

  /// Shares each request's outcome among the ranges that have bytes in it.
  void report(const RequestSet& set) const {
    const auto is_confirmed = [](const RunRequest* one) { return one->outcome() && one->outcome()->verified(); };
    const bool verified = reads() ? set.verified : std::ranges::all_of(set.requests, is_confirmed);
    const std::optional<std::string_view> mixed = Unpacker::detail_of_mixed(set.requests);
    for (const RunRequest* request : set.requests) {
      const Result<Receipt>& done = request->outcome();
      if (done && call_.checksums != nullptr) request->checksums().add_to(*call_.checksums);
      uint64_t retries = done ? done->retries() + (set.repeated && request == set.requests.front() ? 1 : 0) : 0;
      const Queue queue = done && !done->legs().empty() ? done->legs().front().queue : Queue::threads;
      slice_run(request->segments(), request->shape().offset, request->end(), [&](const Segment& part) {
        Result<Receipt>& outcome = call_.outcomes[part.range];
        if (!done) {
          const Job job{call_.direction, &request->file(), part.offset, nullptr, part.size_bytes(), &outcome};
          return job.fail(done.error());
        }
        if (!outcome) return;
        outcome->add(Leg{done->route(), done->reason(), queue, part.size_bytes()},
                     mixed.value_or(done->detail(done->reason())));
        outcome->add_retries(std::exchange(retries, 0));
        outcome->set_verified(verified);
      });
    }
  }

  const StorageCall& call_;
  std::deque<RunRequest> requests_;
  std::vector<RequestSet> sets_;
  unsigned threads_ = 1;
  uint64_t total_bytes_ = 0;
  Mutex mutex_;  // Guards each set's `first_failed` while requests are being performed.
};

}  // namespace

JoinRules join_rules_for(Direction direction, const os::OpenFile& file, bool on_host) {
  if (direction == Direction::write) return {};
  const Storage::Traits& traits = file.storage()->traits();
  // A long row is alone so that RDMA can reach it.
  JoinRules rules{.most_gap_bytes = most_gap_bytes_of(direction, traits), .alone_bytes = traits.join_below_bytes};
  // Packed bytes go through scratch memory anyway.
  if (const PackedFile* packed = PackedFile::of(file)) {
    rules.alone_bytes = on_host && packed->stored().storage() == nullptr ? kDecodedAloneBytes : UINT64_MAX;
  }
  return rules;
}

void run_storage_requests(const StorageCall& call, std::span<StorageWork> work) { StorageRun(call, work).run(); }

}  // namespace headrace::io

#include "io/round.hpp"

#include "io/job_window.hpp"
#include "io/peer_transfer.hpp"
#include "io/unpacker.hpp"
#include "os/thread.hpp"

namespace headrace::io {
namespace {

// A request costs about as much as moving this many more bytes does.
constexpr uint64_t kMostGapBytes = 32 * kKiB;
// Workers read rows of this length into host memory faster than one thread can copy them out of a slot.
constexpr uint64_t kHostAloneBytes = 16 * kKiB;
// Peer-to-peer DMA needs contiguous memory, and is worth a request for a row of this length.
constexpr uint64_t kPeerAloneBytes = 64 * kKiB;

uint64_t most_gap_bytes(Direction direction) { return direction == Direction::read ? kMostGapBytes : 0; }

}  // namespace

void Round::admit_all() {
  are_all_plain_ = batch_.table_.layouts.empty() && batch_.groups_.size() == 1;
  are_all_plain_ ? plain_jobs_.reserve(ranges_.size()) : of_files_.reserve(ranges_.size());
  for (const uint32_t range : ranges_) {
    if (!batch_.outcomes_[range]) continue;
    Job& whole = plain_jobs_.emplace_back();
    batch_.describe_range(range, file_of(range), whole);
    if (!admit(whole)) plain_jobs_.pop_back();
  }
}

void Round::run() {
  admit_all();
  const size_t groups = of_files_.empty() && plain_jobs_.empty() ? 0 : batch_.groups_.size();
  if (SharedOutcomes none; groups == 1 && of_storage_.empty()) return run_files(0, none);

  std::vector<SharedOutcomes> shared(groups);
  const size_t tasks = groups + (of_storage_.empty() ? 0 : 1);
  os::parallel_for(tasks, may_run_side_by_side() ? static_cast<unsigned>(tasks) : 1,
                   [&](size_t task) { task < groups ? run_files(task, shared[task]) : run_storage(); });
  for (const SharedOutcomes& outcomes : shared) {
    for (const auto& [range, part] : outcomes) {
      Result<Receipt>& whole = batch_.outcomes_[range];
      if (whole && part) whole->add(*part);
      if (whole && !part) whole = part.error();
    }
  }
}

bool Round::admit(Job& whole) {
  if (const Status sound = check_request(whole); !sound) whole.fail(sound.error());
  if (whole.failed()) return false;
  const Storage* storage = whole.file->storage();
  // So that none of it moves if any of it is past the end. A plain range of a file is one job, measured with the
  // others.
  if (storage != nullptr || !batch_.table_.ranges[whole.range].is_plain()) measure_files({&whole, 1});
  if (whole.failed()) return false;
  // Of an empty object, no byte can be wrong.
  if (storage != nullptr && storage->traits().size_bytes == 0) (*whole.outcome)->set_verified(true);
  needs_one_thread_ = needs_one_thread_ || whole.file->sequential() || whole.file->user_file() != nullptr;
  if (storage == nullptr && are_all_plain_) return whole.size_bytes != 0;
  (storage != nullptr ? of_storage_ : of_files_).push_back(whole.range);
  return false;
}

bool Round::may_run_side_by_side() const {
  size_t gpus = 0;
  for (size_t group = 0; group < batch_.groups_.size(); ++group) gpus += batch_.groups_[group].context ? 1 : 0;
  return (gpus > 1 || !of_storage_.empty()) && !needs_one_thread_ && !batch_.on_stream_;
}

JoinRules Round::rules_for(size_t group, const os::OpenFile& file) const {
  const TransferOptions& options = batch_.transfer_options_;
  JoinRules rules{.most_gap_bytes = most_gap_bytes(batch_.direction_),
                  .in_file_order = batch_.direction_ == Direction::write || options.checksum};
  if (!batch_.groups_[group].context) {
    rules.alone_bytes = kHostAloneBytes;
  } else if (options.peer == PeerPolicy::require) {
    rules.alone_bytes = 0;
  } else if (batch_.runtime_.peer().may_apply(options.peer) && is_direct_by_request(file, options)) {
    rules.alone_bytes = kPeerAloneBytes;
  }
  return rules;
}

void Round::run_files(size_t group, SharedOutcomes& shared) {
  DeviceGroups& groups = batch_.groups_;
  if (are_all_plain_) {
    measure_files(plain_jobs_);
    return run_jobs(group, plain_jobs_, batch_.transfer_options_, groups[group].call);
  }
  const auto prepare = [&](Job& job, uint32_t range) {
    job.direction = batch_.direction_;
    job.file = file_of(range);
    job.at_end = batch_.options_.at_end;
    job.checksums = batch_.checksums_.get();
    job.outcome = groups.is_only_in(range, group) ? &batch_.outcomes_[range]
                                                  : &shared.try_emplace(range, Receipt()).first->second;
  };
  const auto run = [&](std::span<Job> jobs) { run_jobs(group, jobs, batch_.transfer_options_, groups[group].call); };
  JobWindow window(most_gap_bytes(batch_.direction_), std::cref(prepare), std::cref(run));
  window.reserve(of_files_.size() + batch_.table_.ids.size());
  const auto take = [&](const Segment& segment) {
    if (groups.group_of(segment.range, segment.member) == group) window.add(segment);
  };
  for (const uint32_t range : of_files_) {
    if (!groups.is_in(range, group)) continue;
    const bool is_plain = batch_.table_.ranges[range].is_plain();
    walk_range(batch_.table_, range, is_plain ? JoinRules() : rules_for(group, *file_of(range)), std::cref(take));
  }
  window.flush();
}

void Round::run_storage() {
  std::vector<StorageWork> work;
  std::map<const os::OpenFile*, size_t> place_of_file;
  for (const uint32_t range : of_storage_) {
    os::OpenFile* file = file_of(range);
    const auto [place, is_new] = place_of_file.try_emplace(file, work.size());
    std::vector<Segment>& segments = (is_new ? work.emplace_back(StorageWork{file}) : work[place->second]).segments;
    const bool on_host = !batch_.groups_[batch_.groups_.group_of(range)].context;
    JoinRules rules = join_rules_for(batch_.direction_, *file, on_host);
    rules.in_file_order = batch_.options_.checksum;
    walk_range(batch_.table_, range, rules, [&](const Segment& segment) { segments.push_back(segment); });
  }
  const auto group_of = [&](const Segment& segment) { return batch_.groups_.group_of(segment.range, segment.member); };
  const auto run_job = [&](size_t group, Job& job, const TransferOptions& options) {
    stats::Call uncounted({}, job.direction);
    run_jobs(group, {&job, 1}, options, uncounted);
  };
  const auto crc_on_gpu = [&](size_t group, const CrcPolynomial& polynomial, ConstBuffer memory) {
    return batch_.groups_.crc_on_gpu(group, polynomial, memory);
  };
  Unpacker unpacker(batch_.runtime_, batch_.groups_, batch_.transfer_options_, batch_.on_stream_);
  run_storage_requests({batch_.direction_, batch_.transfer_options_, batch_.outcomes_, group_of, run_job, crc_on_gpu,
                        batch_.on_stream_, batch_.checksums_.get(), &unpacker},
                       work);
}

void Round::run_jobs(size_t group, std::span<Job> jobs, const TransferOptions& options, stats::Call& call) const {
  if (stream_path_ == nullptr || !batch_.groups_[group].context) return batch_.groups_.run(group, jobs, options, call);
  const TransferPath& path = *stream_path_;
  run_transfer(jobs, {path.device, path.node, path.ring, path.mover, call}, options);
}

}  // namespace headrace::io

#include "io/batch.hpp"

#include <algorithm>
#include <filesystem>

#include "base/align.hpp"
#include "base/text.hpp"
#include "base/url.hpp"
#include "io/round.hpp"
#include "os/thread.hpp"

namespace headrace::io {
namespace {

bool has_relative_path(const Source& source) {
  const Name* name = RangeTable::name_of(source);
  return name != nullptr && name->is_local && !name->text.starts_with('/');
}

uint64_t stall_key_of(const Source& source) {
  if (const os::OpenFile* file = RangeTable::file_of(source)) return file->facts().stall_key;
  const Name* name = RangeTable::name_of(source);
  if (name == nullptr || !name->backend) return 0;
  return name->is_local ? std::hash<std::string>()(name->text) : address_of(name->backend->get());
}

}  // namespace

Batch::Batch(Runtime& runtime, Direction direction, const RangeList& list, const Options& options, const Flags& flags)
    : runtime_(runtime),
      direction_(direction),
      table_(RangeTable::of(list)),
      on_stream_(flags.on_stream),
      transfer_options_(options, runtime.settings()),
      options_(options),
      groups_(runtime, table_, direction, options.live_stats),
      checksums_(options.checksum ? std::make_unique<RangeChecksums>(table_.ranges.size()) : nullptr),
      rounds_(rounds_of(table_)) {
  std::ranges::reverse(rounds_);
  // An engine that goes cancels its background operations, but waits for those on streams.
  if (!on_stream_) transfer_options_.stop.engine_closing = &runtime_.closing();
  place_ranges(flags.exclusive && direction == Direction::read ? list.check_no_overlap() : Status());
  for (size_t group = 0; group < groups_.size() && options.after_default_stream && !flags.on_stream; ++group) {
    if (const Status set = groups_[group].context ? DeviceGroups::set_fence(groups_[group]) : Status(); !set) {
      fail_group(group, set.error());
    }
  }
  if (std::error_code ignored; flags.runs_later && std::ranges::any_of(table_.sources, has_relative_path)) {
    working_folder_ = std::filesystem::current_path(ignored);
  }
  if (flags.exclusive && direction == Direction::write && !flags.on_stream) {
    turn_.emplace(runtime.write_order(), claims_of(table_));
  }
}

void Batch::place_ranges(const Status& apart) {
  outcomes_.reserve(table_.ranges.size());  // Jobs point into it.
  for (uint32_t index = 0; const ListedRange& range : table_.ranges) {
    const Result<Device> device = groups_.place(range);
    outcomes_.emplace_back(std::in_place, device ? *device : Device::cpu());
    if (!apart) outcomes_.back() = apart.error();
    if (!device) {  // A request that makes no sense says more than the memory that it does not find.
      os::OpenFile* file = RangeTable::file_of(table_.sources[range.source]);
      const Status sound = file != nullptr ? check_request(job_for_range(index, file)) : Status();
      fail_range(index, sound ? device.error() : sound.error());
    }
    if (checksums_ && !checksums_->available()) fail_range(index, checksums_->available().error());
    ++index;
  }
}

void Batch::describe_range(uint32_t index, os::OpenFile* file, Job& job) {
  const ListedRange& range = table_.ranges[index];
  job.direction = direction_;
  job.file = file;
  job.offset = range.offset;
  job.memory = range.memory;
  job.size_bytes = range.span_bytes;
  job.outcome = &outcomes_[index];
  job.at_end = options_.at_end;
  job.checksums = checksums_.get();
  job.range = index;
}

Job Batch::job_for_range(uint32_t index, os::OpenFile* file) {
  Job job;
  describe_range(index, file, job);
  return job;
}

void Batch::fail_range(uint32_t index, const Error& cause) noexcept {
  const Source& source = table_.sources[table_.ranges[index].source];
  const Name* name = RangeTable::name_of(source);
  if (name == nullptr) return job_for_range(index, RangeTable::file_of(source)).fail(cause);
  if (!outcomes_[index]) return;
  const char* verb = direction_ == Direction::read ? "cannot read " : "cannot write ";
  try {
    outcomes_[index] = within(verb + Url(name->text).printable(), cause);
  } catch (const std::bad_alloc&) {
    outcomes_[index] = out_of_memory();
  }
}

void Batch::fail_group(size_t group, const Error& cause) {
  for (uint32_t index = 0; index < outcomes_.size(); ++index) {
    if (groups_.is_in(index, group)) fail_range(index, cause);
  }
}

Node& Batch::node() const { return groups_.size() == 0 ? runtime_.host().node : groups_[0].device_state.node; }

uint64_t Batch::stall_key() const {
  uint64_t key = 0;
  for (uint64_t last = 0; const Source& source : table_.sources) {
    const uint64_t next = stall_key_of(source);
    if (std::exchange(last, next) != next) key = key * 31 + next;
  }
  return key;
}

/// Waiting here, and not on a stream of ours, means that the wait holds no slot and can end at a deadline.
void Batch::await_earlier_work() {
  Status awaited = turn_ ? turn_->wait(transfer_options_.stop) : Status();
  if (awaited) awaited = await_events(runtime_.driver(), options_.after_events, transfer_options_.stop);
  for (size_t group = 0; group < groups_.size(); ++group) {
    const Status passed = awaited ? DeviceGroups::wait_for_fence(groups_[group], transfer_options_.stop) : awaited;
    if (!passed) fail_group(group, passed.error());
  }
}

void Batch::run(const TransferPath* stream_path) {
  const os::Uncancellable uncancellable;
  await_earlier_work();
  for (; !rounds_.empty(); rounds_.pop_back()) {
    NamedSources sources({table_, direction_, transfer_options_.stop, working_folder_, outcomes_}, rounds_.back());
    Round(*this, rounds_.back(), sources, stream_path).run();
    sources.finish();
    if (checksums_) {
      for (const uint32_t index : rounds_.back()) checksums_->finish(index, outcomes_[index]);
    }
    count(rounds_.back(), &sources);
  }
  release();
}

void Batch::fail(const Error& cause) noexcept {
  for (; !rounds_.empty(); rounds_.pop_back()) {
    for (const uint32_t index : rounds_.back()) fail_range(index, cause);
    count(rounds_.back(), nullptr);
  }
  release();
}

void Batch::count(std::span<const uint32_t> ranges, const NamedSources* sources) {
  for (size_t group = 0; group < groups_.size(); ++group) {
    DeviceGroup& own = groups_[group];
    DeviceState::CallEnd end(own.device_state, own.call);
    for (const uint32_t index : ranges) {
      if (groups_.group_of(index) != group) continue;
      const uint32_t source = table_.ranges[index].source;
      end.add(sources != nullptr ? sources->file_of(source) : RangeTable::file_of(table_.sources[source]),
              outcomes_[index]);
    }
  }
  for (size_t group = 0; group < groups_.size() && rounds_.size() > 1; ++group) {
    groups_[group].call = groups_[group].device_state.begin_call(direction_, transfer_options_.live_stats);
  }
}

void Batch::release() {
  groups_.clear();
  turn_.reset();
}

}  // namespace headrace::io

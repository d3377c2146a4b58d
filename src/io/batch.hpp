#pragma once

#include <span>
#include <vector>

#include "io/device_groups.hpp"
#include "io/named_sources.hpp"

namespace headrace::io {

/// One call, whatever its files, objects and devices. It is made on the calling thread, whose CUDA state it needs, and
/// is then run or failed, once, on any thread. It borrows the list and the options until then.
class Batch {
 public:
  /// How the call was made. Calls that take a RangeList are exclusive, and those that take a span are not.
  struct Flags {
    /// A read whose targets overlap fails, and a write comes after the earlier ones to the same bytes.
    bool exclusive = false;
    bool runs_later = false;  ///< In the background or on a stream, so its paths must survive a chdir.
    bool on_stream = false;   ///< Its CUDA stream orders it, so it needs no fence and no turn.
  };

  Batch(Runtime& runtime, Direction direction, const RangeList& list, const Options& options, const Flags& flags);
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;

  TransferOptions& transfer_options() { return transfer_options_; }
  const DeviceGroups& groups() const { return groups_; }
  /// Where to run it in the background.
  Node& node() const;
  /// Identifies the file or store that may stall it. A batch of several gets a combined key, so that one stalled file
  /// does not use up the threads and slots of the others.
  uint64_t stall_key() const;
  /// Null unless it is a write that takes its turn.
  const WriteOrder::Turn* turn() const { return turn_ ? &*turn_ : nullptr; }

  // After either of these the batch holds nothing of the runtime's.

  /// A batch on a stream makes no CUDA call, so it reaches its GPU memory, if any, through `stream_path`.
  void run(const TransferPath* stream_path = nullptr);
  void fail(const Error& cause) noexcept;

  /// One for each range.
  std::vector<Result<Receipt>>& outcomes() { return outcomes_; }

 private:
  friend class Round;

  /// Finds each range's memory, and begins its outcome. All fail unless they are `apart`.
  void place_ranges(const Status& apart);
  /// Makes a new job span all of a range. Unless the range is plain, that serves only for checks and errors.
  void describe_range(uint32_t index, os::OpenFile* file, Job& job);
  Job job_for_range(uint32_t index, os::OpenFile* file);
  void fail_range(uint32_t index, const Error& cause) noexcept;
  void fail_group(size_t group, const Error& cause);
  void await_earlier_work();
  /// Counts ranges that have their outcomes. `sources` is null if no name was opened.
  void count(std::span<const uint32_t> ranges, const NamedSources* sources);
  void release();

  Runtime& runtime_;
  const Direction direction_;
  const RangeTable& table_;
  const bool on_stream_;
  TransferOptions transfer_options_;
  const Options& options_;
  std::string working_folder_;
  DeviceGroups groups_;
  std::vector<Result<Receipt>> outcomes_;
  std::unique_ptr<RangeChecksums> checksums_;  // Null unless the call asks for them.
  std::optional<WriteOrder::Turn> turn_;
  std::vector<std::vector<uint32_t>> rounds_;  // Those that have not been counted, the next one last.
};

}  // namespace headrace::io

#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <vector>

#include "base/align.hpp"
#include "bench/traffic/tally.hpp"
#include "bench/traffic/verifier.hpp"
#include "bench/traffic/walk.hpp"

namespace headrace::bench {

/// One thread of a job, with a buffer and descriptors of its own. That thread makes it, uses it and destroys it.
class alignas(kCacheLineBytes) Caller {
 public:
  using Clock = std::chrono::steady_clock;

  /// Moves the thread to the job's NUMA node, and fills the buffer. `number` tells it from the plan's other threads.
  /// `contents` are those of the share's files.
  Caller(const Traffic& traffic, const Job& job, Share share, std::vector<Contents> contents, unsigned number);

  /// The host memory that it takes: its buffer, unless that is on a GPU, and those that it copies through.
  static uint64_t host_bytes(const Traffic& traffic, const Job& job);

  /// Gets ready for a phase. To read back is to repeat the last phase's writes as reads.
  void open(Library& library, bool read_back);
  void close() { channel_.reset(); }
  /// Until the work or the time is up, or `stop` is set.
  void run(Clock::time_point begin, const std::atomic<bool>& stop);

  /// Any thread may call these: the first two at any time, and the others between phases.
  uint64_t bytes_moved() const { return bytes_moved_.load(std::memory_order_relaxed); }
  void lend_context() const { arena_->attach_thread(); }
  const Tally& tally() const { return tally_; }
  std::string route() const { return channel_->method(); }

 private:
  Workload workload() const;
  bool next_group(Walk& walk);
  void fill(const Piece& piece);
  void stage(const Piece& piece);
  void check(const Piece& piece);
  void move_group();

  Traffic traffic_;
  Share share_;
  std::vector<Contents> contents_;
  unsigned number_;
  unsigned depth_;
  uint64_t slot_bytes_;  // Each request of a group has a slot in the buffer.
  uint64_t buffer_bytes_;
  Device device_;
  std::unique_ptr<Arena> arena_;
  std::unique_ptr<Channel> channel_;

  bool reading_back_ = false;
  uint64_t requests_allowed_ = 0;
  std::vector<Piece> group_;
  Verifier verifier_;
  std::vector<std::byte> scratch_;
  uint64_t noise_bytes_ = 0;  // How much random data it has used up.
  Tally tally_;
  std::atomic<uint64_t> bytes_moved_ = 0;
};

}  // namespace headrace::bench

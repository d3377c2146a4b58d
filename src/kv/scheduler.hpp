#pragma once

#include <array>
#include <deque>
#include <thread>

#include "kv/batch_threads.hpp"
#include "kv/job.hpp"

namespace headrace::kv {

/// Runs the batches of jobs in the order of their starts, several at once, so that one's opening and closing of files
/// overlaps another's transfer. Loads and saves have threads of their own, and saves give way. Thread-safe.
class Scheduler {
 public:
  /// Gives each key of the batch its outcome.
  using Work = std::function<void(Job&, const Job::Batch&)>;

  Scheduler(BatchThreads threads, Work work) : threads_(threads), work_(std::move(work)) {}
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  /// Waits for all jobs, which closing() cancels.
  ~Scheduler();

  std::stop_token closing() const { return closing_.get_token(); }
  void submit(const std::shared_ptr<Job>& job);

 private:
  struct Lane {
    std::deque<std::shared_ptr<Job>> queue;
    size_t running_batches = 0;
    std::vector<std::jthread> threads;

    bool is_idle() const { return queue.empty() && running_batches == 0; }
    bool has_work() const { return !queue.empty() && (running_batches == 0 || !queue.front()->needs_earlier_saves()); }
  };

  Lane& lane_of(Direction direction) HEADRACE_REQUIRES(mutex_) { return lanes_[static_cast<size_t>(direction)]; }
  void serve(Direction direction);
  void run(Job& job, const Job::Batch& batch) const;

  const BatchThreads threads_;
  const Work work_;
  std::stop_source closing_;
  Mutex mutex_;
  std::condition_variable changed_;
  std::array<Lane, 2> lanes_ HEADRACE_GUARDED_BY(mutex_);
};

}  // namespace headrace::kv

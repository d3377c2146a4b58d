#pragma once

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace headrace::bench {

/// Threads that sleep between jobs. They last, so that what a library sets up for each thread stays out of the timing.
/// Used by one thread, which takes part as lane 0.
class Crew {
 public:
  using Job = std::function<void(unsigned lane)>;
  using ChunkJob = std::function<void(unsigned lane, uint64_t begin, uint64_t size)>;

  explicit Crew(unsigned lanes);

  unsigned lanes() const { return static_cast<unsigned>(threads_.size()) + 1; }

  /// Runs the job once in each lane. When all have ended, throws what the first to fail threw.
  void run(const Job& job);
  /// Cuts [0, total) into chunks, and gives each to whichever lane is free.
  void share(uint64_t total, uint64_t chunk, const ChunkJob& job);

 private:
  void serve(const std::stop_token& stop, unsigned lane);
  void take_part(const Job& job, unsigned lane);

  std::mutex mutex_;
  std::condition_variable_any begun_;
  std::condition_variable ended_;
  const Job* job_ = nullptr;
  uint64_t jobs_begun_ = 0;
  unsigned lanes_busy_ = 0;
  std::exception_ptr failure_;
  std::vector<std::jthread> threads_;  // Last, so that they are joined first.
};

}  // namespace headrace::bench

#include "bench/work/crew.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

namespace headrace::bench {

Crew::Crew(unsigned lanes) {
  for (unsigned lane = 1; lane < lanes; ++lane) {
    threads_.emplace_back([this, lane](const std::stop_token& stop) { serve(stop, lane); });
  }
}

void Crew::run(const Job& job) {
  {
    const std::lock_guard lock(mutex_);
    job_ = &job;
    lanes_busy_ = lanes();
    ++jobs_begun_;
  }
  begun_.notify_all();
  take_part(job, 0);

  std::unique_lock lock(mutex_);
  ended_.wait(lock, [&] { return lanes_busy_ == 0; });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Crew::share(uint64_t total, uint64_t chunk, const ChunkJob& job) {
  std::atomic<uint64_t> next = 0;
  run([&](unsigned lane) {
    for (uint64_t begin = next.fetch_add(chunk); begin < total; begin = next.fetch_add(chunk)) {
      job(lane, begin, std::min(chunk, total - begin));
    }
  });
}

void Crew::serve(const std::stop_token& stop, unsigned lane) {
  for (uint64_t jobs_done = 0;; ++jobs_done) {
    std::unique_lock lock(mutex_);
    if (!begun_.wait(lock, stop, [&] { return jobs_begun_ > jobs_done; })) return;
    const Job& job = *job_;
    lock.unlock();
    take_part(job, lane);
  }
}

void Crew::take_part(const Job& job, unsigned lane) {
  try {
    job(lane);
  } catch (...) {
    const std::lock_guard lock(mutex_);
    if (!failure_) failure_ = std::current_exception();
  }
  const std::lock_guard lock(mutex_);
  if (--lanes_busy_ == 0) ended_.notify_one();
}

}  // namespace headrace::bench

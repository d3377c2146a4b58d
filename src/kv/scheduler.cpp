#include "kv/scheduler.hpp"

#include "base/stop.hpp"
#include "os/thread.hpp"

namespace headrace::kv {
namespace {

// A save's pages cannot be used again until it ends, so loads that never pause must not starve it.
constexpr std::chrono::milliseconds kLongestYieldToLoads(100);

}  // namespace

Scheduler::~Scheduler() {
  closing_.request_stop();
  MutexLock lock(mutex_);
  const std::array threads = {std::move(lanes_[0].threads), std::move(lanes_[1].threads)};
  lock.unlock();
  changed_.notify_all();
}

void Scheduler::submit(const std::shared_ptr<Job>& job) {
  const Direction direction = job->request().direction;
  const size_t wanted_threads = direction == Direction::read ? threads_.loads : threads_.saves;
  MutexLock lock(mutex_);
  Lane& lane = lane_of(direction);
  while (lane.threads.size() < wanted_threads) {
    Result<std::jthread> thread = os::start_thread("headrace-kv", {}, [this, direction] { serve(direction); });
    if (thread) {
      lane.threads.push_back(*std::move(thread));
    } else if (lane.threads.empty()) {
      lock.unlock();
      return job->fail_rest(thread.error());
    } else {
      break;
    }
  }
  lane.queue.push_back(job);
  lock.unlock();
  changed_.notify_all();
}

void Scheduler::serve(Direction direction) {
  MutexLock lock(mutex_);
  Lane& lane = lane_of(direction);
  const Lane& loads = lane_of(Direction::read);
  for (;;) {
    changed_.wait(lock, [&] { return lane.has_work() || (lane.queue.empty() && closing_.stop_requested()); });
    if (lane.queue.empty()) return;
    if (direction == Direction::write) {
      changed_.wait_until(lock, lane.queue.front()->waiting_since() + kLongestYieldToLoads,
                          [&] { return loads.is_idle(); });
    }

    std::optional<Job::Batch> batch;
    while (lane.has_work() && !(batch = lane.queue.front()->claim())) lane.queue.pop_front();
    if (batch) {
      const std::shared_ptr<Job> job = lane.queue.front();
      ++lane.running_batches;
      lock.unlock();
      run(*job, *batch);
      lock.lock();
      --lane.running_batches;
    }
    if (direction == Direction::write || loads.is_idle()) changed_.notify_all();
  }
}

void Scheduler::run(Job& job, const Job::Batch& batch) const {
  try {
    const std::optional<Errc> why = stop_of(job.options()).check();
    if (const Status ready = why ? stop_error(*why) : job.wait_for_fence(); !ready) {
      return job.fail(batch, ready.error());
    }
    work_(job, batch);
  } catch (const std::bad_alloc&) {
    return job.fail(batch, out_of_memory());
  }
  job.finish(batch);
}

}  // namespace headrace::kv

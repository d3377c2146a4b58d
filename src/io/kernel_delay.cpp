#include "io/kernel_delay.hpp"

#include <algorithm>

#include "os/waiting.hpp"

namespace headrace::io {
namespace {

using namespace std::chrono_literals;

// Asking takes some 8 us, which is 0.4% of this.
constexpr Clock::duration kAskEvery = 2ms;
// In a longer pause the program may have begun other work, so the last answer is no guide.
constexpr Clock::duration kStaleAfter = 4ms;
// Any longer, and the time went elsewhere, such as on making the stream.
constexpr Clock::duration kLongestLaunch = 20us;
// An idle GPU answers well within this.
constexpr Clock::duration kPatience = 40us;
// An answer as old as this is no longer part of the average.
constexpr Clock::duration kForgottenAfter = 100ms;

}  // namespace

Clock::duration KernelDelay::estimate() {
  if (const std::unique_lock updating(updating_, std::try_to_lock); updating) latest_ = update();
  return latest_;
}

bool KernelDelay::is_under(Clock::duration limit) {
  if (estimate() < limit) return true;
  std::unique_lock updating(updating_);  // Its holder may still be launching the kernel.
  latest_ = update();
  if (latest_.load() < limit) return true;
  const Deadline began = Clock::now();
  // A later launch means that another thread has taken the answer.
  for (os::Spinner spinner(100us); pending_ && launched_at_ <= began;) {
    const bool is_late = Clock::now() - began >= limit;  // Before asking, which may be held up too.
    if (take_answer()) break;
    if (is_late) return false;
    updating.unlock();
    spinner.spin_or_nap();
    updating.lock();
  }
  return average_ < limit;
}

bool KernelDelay::has_had_room() {
  const std::lock_guard updating(updating_);
  latest_ = update();
  return !pending_ || latest_.load() != kUnknown;
}

bool KernelDelay::take_answer() {
  const Result<std::optional<Clock::duration>> answer = session_.probe_delay(probe_);
  if (answer && !*answer) return false;
  pending_ = false;
  const bool starts_afresh = average_ == kUnknown || launched_at_ - answered_at_ > kForgottenAfter;
  if (!answer) {
    average_ = kUnknown;
    return true;
  }
  // The GPU's clock also ran while we were queuing the kernel.
  const Clock::duration delay = std::max<Clock::duration>(**answer - launch_time_, 0us);
  average_ = starts_afresh ? delay : (3 * average_ + delay) / 4;
  answered_at_ = launched_at_ + delay;
  return true;
}

Clock::duration KernelDelay::update() {
  if (pending_) take_answer();
  if (!pending_ && Clock::now() >= next_launch_) {
    const bool loaded = (probe_ == gpu::Probe::scatter ? session_.load_kernels() : session_.load_codec_kernels()).ok();
    const Deadline before = Clock::now();
    pending_ = loaded && session_.launch_probe(probe_);
    launched_at_ = Clock::now();
    launch_time_ = launched_at_ - before;
    // Another thread's cudaMalloc can hold a launch up for milliseconds. Taken for a busy GPU, that would hand the
    // decoding to the CPU, whereas a choice between ways of copying is soon made again.
    if (probe_ == gpu::Probe::scatter) launch_time_ = std::min(launch_time_, kLongestLaunch);
    next_launch_ = launched_at_ + (pending_ ? kAskEvery : 1min);
    if (!pending_) average_ = kUnknown;
    if (!pending_ || launched_at_ - answered_at_ <= kStaleAfter) return average_;
    for (os::Spinner spinner(kPatience); !take_answer() && spinner.spin();) {
    }
  }
  if (!pending_) return average_;
  const Deadline now = Clock::now();
  return now - answered_at_ > kStaleAfter ? kUnknown : std::max(average_, now - launched_at_);
}

}  // namespace headrace::io

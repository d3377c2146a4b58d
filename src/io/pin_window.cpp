#include "io/pin_window.hpp"

#include <algorithm>

namespace headrace::io {
namespace {

// With more, queuing the copies would take over half as long as the pinning.
constexpr uint64_t kMostPiecesInWindow = 1024;

bool can_follow(const PinWindow& window, const Job& job, uint64_t offset, uint64_t window_bytes) {
  const bool both_plain = job.segments.empty() && window.pieces.back().job->segments.empty();
  const uint64_t least_end = offset + (job.tiles != nullptr ? job.size_bytes : 1);
  return both_plain && job.file == &window.file() && offset >= window.end() &&
         least_end <= window.begin() + window_bytes;
}

bool is_worth_pinning(const PinWindow& window, uint64_t window_bytes) {
  const uint64_t span_bytes = window.end() - window.begin();
  return window.pieces.front().job->segments.empty() && window.wanted_bytes >= window_bytes / 8 &&
         window.wanted_bytes >= span_bytes - span_bytes / 4 &&
         window.wanted_bytes / window.pieces.size() >= window_bytes / kMostPiecesInWindow;
}

}  // namespace

std::vector<PinWindow> plan_pin_windows(std::span<Job> jobs, uint64_t window_bytes) {
  std::vector<PinWindow> windows;
  for (Job& job : jobs) {
    const uint64_t job_end = job.offset + job.size_bytes;
    for (uint64_t offset = job.offset; job.unfinished() && offset < job_end;) {
      if (windows.empty() || !can_follow(windows.back(), job, offset, window_bytes)) windows.emplace_back();
      PinWindow& window = windows.back();
      const uint64_t limit = (window.pieces.empty() ? offset : window.begin()) + window_bytes;
      const uint64_t end = job.tiles != nullptr ? job_end : std::min(job_end, limit);
      window.pieces.push_back({&job, offset, end});
      window.wanted_bytes += end - offset;
      offset = end;
    }
  }
  for (PinWindow& window : windows) window.worth_pinning = is_worth_pinning(window, window_bytes);
  return windows;
}

}  // namespace headrace::io

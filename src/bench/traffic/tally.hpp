#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace headrace::bench {

/// The least and the greatest of some figures.
struct Extremes {
  double least = std::numeric_limits<double>::infinity();
  double greatest = 0;

  void add(const Extremes& other) { *this = {std::min(least, other.least), std::max(greatest, other.greatest)}; }
};

/// The requests that finished, and how long each took, to within 1%.
class Tally {
 public:
  /// Requests that took this long each, of which `submitting_ns` passed before the wait for them began.
  void add(uint64_t requests, uint64_t bytes, uint64_t nanoseconds, uint64_t submitting_ns = 0);
  void add(const Tally& other);
  /// They were one thread's, and the last of them finished this long after the start.
  void end_at(double seconds);

  uint64_t requests() const { return requests_; }
  uint64_t bytes() const { return bytes_; }
  double seconds() const { return seconds_; }
  double bytes_per_second() const { return seconds_ > 0 ? static_cast<double>(bytes_) / seconds_ : 0; }
  double mean_microseconds() const { return microseconds_each(total_ns_); }
  double mean_submitting_microseconds() const { return microseconds_each(submitting_ns_); }
  /// Among the threads whose tallies were added up.
  Extremes thread_bytes_per_second() const { return thread_speeds_; }
  Extremes thread_mean_microseconds() const { return thread_latencies_; }
  /// The time within which this share of the requests finished. 1 gives the longest, exactly.
  double percentile_microseconds(double share) const;

 private:
  double microseconds_each(double nanoseconds) const;

  // Each power of two has 64 buckets. 2^42 ns is over an hour, and anything longer counts as that.
  static constexpr unsigned kPrecisionBits = 6;
  static constexpr unsigned kRangeBits = 42;

  std::array<uint64_t, (kRangeBits - kPrecisionBits + 1) << kPrecisionBits> counts_{};
  uint64_t requests_ = 0;
  uint64_t bytes_ = 0;
  uint64_t longest_ns_ = 0;
  double total_ns_ = 0;
  double submitting_ns_ = 0;
  double seconds_ = 0;
  Extremes thread_speeds_;
  Extremes thread_latencies_;
};

/// What the whole process spent on a phase.
struct Costs {
  double cpu_seconds = 0;
  std::optional<uint64_t> storage_bytes;  ///< What the kernel counts as read from storage, or as bound for it.
};

/// A run has one. A verified write has a second, which reads the data back.
struct Phase {
  Costs costs;
  std::string route;
  std::vector<Tally> jobs;

  Tally total() const;
  double cpu_seconds_per_gb() const;
};

}  // namespace headrace::bench

#pragma once

#include <gtest/gtest.h>
#include <sys/resource.h>

namespace headrace::test {

/// Sets how many files the process may have open, for as long as it lives.
class DescriptorLimit {
 public:
  /// The hard limit, above which none can be set.
  static rlim_t highest() { return current().rlim_max; }

  explicit DescriptorLimit(rlim_t count) {
    const rlimit limit{count, usual_.rlim_max};
    EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
  }
  DescriptorLimit(const DescriptorLimit&) = delete;
  DescriptorLimit& operator=(const DescriptorLimit&) = delete;
  ~DescriptorLimit() { setrlimit(RLIMIT_NOFILE, &usual_); }

 private:
  static rlimit current() {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit;
  }

  const rlimit usual_ = current();
};

}  // namespace headrace::test

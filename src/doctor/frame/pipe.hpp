#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "headrace/result.hpp"
#include "os/descriptor.hpp"

namespace headrace::doctor {

using Clock = std::chrono::steady_clock;

/// A pipe from a child process, and what has come through it. It is closed once that passes 64 MiB.
class Pipe {
 public:
  Status open();
  int writing_end() const { return writing_.get(); }
  void close_writing_end() { writing_ = {}; }
  void close_reading_end() { reading_ = {}; }
  /// For the child.
  void send(std::string_view text) const;

  bool ended() const { return !reading_; }
  const std::string& text() const { return text_; }

  /// Waits until a pipe has something or a signal comes, and reads. False once all have ended or the time is up.
  static bool read_any(std::span<Pipe> pipes, Clock::time_point deadline);

 private:
  void read_some();

  os::Descriptor reading_;
  os::Descriptor writing_;
  std::string text_;
};

/// The child's wait status. Absent if it is still there at the deadline, as one that is stuck in the kernel may be.
std::optional<int> reap(pid_t child, Clock::time_point deadline);

}  // namespace headrace::doctor

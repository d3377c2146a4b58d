#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

#include "headrace/result.hpp"

namespace headrace::bench {

// Whatever goes wrong ends the sample, the job or the run, and all that anyone does with it is print it. So the
// benchmark throws, and catches in those places.

[[noreturn]] inline void fail(const std::string& cause) { throw std::runtime_error(cause); }

[[noreturn]] inline void fail_errno(const std::string& action, int number = errno) {
  throw std::system_error(number, std::generic_category(), action);
}

/// The value, or a failure with the error's message.
template <typename T>
T take(Result<T> result) {
  if (!result) fail(result.error().message);
  return *std::move(result);
}

inline void require(const Status& status) {
  if (!status) fail(status.error().message);
}

/// Thrown once the user has asked to stop. No std::exception, so that it is not taken for a failed sample.
struct Interrupted {};

/// Says whether they have. The program sets it before it runs anything.
inline bool (*stop_was_asked)() = [] { return false; };

inline void stop_if_asked() {
  if (stop_was_asked()) throw Interrupted{};  // NOLINT(bugprone-std-exception-baseclass)
}

}  // namespace headrace::bench

#pragma once

#include <memory>
#include <mutex>

#include "os/descriptor.hpp"
#include "serve/api/entry.hpp"
#include "serve/settings.hpp"

namespace headrace::serve::api {

/// Appends a line for each request, in one write, so that servers can share a file. Any thread may use it.
class AccessLog {
 public:
  /// `settings` must outlive it.
  static Result<std::unique_ptr<AccessLog>> open(const Settings& settings);
  void add(const Entry& entry);

 private:
  AccessLog(const Settings& settings, os::Descriptor file) : settings_(settings), file_(std::move(file)) {}

  const Settings& settings_;
  os::Descriptor file_;
  std::mutex mutex_;  ///< A pipe would mix long lines.
  bool failing_ = false;
};

}  // namespace headrace::serve::api

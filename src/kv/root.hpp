#pragma once

#include "kv/entry.hpp"

namespace headrace::kv {

/// Where entries are kept: a folder, or a prefix of a bucket. Thread-safe.
class Root {
 public:
  virtual ~Root() = default;

  virtual std::string path_of(std::string_view name) const = 0;
  /// How many entries to ask about at once.
  virtual unsigned parallel_requests() const = 0;

  /// Whether a file of a possible size has its name.
  virtual Result<bool> holds(const Entry& entry, const StopCondition& stop) = 0;
  virtual Result<File> open(const Entry& entry, const StopCondition& stop) = 0;
  virtual void mark_used(const Entry& entry) = 0;
  /// Removes a damaged entry that open() gave.
  virtual Status discard(const Entry& entry, const File& file, const StopCondition& stop) = 0;
  /// Writes entries that it does not hold, and gives each its outcome. They come in a prefix's order, and may be none.
  virtual void save(std::span<Entry* const> entries, const Options& options) = 0;
};

}  // namespace headrace::kv

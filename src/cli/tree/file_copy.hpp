#pragma once

#include <semaphore>

#include "cli/conversion.hpp"
#include "cli/input.hpp"
#include "cli/progress.hpp"
#include "cli/tree/buffer_pool.hpp"
#include "cli/tree/destination.hpp"
#include "cli/tree/item.hpp"

namespace headrace::cli {

/// Files of at least this size share the memory and the connections among them.
inline constexpr uint64_t kLargeFileBytes = 64 * kMiB;

/// What the files of one copy have in common.
struct FileCopyContext {
  const Target& target;
  const Url& root;
  const TreeDestination& destination;
  BufferPool& buffers;
  TreeCounters& counters;
  std::stop_source stop;
  bool dry_run = false;
  bool wants_digest = false;
  const Conversion* conversion = nullptr;       ///< Null for a plain copy.
  std::counting_semaphore<>& conversion_turns;  ///< One is held for each file that is being converted.
};

/// A file that has been dealt with, but for publishing any `draft`.
struct FinishedFile {
  FileOutcome outcome;
  std::unique_ptr<DraftFolder::Draft> draft;  ///< Of a small file, which is to share its sync with others.
};

/// Copies one file of many, on this thread, unless DST has the same bytes already. A file that the conversion is for
/// goes through that instead, whatever DST has.
FinishedFile copy_unless_present(const FileCopyContext& context, const TreeItem& item);

}  // namespace headrace::cli

#pragma once

#include <span>

#include "base/url.hpp"
#include "cli/console.hpp"
#include "cli/conversion.hpp"
#include "cli/target.hpp"
#include "cli/tree/filter.hpp"

namespace headrace::cli {

struct TreeCopyRequest {
  std::span<const std::string> sources;
  Url destination;  ///< A folder or an s3:// prefix.
  bool recursive = false;
  bool dry_run = false;
  bool wants_digest = false;
  unsigned jobs = 32;  ///< Files at once.
  PathFilter filter;
  /// If set, safetensors files go through it, and only the others are copied.
  std::optional<Conversion> conversion;

  /// --include and --exclude, which add to the filter.
  std::vector<Option> filter_options();
};

/// Copies many files and reports. Returns whether all went well. Nothing is in flight by then.
///
///     walk the sources -> `jobs` threads, a file each -> small files share their syncs -> report, on this thread
///
/// The queues between the stages are bounded, so memory does not grow with the count.
bool copy_tree(const TreeCopyRequest& request, const Target& target, Console& console);

}  // namespace headrace::cli

#pragma once

// What passes between the stages of a copy of many files.

#include <sys/stat.h>

#include <atomic>
#include <functional>
#include <optional>
#include <string>

#include "base/url.hpp"
#include "cli/conversion.hpp"
#include "headrace/receipt.hpp"
#include "headrace/result.hpp"

namespace headrace::cli {

/// Something that a walk of the sources has found.
struct TreeItem {
  Url source;
  std::string name;  ///< Its path under DST. Empty for DST itself.
  bool is_folder = false;
  mode_t folder_permissions = ACCESSPERMS;
  uint64_t size_bytes = 0;                 ///< 0 for a device or a URL that was named, until it is opened.
  std::optional<std::string> listed_etag;  ///< Set for an object of a listing.
  bool replaces_itself = false;            ///< Links make its destination this very file, so it must not be converted.
  Status problem;                          ///< Why it cannot be copied, if the walk can tell.
};

/// Says whether to go on.
using ItemVisitor = std::function<bool(TreeItem item)>;

/// What became of a file.
struct FileOutcome {
  enum class Kind { copied, would_copy, skipped, failed, converted };

  Kind kind = Kind::failed;
  Url source;
  Url destination;
  uint64_t size_bytes = 0;
  Error error;  ///< If it failed.

  // If it was copied.
  Receipt read;
  Receipt written;
  std::optional<bool> verified;  ///< Set if either side is an object.
  std::string sha256;

  PackedSizes sizes;  ///< If it was converted.

  void fail(Error cause) {
    kind = Kind::failed;
    error = std::move(cause);
  }
};

/// How far the whole copy is. Any thread may use it.
struct TreeCounters {
  std::atomic<uint64_t> found_files = 0;
  std::atomic<uint64_t> found_bytes = 0;
  std::atomic<bool> found_all = false;
  std::atomic<uint64_t> moved_bytes = 0;
  std::atomic<uint64_t> unmoved_bytes = 0;  ///< Of files that were skipped, or have failed.
  std::atomic<unsigned> large_files = 0;    ///< Found and not finished. They share the memory and the connections.
};

}  // namespace headrace::cli

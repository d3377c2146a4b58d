#pragma once

#include <algorithm>

#include "kv/format.hpp"
#include "kv/stamp.hpp"

namespace headrace::kv {

/// One key of a load or a save, while its batch runs.
struct Entry {
  std::string_view key;
  std::string name;         ///< From the root.
  uint64_t size_bytes = 0;  ///< Of the plain entry, until it is packed.
  std::span<const uint64_t> ids;
  Stamp stamp = 0;
  bool is_known_damaged = false;  ///< What has its name could not be removed, and must not be taken for it.
  Result<Receipt> outcome = Receipt();

  /// Whether a file of this size may be the entry, plain or packed.
  bool may_have_size(uint64_t found_bytes) const {
    return found_bytes != 0 && found_bytes <= size_bytes && (size_bytes - found_bytes) % kSavedStepBytes == 0;
  }

  bool has_pages() const {
    return std::ranges::any_of(ids, [](uint64_t id) { return id != KVStore::kNoPage; });
  }
};

/// `shown_name` is its path or URL.
inline Error damaged(std::string_view shown_name, std::string_view cause) {
  return {Errc::io_error, "the KV entry " + std::string(shown_name) + " is damaged: " + std::string(cause), EBADMSG};
}

}  // namespace headrace::kv

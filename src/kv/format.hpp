#pragma once

// The names and bytes of entries, as docs/kv-format.md gives them. Pure functions.

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "headrace/kv_store.hpp"

namespace headrace::kv {

/// An entry's last bytes.
inline constexpr std::array<char, 4> kEntryMagic = {'H', 'R', 'K', 'V'};

/// A packed entry is shorter than the plain one by a multiple of this. So a lookup can tell it by its size from nearly
/// every file that was cut short.
inline constexpr uint64_t kSavedStepBytes = 4096;

/// For each page of an entry, its CRC-32, or nothing if the entry was saved without it.
using PageSums = std::vector<std::optional<uint32_t>>;

/// What follows the tiles of a packed entry.
struct PackedTail {
  TileIndex index;  ///< Of the pages that it has, end to end.
  std::vector<bool> has_page;
};

/// What all entries of one store have in common.
class Format {
 public:
  static Result<Format> of(std::span<const Array> arrays, size_t dimension, uint64_t page_bytes,
                           const KVOptions& options);

  uint64_t page_bytes() const { return page_bytes_; }
  uint32_t pages_per_entry() const { return pages_per_entry_; }
  uint64_t payload_bytes() const { return page_bytes_ * pages_per_entry_; }
  uint64_t trailer_bytes(std::string_view key) const;
  uint64_t entry_bytes(std::string_view key) const { return payload_bytes() + trailer_bytes(key); }

  bool has_vllm_names() const { return has_vllm_names_; }
  Status check_key(std::string_view key) const;
  /// The folder of the root that holds this store's entries.
  const std::string& folder() const { return folder_; }
  /// From the root, so it begins with folder(). The key must have been checked.
  std::string name_of(std::string_view key) const;

  std::string make_trailer(std::string_view key, const PageSums& sums) const;
  /// Nothing unless all but the sums is what this store would have written for this key.
  std::optional<PageSums> read_trailer(std::string_view key, std::string_view trailer) const;

  /// All that follows the tiles of these pages, or nothing if a plain entry would be no longer.
  std::optional<std::string> make_packed_tail(std::string_view key, std::span<const uint64_t> ids,
                                              const TileIndex& index) const;
  /// How many of a packed entry's last bytes hold all that read_packed_tail() needs.
  uint64_t most_packed_tail_bytes(std::string_view key) const;
  /// The error's message is a clause.
  Result<PackedTail> read_packed_tail(std::string_view key, std::string_view tail) const;

 private:
  Format() = default;
  /// The trailer from its key on.
  std::string identify(std::string_view key, uint32_t version) const;

  uint64_t page_bytes_ = 0;
  uint32_t pages_per_entry_ = 1;
  bool has_vllm_names_ = false;
  std::string name_space_;
  std::string layout_;
  std::string folder_;
};

/// The cause of a trailer that is refused.
inline constexpr std::string_view kForeignTrailer = "its trailer is not that of this key, namespace, layout and dtype";

/// Whether the last part of a path is one that Format::name_of() can give.
bool is_entry_name(std::string_view file_name);

}  // namespace headrace::kv

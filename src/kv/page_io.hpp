#pragma once

#include "kv/entry.hpp"
#include "kv/format.hpp"

namespace headrace::kv {

/// Moves the pages of entries through the engine, each as a range of its own so that it gets its own CRC. Thread-safe.
class PageIo {
 public:
  /// An entry and its file.
  struct Opened {
    Entry* entry = nullptr;
    File file;
  };

  PageIo(Engine engine, PageLayout layout, Format format);

  const Engine& engine() const { return engine_; }
  const PageLayout& layout() const { return layout_; }
  const Format& format() const { return format_; }

  /// Checks each file's size and trailer, and fills the pages of those that pass. Gives each entry its outcome.
  void read(std::span<const Opened> all, bool verify, const Options& options) const;

  /// Writes the pages to each file, and gives each entry its outcome. Returns the trailers that must follow them, which
  /// are empty for entries that failed.
  std::vector<std::string> write(std::span<const Opened> all, const Options& options) const;

  /// Adds a range for every page of the entry. One that it lacks is written as zeros.
  void add_for_writing(RangeList& list, RangeList::SourceId target, const Entry& entry) const;

 private:
  /// What an entry's trailer says of its pages.
  struct Contents {
    File file;  ///< Has the pages as they are in memory.
    bool is_packed = false;
    std::vector<std::optional<uint64_t>> offsets;  ///< Of each page that it has.
    PageSums sums;                                 ///< Empty if it is packed.
  };

  /// Nothing for an entry that has failed.
  std::vector<std::optional<Contents>> read_trailers(std::span<const Opened> all, Options options) const;
  /// An error unless it has every page that is wanted.
  Result<Contents> contents_of(const Opened& opened, std::string_view trailer, bool is_packed) const;
  Result<Contents> plain_contents(const Opened& opened, std::string_view trailer) const;
  Result<Contents> packed_contents(const Opened& opened, std::string_view tail) const;
  /// Reads the entries that are packed, or those that are not.
  void read_pages(std::span<const Opened> all, std::span<const std::optional<Contents>> contents, bool packed,
                  const Options& options) const;
  void add_page(RangeList& list, RangeList::SourceId source, uint64_t offset, uint64_t id) const;

  Engine engine_;
  PageLayout layout_;
  Format format_;
  std::vector<std::byte> zeros_;  // A page of them, if an entry can lack one.
};

}  // namespace headrace::kv

#pragma once

#include "base/pool.hpp"
#include "kv/page_io.hpp"

namespace headrace::kv {

/// Writes packed entries. The device that has the pages encodes them into scratch memory, a few entries at a time.
/// It borrows `pages`. Thread-safe.
class PagePacker {
 public:
  /// With Element::opaque it packs nothing.
  PagePacker(const PageIo& pages, Element element, Device device) : pages_(pages), element_(element), device_(device) {}

  /// Writes each entry whole to its target, and gives it its outcome and its true size. Returns the places of those
  /// that are left to be written plain: they would not shrink, or there was no memory to pack them in.
  std::vector<size_t> write(std::span<Entry* const> entries, std::span<const Source> targets, const Options& options);

 private:
  /// Null if there is no memory.
  Pool<Memory>::Lease lease_scratch(size_t entries);
  /// An index for each entry, whose tiles lie end to end in `scratch`.
  Result<std::vector<TileIndex>> pack(std::span<Entry* const> entries, Buffer scratch, const Options& options) const;
  /// Says of each entry whether it was packed.
  std::vector<bool> write_some(std::span<Entry* const> entries, std::span<const Source> targets, const Memory& scratch,
                               const Options& options) const;

  const PageIo& pages_;
  const Element element_;
  const Device device_;
  Pool<Memory> scratches_;
};

}  // namespace headrace::kv

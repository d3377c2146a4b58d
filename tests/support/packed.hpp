#pragma once

#include "headrace/packing.hpp"
#include "support/scratch.hpp"

namespace headrace::test {

/// Values whose exponents fall off from a peak, as those of trained weights do. The same on every machine.
Bytes like_weights(Element element, size_t size_bytes, uint64_t seed);

struct Packed {
  Bytes tiles;
  std::string index;

  /// `stored` has the tiles from `offset` on.
  File view_of(const File& stored, uint64_t offset) const {
    return must(unpacked(stored, offset, must(TileIndex::parse(index))));
  }
};

/// By the codec alone, with no engine.
Packed pack_on_host(const Bytes& original, std::span<const Section> sections);
Packed pack_on_host(const Bytes& original, Element element);

}  // namespace headrace::test

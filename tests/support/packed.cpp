#include "support/packed.hpp"

#include <bit>
#include <cstring>
#include <random>

#include "codec/index.hpp"
#include "os/crc32.hpp"

namespace headrace::test {

Bytes like_weights(Element element, size_t size_bytes, uint64_t seed) {
  Bytes bytes = random_bytes(size_bytes, seed);
  const auto [width, plain_bits] = codec::fields_of(static_cast<uint8_t>(element));
  if (width == 0) return bytes;
  const uint32_t exponent_mask = 0xffU >> plain_bits;
  const uint32_t shift = 8 * width - 9 + plain_bits;
  std::minstd_rand dice(seed);
  for (size_t at = 0; at + width <= size_bytes; at += width) {
    uint32_t value = 0;
    std::memcpy(&value, &bytes[at], width);
    const uint32_t exponent = (exponent_mask / 2 - std::countr_zero(dice())) & exponent_mask;
    value = (value & ~(exponent_mask << shift)) | exponent << shift;
    std::memcpy(&bytes[at], &value, width);
  }
  return bytes;
}

Packed pack_on_host(const Bytes& original, std::span<const Section> sections) {
  EXPECT_TRUE(succeeds(os::load_crc32()));
  Bytes tiles(most_packed_bytes(sections));
  codec::Index index;
  for (const Section& section : sections) {
    std::vector<codec::TileSummary> summaries;
    std::byte* next = tiles.data() + index.packed_bytes();
    for (std::span rest = std::span(original).subspan(index.size_bytes(), section.size_bytes); !rest.empty();) {
      const std::span tile = rest.first(std::min<size_t>(rest.size(), kTileBytes));
      next +=
          summaries.emplace_back(codec::encode_tile(static_cast<uint8_t>(section.element), tile, next)).packed_bytes;
      rest = rest.subspan(tile.size());
    }
    index.add(section, summaries);
  }
  tiles.resize(index.packed_bytes());
  return {tiles, must(index.serialize())};
}

Packed pack_on_host(const Bytes& original, Element element) {
  const Section section{original.size(), element};
  return pack_on_host(original, {&section, 1});
}

}  // namespace headrace::test

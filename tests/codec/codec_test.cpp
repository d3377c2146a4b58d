// The codec on the CPU. tests/io/packing_test.cpp holds the GPU to the same bytes.

#include <cstring>
#include <random>

#include "codec/index.hpp"
#include "support/packed.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);  // NOLINT(readability-identifier-naming)

namespace headrace::test {
namespace {

constexpr std::array kFloatElements{Element::bf16, Element::f16, Element::f32, Element::f8_e4m3, Element::f8_e5m2};

Bytes unpack_on_host(const Packed& packed) {
  const codec::Index index = must(codec::Index::parse(packed.index));
  Bytes original(index.size_bytes());
  for (codec::Tile tile = index.find(0); tile.size_bytes != 0; tile = index.after(tile)) {
    EXPECT_TRUE(codec::decode_tile(tile.element, std::span(packed.tiles).subspan(tile.packed_offset, tile.packed_bytes),
                                   tile.crc, std::span(original).subspan(tile.offset, tile.size_bytes)));
  }
  return original;
}

std::string sealed(std::string index) {
  const Bytes body(reinterpret_cast<std::byte*>(index.data()),
                   reinterpret_cast<std::byte*>(index.data()) + index.size() - 4);
  const uint32_t crc = crc32_of(body);
  std::memcpy(&index[body.size()], &crc, sizeof crc);
  return index;
}

TEST(Codec, EveryBitPatternSurvivesInACodedTile) {
  for (const Element element : kFloatElements) {
    // Every pattern of the top 16 bits is among enough ordinary values that each tile shrinks.
    Bytes original = like_weights(element, 65536 * 32, 1);
    for (uint32_t pattern = 0; pattern < 65536; ++pattern) std::memcpy(&original[32 * pattern + 2], &pattern, 2);
    const Packed packed = pack_on_host(original, element);
    EXPECT_LT(packed.tiles.size(), original.size() * 97 / 100);
    EXPECT_TRUE(same_bytes(unpack_on_host(packed), original));
  }
}

TEST(Codec, NormalWeightsComeCloseToTheirEntropy) {
  std::mt19937 dice(1);  // NOLINT(bugprone-random-generator-seed): it must repeat.
  std::normal_distribution<float> normal(0, 0.02F);
  Bytes original(16 * kTileBytes);
  for (size_t at = 0; at < original.size(); at += 2) {
    const uint32_t top = std::bit_cast<uint32_t>(normal(dice)) >> 16;
    std::memcpy(&original[at], &top, 2);
  }
  EXPECT_LT(pack_on_host(original, Element::bf16).tiles.size(), original.size() * 672 / 1000);
}

TEST(Codec, WhatDoesNotShrinkIsStoredAsItIs) {
  const Bytes noise = random_bytes(64 * kTileBytes, 1);
  for (const Element element : kFloatElements) {
    const Packed packed = pack_on_host(noise, element);
    EXPECT_TRUE(same_bytes(packed.tiles, noise));
    EXPECT_LT(packed.index.size(), noise.size() / 2000);
  }
}

// Worked by hand from docs/packed-format.md.
TEST(Codec, ATileHasTheBytesThatThePageGives) {
  std::vector<uint16_t> values(64, 0x3f80);    // 1.0
  values[1] = values[2] = values[3] = 0xc001;  // Just below -2.0
  values[4] = values[5] = 0x3f00;              // 0.5
  values[33] = 0x7f80;                         // Infinity
  const std::span bytes = std::as_bytes(std::span(values));
  Bytes expected(96);
  expected[1] = expected[2] = expected[3] = std::byte{0x03};
  const std::array<uint8_t, 25> coded{0x7f, 0x80, 0x7e, 1, 1, 0, 0, 0, 0x0e, 0, 0, 0,   0x30,
                                      0,    0,    0,    2, 0, 0, 0, 2, 0,    0, 0, 0xff};
  std::memcpy(&expected[64], coded.data(), coded.size());
  EXPECT_TRUE(same_bytes(pack_on_host({bytes.begin(), bytes.end()}, Element::bf16).tiles, expected));
}

TEST(TileIndex, ASectionThatWasPackedInPartsIsOneAgain) {
  const Bytes original = like_weights(Element::f16, 70 * kTileBytes + 64, 1);
  TileIndex joined = must(TileIndex::parse(pack_on_host(slice(original, 0, 3 * kTileBytes), Element::f16).index));
  joined.append(
      must(TileIndex::parse(pack_on_host(slice(original, 3 * kTileBytes, 67 * kTileBytes + 64), Element::f16).index)));
  EXPECT_EQ(must(joined.serialize()), pack_on_host(original, Element::f16).index);
}

TEST(TileIndex, DamageIsNamed) {
  const std::string good = pack_on_host(like_weights(Element::bf16, 3 * kTileBytes, 1), Element::bf16).index;
  for (size_t at = 0; at < good.size(); ++at) {
    std::string flipped = good;
    flipped[at] ^= 1;
    EXPECT_TRUE(fails(TileIndex::parse(flipped), Errc::io_error, "checksum"));
    EXPECT_TRUE(fails(TileIndex::parse(good.substr(0, at)), Errc::io_error, "damaged"));
  }
  const auto with = [&](size_t at, char byte) {
    std::string changed = good;
    changed[at] = byte;
    return TileIndex::parse(sealed(changed));
  };
  EXPECT_TRUE(fails(with(0, 2), Errc::unsupported, "version 2"));
  EXPECT_TRUE(fails(with(7, 0x7f), Errc::io_error, "too short for its sections"));
  EXPECT_TRUE(fails(with(14, 0x7f), Errc::io_error, "too short for its tiles"));
  EXPECT_TRUE(fails(with(9, 0x40), Errc::io_error, "too long for its tiles"));
  EXPECT_TRUE(fails(with(15, 6), Errc::io_error, "no known element"));
  EXPECT_TRUE(fails(with(29, 0x41), Errc::io_error, "a length"));
  EXPECT_TRUE(fails(with(29, 0x10), Errc::io_error, "a length"));
}

TEST(Fuzz, MutatedTilesAndIndexesAreSafe) {
  std::mt19937 dice(1);  // NOLINT(bugprone-random-generator-seed): it must repeat.
  for (int round = 0; round < 600; ++round) {
    const Element element = kFloatElements[round % kFloatElements.size()];
    const size_t pairs = 2 + 2 * (dice() % 16);
    const Packed packed = pack_on_host(like_weights(element, 64 * pairs, round), element);
    std::string tile{static_cast<char>(element), static_cast<char>(pairs - 1)};
    tile.append(reinterpret_cast<const char*>(packed.tiles.data()), packed.tiles.size());
    for (std::string input : {tile, packed.index.substr(0, packed.index.size() - 4)}) {
      for (int change = 0; change < 8; ++change) {
        input[input.size() - 1 - dice() % (input.size() / 2)] = static_cast<char>(dice());
        EXPECT_EQ(LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(input.data()), input.size()), 0);
      }
    }
  }
}

}  // namespace
}  // namespace headrace::test

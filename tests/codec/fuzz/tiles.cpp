// Takes its input for a tile, for the values of one, and for an index. Checksums are made to match, since whoever
// crafts a file can do that too.
//
//     clang++-22 -std=c++20 -O1 -fsanitize=fuzzer,address,undefined -mssse3 -DHWY_COMPILE_ONLY_STATIC
//         -DHWY_IS_DEBUG_BUILD=0 -DHEADRACE_FUZZ_ALONE -Iinclude -Isrc tests/codec/fuzz/tiles.cpp src/codec/*.cpp
//         -lisal

#include <cstdlib>
#include <cstring>

#include "codec/index.hpp"
#include "os/crc32.hpp"

#ifdef HEADRACE_FUZZ_ALONE
#include <isa-l/crc.h>

headrace::Status headrace::os::load_crc32() { return {}; }
uint32_t headrace::os::extend_crc32(uint32_t so_far, std::span<const std::byte> bytes) {
  return crc32_gzip_refl(so_far, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
}
#endif

namespace {

namespace codec = headrace::codec;

void insist_of_codec(bool condition) {
  if (!condition) std::abort();
}

/// Each buffer is of just its size, so that AddressSanitizer sees any access outside.
bool decodes(uint8_t element, const std::vector<std::byte>& tile, std::vector<std::byte>& original) {
  return codec::decode_tile(element, tile, headrace::os::extend_crc32(0, tile), original);
}

void check_as_values(uint8_t element, std::span<const std::byte> values) {
  if (values.empty()) return;
  std::vector<std::byte> tile(codec::padded(static_cast<uint32_t>(values.size())));
  tile.resize(codec::encode_tile(element, values, tile.data()).packed_bytes);
  tile.shrink_to_fit();
  std::vector<std::byte> again(values.size());
  insist_of_codec(2 * tile.size() > values.size() && decodes(element, tile, again) &&
                  std::ranges::equal(again, values));
}

void check_as_index(std::span<const std::byte> bytes) {
  const uint32_t crc = headrace::os::extend_crc32(0, bytes);
  std::string text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  text.append(reinterpret_cast<const char*>(&crc), sizeof crc);
  const headrace::Result<codec::Index> index = codec::Index::parse(text);
  if (!index || index->size_bytes() == 0) return;
  insist_of_codec(index->size_bytes() < 2 * index->packed_bytes());
  codec::Tile tile = index->find(0);
  for (; tile.size_bytes != 0; tile = index->after(tile)) {
    insist_of_codec(index->find(tile.end() - 1).packed_offset == tile.packed_offset);
    const uint64_t end = index->end_of_run(tile.offset, index->size_bytes(), headrace::kTileBytes);
    insist_of_codec(end >= tile.end() &&
                    index->find(end - 1).packed_end() - tile.packed_offset <= headrace::kTileBytes);
  }
  insist_of_codec(tile.offset == index->size_bytes() && tile.packed_offset == index->packed_bytes());
}

}  // namespace

/// The input is an element, a count of groups, and the rest.
// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  insist_of_codec(headrace::os::load_crc32().ok());
  const std::span input = std::as_bytes(std::span(data, size));
  check_as_index(input);
  if (size < 3 || size - 2 > codec::kMostTileBytes) return 0;
  const uint8_t element = data[0] % codec::kElementCount;
  check_as_values(element, input.subspan(2));
  std::vector<std::byte> original(
      std::min<size_t>(codec::kMostTileBytes, (data[1] + size_t{1}) * 2 * codec::kGroupValues));
  std::ignore = decodes(element, {input.begin() + 2, input.end()}, original);
  return 0;
}

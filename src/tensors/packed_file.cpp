#include "tensors/packed_file.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "tensors/format.hpp"

namespace headrace::safetensors {
namespace {

constexpr uint32_t kPackedVersion = 1;

/// The version and then its complement, which tells a later version from a damaged field.
constexpr uint64_t version_field(uint32_t version) { return version | uint64_t{~version} << 32; }
static_assert(version_field(1) == 0xfffffffe'00000001);

}  // namespace

std::string packed_preamble() { return std::string(kPackedMagic) + u64_bytes(version_field(kPackedVersion)); }

Result<std::string> packed_trailer(const TileIndex& index) {
  Result<std::string> bytes = index.serialize();
  if (!bytes) return bytes;
  const uint64_t index_bytes = bytes->size();
  if (index_bytes > kMaxTileIndexBytes) {
    return Error{Errc::unsupported, "it is too large for one packed file; save it in shards", EFBIG};
  }
  bytes->append(u64_bytes(index.packed_bytes())).append(u64_bytes(index_bytes)).append(kPackedMagic);
  return bytes;
}

Status check_preamble(std::string_view start) {
  if (start.size() < kPreambleBytes) return damaged("the packed file is cut short: it ends inside its first 16 bytes");
  const uint64_t field = read_u64(start.substr(kPackedMagic.size()));
  const auto version = static_cast<uint32_t>(field);
  if (field != version_field(version) || version == 0) return damaged("the packed file's version is damaged");
  if (version == kPackedVersion) return {};
  return Error{Errc::unsupported,
               fmt::format("it is packed in version {} of the format, and this Headrace reads version {}; upgrade "
                           "Headrace, or unpack the file with the one that packed it",
                           version, kPackedVersion)};
}

Result<Footer> parse_footer(std::string_view end, uint64_t file_bytes) {
  if (file_bytes < kPreambleBytes + kFooterBytes || end.size() != kFooterBytes || !end.ends_with(kPackedMagic)) {
    return damaged("the packed file does not end in its footer: it is cut short, added to or damaged");
  }
  const Footer footer{read_u64(end), read_u64(end.substr(sizeof(uint64_t)))};
  const uint64_t between_bytes = file_bytes - kPreambleBytes - kFooterBytes;
  if (footer.tiles_bytes > between_bytes || footer.index_bytes != between_bytes - footer.tiles_bytes) {
    return damaged(fmt::format("the packed file has {} bytes of tiles and index, but its footer claims {} and {}",
                               between_bytes, footer.tiles_bytes, footer.index_bytes));
  }
  if (footer.index_bytes > kMaxTileIndexBytes) {
    return damaged(fmt::format("the packed file's index claims {} bytes, and the limit is {}", footer.index_bytes,
                               kMaxTileIndexBytes));
  }
  return footer;
}

Result<TileIndex> parse_tile_index(std::string_view bytes, const Footer& footer) {
  Result<TileIndex> index = TileIndex::parse(bytes);
  if (!index || index->packed_bytes() == footer.tiles_bytes) return index;
  return damaged(fmt::format("the packed file has {} bytes of tiles, but its index is of {}", footer.tiles_bytes,
                             index->packed_bytes()));
}

Result<File> open_original(const Engine& engine, const File& stored, uint64_t stored_bytes, Options options) {
  options.at_end = AtEnd::fail;
  options.on_progress = nullptr;  // A caller counts bytes of the original.
  const auto read = [&](uint64_t offset, uint64_t size_bytes) -> Result<std::string> {
    std::string bytes(size_bytes, '\0');
    const Result<Receipt> receipt = engine.read(stored, offset, {bytes.data(), bytes.size()}, options);
    if (!receipt) return receipt.error();
    return bytes;
  };
  const auto refusal = [&](const Error& cause) { return within("cannot load " + stored.name(), cause); };

  const uint64_t end_bytes = std::min(kFooterBytes, stored_bytes);
  const Result<std::string> end = read(stored_bytes - end_bytes, end_bytes);
  if (!end) return end.error();
  const Result<Footer> footer = parse_footer(*end, stored_bytes);
  if (!footer) return refusal(footer.error());
  const Result<std::string> index_bytes = read(footer->index_offset(), footer->index_bytes);
  if (!index_bytes) return index_bytes.error();
  Result<TileIndex> index = parse_tile_index(*index_bytes, *footer);
  if (!index) return refusal(index.error());
  return unpacked(stored, kPreambleBytes, *std::move(index));
}

}  // namespace headrace::safetensors

#pragma once

// The container of a packed safetensors file. docs/packed-format.md has the format.
//
//     preamble | tiles | index | footer

#include "headrace/engine.hpp"

namespace headrace::safetensors {

inline constexpr uint64_t kPreambleBytes = 16;
inline constexpr uint64_t kFooterBytes = 24;
/// It bounds the memory that a footer can ask for, and is enough for an original of some terabytes.
inline constexpr uint64_t kMaxTileIndexBytes = uint64_t{1} << 30;

/// What comes before the tiles.
std::string packed_preamble();
/// What comes after them: the index and the footer.
Result<std::string> packed_trailer(const TileIndex& index);

/// `start` is the beginning of a file for which is_packed() holds. Another version is Errc::unsupported.
Status check_preamble(std::string_view start);

struct Footer {
  uint64_t tiles_bytes = 0;
  uint64_t index_bytes = 0;

  uint64_t index_offset() const { return kPreambleBytes + tiles_bytes; }
};

/// `end` is the file's last kFooterBytes, or all of a shorter file. What it returns accounts for every byte of the
/// file.
Result<Footer> parse_footer(std::string_view end, uint64_t file_bytes);
/// Takes the bytes that the footer points to.
Result<TileIndex> parse_tile_index(std::string_view bytes, const Footer& footer);

/// The original of a file whose preamble has been checked. This reads its footer and its index.
Result<File> open_original(const Engine& engine, const File& stored, uint64_t stored_bytes, Options options);

}  // namespace headrace::safetensors

#pragma once

// Lossless packing of floating-point numbers, so that fewer bytes cross the disk, the network and the link. The bytes
// are cut into tiles, each of which is coded and checksummed by itself. docs/packed-format.md has the format, and
// headrace/safetensors.hpp packs whole models.
//
//     auto indexes = engine.pack(list, sections, scratch);         // Then write the scratch memory and the index.
//     File view = headrace::unpacked(file, offset, *TileIndex::parse(index));
//     auto receipt = engine.read(view, 0, buffer);                 // Reads only the tiles that it needs.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "headrace/file.hpp"

namespace headrace {

namespace codec {
class Index;
}

/// What a run of bytes holds, which tells the codec where the exponents are. Every bit pattern survives, whichever is
/// named. The numbers are those of the stored format.
enum class Element : uint8_t { opaque = 0, bf16 = 1, f16 = 2, f32 = 3, f8_e4m3 = 4, f8_e5m2 = 5 };

inline constexpr uint64_t kTileBytes = 16384;

/// Consecutive bytes of one kind. Each section begins a new tile.
struct Section {
  uint64_t size_bytes = 0;
  Element element = Element::opaque;
};

/// The most that these take when packed: each is padded to a multiple of 16 bytes, and grows no further.
HEADRACE_API uint64_t most_packed_bytes(std::span<const Section> sections);

/// The sections of some packed bytes, and the length and checksum of each tile. The tiles lie end to end.
class HEADRACE_API TileIndex {
 public:
  TileIndex();
  TileIndex(TileIndex&&) noexcept;
  TileIndex& operator=(TileIndex&&) noexcept;
  ~TileIndex();

  /// Takes what serialize() gave, and no byte more. Damage is an error for which is_checksum_mismatch() holds. It takes
  /// memory in proportion to `bytes`, whatever they claim.
  static Result<TileIndex> parse(std::string_view bytes);
  /// With a checksum of its own. Fails only if the library that computes CRCs cannot be loaded.
  Result<std::string> serialize() const;

  uint64_t size_bytes() const;    ///< Of the original.
  uint64_t packed_bytes() const;  ///< Of the tiles.

  /// Adds the tiles that follow these. A section that was packed in parts of whole tiles becomes one again.
  void append(const TileIndex& next);

 private:
  friend class codec::Index;
  std::unique_ptr<codec::Index> index_;
};

/// The original bytes of the tiles that lie in `stored`, a file or an object, from `offset` on. It can only be read,
/// but in every way that any File can. Tiles that go to a GPU cross the link packed and are decoded there, unless long
/// kernels fill it or a stream waits for them; all others are decoded on the CPU.
///
/// Each tile is verified. A damaged one gives an error for which is_checksum_mismatch() holds. Receipts count the
/// original bytes, name the route of the packed ones, and tell in their detail where those were decoded. `offset` must
/// be a multiple of 16.
HEADRACE_API Result<File> unpacked(File stored, uint64_t offset, TileIndex index);

}  // namespace headrace

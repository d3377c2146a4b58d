#include "codec/index.hpp"

#include <algorithm>
#include <cassert>
#include <cstring>
#include <numeric>

#include "base/align.hpp"
#include "os/crc32.hpp"

namespace headrace {
namespace codec {
namespace {

constexpr uint32_t kIndexVersion = 1;
constexpr size_t kSectionEntryBytes = sizeof(uint64_t);  // The size, with the element in its top byte.
constexpr unsigned kElementShift = 56;
constexpr size_t kTileEntryBytes = sizeof(uint32_t) + sizeof(uint16_t);
constexpr size_t kLeastIndexBytes = 3 * sizeof(uint32_t);  // The version, the count of sections and the CRC.

Error damaged_index(std::string_view cause) {
  return {Errc::io_error, "the index of the tiles is damaged: " + std::string(cause), EBADMSG};
}

template <typename Word>
void put_words(std::string& bytes, std::span<const Word> words) {
  bytes.append(reinterpret_cast<const char*>(words.data()), words.size_bytes());
}

template <typename Word>
void put_word(std::string& bytes, Word word) {
  put_words<Word>(bytes, {&word, 1});
}

template <typename Word>
void take_words(std::string_view& bytes, std::span<Word> words) {
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(words.data()), words.size_bytes()));
}

template <typename Word>
Word take_word(std::string_view& bytes) {
  Word word = 0;
  take_words<Word>(bytes, {&word, 1});
  return word;
}

uint32_t crc_of_text(std::string_view bytes) { return os::extend_crc32(0, std::as_bytes(std::span(bytes))); }

}  // namespace

Result<Index> Index::parse(std::string_view bytes) {
  if (const Status loaded = os::load_crc32(); !loaded) return loaded.error();
  if (bytes.size() < kLeastIndexBytes) return damaged_index("it is too short");
  std::string_view last = bytes.substr(bytes.size() - sizeof(uint32_t));
  bytes.remove_suffix(last.size());
  if (take_word<uint32_t>(last) != crc_of_text(bytes)) return damaged_index("it does not match its checksum");
  if (const auto version = take_word<uint32_t>(bytes); version != kIndexVersion) {
    return Error{Errc::unsupported,
                 "its tiles are of version " + std::to_string(version) + ", which needs a later Headrace"};
  }

  Index index;
  const auto sections = take_word<uint32_t>(bytes);
  if (sections > bytes.size() / kSectionEntryBytes) return damaged_index("it is too short for its sections");
  const size_t tile_bytes = bytes.size() - sections * kSectionEntryBytes;
  for (uint32_t section = 0; section < sections; ++section) {
    const auto entry = take_word<uint64_t>(bytes);
    if (entry >> kElementShift >= kElementCount) return damaged_index("a section is of no known element");
    index.add_section({entry % (uint64_t{1} << kElementShift), static_cast<Element>(entry >> kElementShift)});
    if (index.tile_count_ > tile_bytes / kTileEntryBytes) return damaged_index("it is too short for its tiles");
  }
  if (index.tile_count_ * kTileEntryBytes != tile_bytes) return damaged_index("it is too long for its tiles");
  index.crcs_.resize(index.tile_count_);
  index.lengths_.resize(index.tile_count_);
  take_words<uint32_t>(bytes, index.crcs_);
  take_words<uint16_t>(bytes, index.lengths_);
  if (!index.has_possible_lengths()) return damaged_index("a tile has a length that it cannot have");
  index.mark_from(0);
  return index;
}

/// No tile shrinks to half, so an index cannot claim an original much larger than its tiles.
bool Index::has_possible_lengths() const {
  bool possible = true;
  for (const auto& [section, offset, first_tile] : sections_) {
    for (uint64_t done = 0; done < section.size_bytes; done += kTileBytes) {
      const auto size_bytes = static_cast<uint32_t>(std::min(kTileBytes, section.size_bytes - done));
      const uint32_t length = lengths_[first_tile + done / kTileBytes];
      possible &= length % kTileAlignment == 0 && length <= padded(size_bytes) && 2 * length > size_bytes;
    }
  }
  return possible;
}

Result<std::string> Index::serialize() const {
  if (const Status loaded = os::load_crc32(); !loaded) return loaded.error();
  std::string bytes;
  bytes.reserve(kLeastIndexBytes + sections_.size() * kSectionEntryBytes + tile_count_ * kTileEntryBytes);
  put_word(bytes, kIndexVersion);
  put_word(bytes, static_cast<uint32_t>(sections_.size()));
  for (const auto& [section, offset, first_tile] : sections_) {
    put_word(bytes, section.size_bytes | uint64_t{static_cast<uint8_t>(section.element)} << kElementShift);
  }
  put_words<uint32_t>(bytes, crcs_);
  put_words<uint16_t>(bytes, lengths_);
  put_word(bytes, crc_of_text(bytes));
  return bytes;
}

void Index::add_section(const Section& section) {
  Section* last = sections_.empty() ? nullptr : &sections_.back().section;
  if (last != nullptr && last->element == section.element && last->size_bytes % kTileBytes == 0) {
    last->size_bytes += section.size_bytes;
  } else if (section.size_bytes != 0) {
    sections_.push_back({section, size_bytes_, tile_count_});
  }
  size_bytes_ += section.size_bytes;
  tile_count_ += divide_up(section.size_bytes, kTileBytes);
}

void Index::mark_from(size_t first) {
  assert(lengths_.size() == tile_count_);
  for (size_t number = first; number < tile_count_; ++number) {
    if (number % kTilesPerMark == 0) marks_.push_back(packed_bytes_);
    packed_bytes_ += lengths_[number];
  }
}

void Index::add(const Section& section, std::span<const TileSummary> tiles) {
  add_section(section);
  for (const auto& [packed_bytes, crc] : tiles) {
    lengths_.push_back(static_cast<uint16_t>(packed_bytes));
    crcs_.push_back(crc);
  }
  mark_from(tile_count_ - tiles.size());
}

void Index::append(const Index& next) {
  if (&next == this) return append(Index(next));
  for (const PlacedSection& placed : next.sections_) add_section(placed.section);
  crcs_.insert(crcs_.end(), next.crcs_.begin(), next.crcs_.end());
  lengths_.insert(lengths_.end(), next.lengths_.begin(), next.lengths_.end());
  mark_from(tile_count_ - next.tile_count_);
}

Tile Index::find(uint64_t offset) const {
  assert(offset < size_bytes_);
  const auto placed = std::ranges::upper_bound(sections_, offset, {}, &PlacedSection::offset) - 1;
  const size_t number = placed->first_tile + (offset - placed->offset) / kTileBytes;
  const std::span since_mark = std::span(lengths_).first(number).last(number % kTilesPerMark);
  return tile_at(number, placed - sections_.begin(),
                 std::accumulate(since_mark.begin(), since_mark.end(), marks_[number / kTilesPerMark]));
}

uint64_t Index::end_of_run(uint64_t offset, uint64_t end, uint64_t most_packed_bytes) const {
  assert(offset < end && end <= size_bytes_ && most_packed_bytes >= kTileBytes);
  const uint64_t limit = find(offset).packed_offset + most_packed_bytes;
  if (find(end - 1).packed_end() <= limit) return end;

  // The first tile that does not fit is the one that has the packed byte at the limit.
  const auto mark = std::ranges::upper_bound(marks_, limit) - 1;
  size_t number = (mark - marks_.begin()) * kTilesPerMark;
  for (uint64_t at = *mark + lengths_[number]; at <= limit;) at += lengths_[++number];
  const auto placed = std::ranges::upper_bound(sections_, number, {}, &PlacedSection::first_tile) - 1;
  return placed->offset + (number - placed->first_tile) * kTileBytes;
}

}  // namespace codec

uint64_t most_packed_bytes(std::span<const Section> sections) {
  uint64_t bytes = 0;
  for (const Section& section : sections) bytes += align_up(section.size_bytes, codec::kTileAlignment);
  return bytes;
}

TileIndex::TileIndex() : index_(std::make_unique<codec::Index>()) {}
TileIndex::TileIndex(TileIndex&&) noexcept = default;
TileIndex& TileIndex::operator=(TileIndex&&) noexcept = default;
TileIndex::~TileIndex() = default;

Result<TileIndex> TileIndex::parse(std::string_view bytes) {
  Result<codec::Index> parsed = codec::Index::parse(bytes);
  if (!parsed) return parsed.error();
  TileIndex index;
  *index.index_ = *std::move(parsed);
  return index;
}

Result<std::string> TileIndex::serialize() const { return index_->serialize(); }
uint64_t TileIndex::size_bytes() const { return index_->size_bytes(); }
uint64_t TileIndex::packed_bytes() const { return index_->packed_bytes(); }
void TileIndex::append(const TileIndex& next) { index_->append(*next.index_); }

}  // namespace headrace

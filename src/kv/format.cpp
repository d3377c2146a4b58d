#include "kv/format.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <xxhash.h>

#include <algorithm>
#include <climits>

#include "base/align.hpp"
#include "kv/words.hpp"

namespace headrace::kv {
namespace {

constexpr uint32_t kPlainVersion = 1;
constexpr uint32_t kPackedVersion = 2;
constexpr size_t kMostKeyBytes = 4096;
constexpr size_t kMostNameSpaceBytes = 4096;
constexpr uint32_t kMostPagesPerEntry = 4096;
// vLLM's key is a block's hash, and then the number of its group of layers with the high byte first.
constexpr size_t kVllmGroupBytes = 4;
constexpr size_t kMostVllmHashBytes = 64;

struct PageRecord {
  uint32_t check = 0;  // The page's CRC-32. In a packed entry, whose tiles have the CRCs, it is the page's number.
  uint32_t is_present = 0;
};

struct Footer {
  uint64_t page_bytes = 0;
  uint32_t pages = 0;
  uint32_t key_bytes = 0;
  uint32_t name_space_bytes = 0;
  uint32_t layout_bytes = 0;
  uint32_t version = 0;
  std::array<char, 4> magic = kEntryMagic;
};
static_assert(sizeof(Footer) == 32);

Error bad_option(std::string message) { return {Errc::invalid_argument, std::move(message)}; }

std::string hex_of(std::string_view bytes) {
  const std::span unsigned_bytes(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  return fmt::format("{:02x}", fmt::join(unsigned_bytes, ""));
}

std::string digest_of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

/// "32*2[2,16,8,128]": so many arrays, whose items are so long, and whose pages have this shape. The strides and the
/// number of pages are left out, since they do not change an entry's bytes.
std::string describe_arrays(std::span<const Array> arrays, size_t dimension) {
  std::vector<std::pair<size_t, std::string>> runs;
  for (const Array& array : arrays) {
    std::vector<uint64_t> shape;
    for (size_t at = 0; at < array.dimensions.size(); ++at) {
      if (at != dimension) shape.push_back(array.dimensions[at].count);
    }
    std::string kind = fmt::format("{}[{}]", array.item_bytes, fmt::join(shape, ","));
    if (runs.empty() || runs.back().second != kind) runs.emplace_back(0, std::move(kind));
    ++runs.back().first;
  }
  std::string text;
  for (const auto& [count, kind] : runs) text += fmt::format(" {}*{}", count, kind);
  return text;
}

bool is_plain_folder_name(std::string_view name) {
  const bool has_separator = name.find_first_of(std::string_view("/\0", 2)) != std::string_view::npos;
  return !has_separator && name != "." && name != ".." && name.size() <= NAME_MAX;
}

}  // namespace

Result<Format> Format::of(std::span<const Array> arrays, size_t dimension, uint64_t page_bytes,
                          const KVOptions& options) {
  if (page_bytes == 0) return bad_option("the pages are empty");
  if (options.pages_per_entry == 0 || options.pages_per_entry > kMostPagesPerEntry) {
    return bad_option(fmt::format("an entry has 1 to {} pages, not {}", kMostPagesPerEntry, options.pages_per_entry));
  }
  if (page_bytes > INT64_MAX / 2 / options.pages_per_entry) return bad_option("no file can hold such an entry");
  if (options.name_space.size() > kMostNameSpaceBytes) {
    return bad_option(
        fmt::format("a namespace has up to {} bytes, not {}", kMostNameSpaceBytes, options.name_space.size()));
  }
  if (!is_plain_folder_name(options.vllm_folder)) {
    return bad_option(fmt::format("'{}' cannot be the name of a folder", options.vllm_folder));
  }

  Format format;
  format.page_bytes_ = page_bytes;
  format.pages_per_entry_ = options.pages_per_entry;
  format.has_vllm_names_ = !options.vllm_folder.empty();
  format.name_space_ = options.name_space;
  format.layout_ = options.dtype + describe_arrays(arrays, dimension);
  format.folder_ = format.has_vllm_names_ ? options.vllm_folder : digest_of(format.identify("", kPlainVersion));
  return format;
}

uint64_t Format::trailer_bytes(std::string_view key) const {
  return pages_per_entry_ * sizeof(PageRecord) + key.size() + name_space_.size() + layout_.size() + sizeof(Footer);
}

Status Format::check_key(std::string_view key) const {
  const size_t least = has_vllm_names_ ? kVllmGroupBytes + 1 : 1;
  const size_t most = has_vllm_names_ ? kVllmGroupBytes + kMostVllmHashBytes : kMostKeyBytes;
  if (key.size() >= least && key.size() <= most) return {};
  return bad_option(fmt::format("a key has {} to {} bytes, not {}", least, most, key.size()));
}

std::string Format::name_of(std::string_view key) const {
  if (!has_vllm_names_) {
    const std::string digest = digest_of(key);
    return fmt::format("{}/{:.2}/{}.kv", folder_, digest, digest);
  }
  const std::string hash = hex_of(key.substr(0, key.size() - kVllmGroupBytes));
  uint32_t group = 0;
  for (const unsigned char byte : key.substr(key.size() - kVllmGroupBytes)) group = group << 8 | byte;
  return fmt::format("{}/{:.3}/{:.2}_g{}/{}.bin", folder_, hash, hash.substr(std::min<size_t>(3, hash.size())), group,
                     hash);
}

std::string Format::identify(std::string_view key, uint32_t version) const {
  std::string bytes = std::string(key) + name_space_ + layout_;
  append_words(bytes, Footer{.page_bytes = page_bytes_,
                             .pages = pages_per_entry_,
                             .key_bytes = static_cast<uint32_t>(key.size()),
                             .name_space_bytes = static_cast<uint32_t>(name_space_.size()),
                             .layout_bytes = static_cast<uint32_t>(layout_.size()),
                             .version = version});
  return bytes;
}

std::string Format::make_trailer(std::string_view key, const PageSums& sums) const {
  std::string trailer;
  for (const std::optional<uint32_t>& sum : sums) append_words(trailer, sum ? PageRecord{*sum, 1} : PageRecord());
  return trailer + identify(key, kPlainVersion);
}

std::optional<PageSums> Format::read_trailer(std::string_view key, std::string_view trailer) const {
  if (trailer.size() != trailer_bytes(key) || !trailer.ends_with(identify(key, kPlainVersion))) return std::nullopt;
  PageSums sums;
  for (uint32_t page = 0; page < pages_per_entry_; ++page) {
    const auto record = words_at<PageRecord>(trailer, page * sizeof(PageRecord));
    if (record.is_present > 1) return std::nullopt;
    sums.push_back(record.is_present != 0 ? std::optional(record.check) : std::nullopt);
  }
  return sums;
}

std::optional<std::string> Format::make_packed_tail(std::string_view key, std::span<const uint64_t> ids,
                                                    const TileIndex& index) const {
  Result<std::string> tail = index.serialize();
  if (!tail) return std::nullopt;
  append_words(*tail, static_cast<uint32_t>(tail->size()));
  const uint64_t used_bytes = index.packed_bytes() + tail->size();
  if (used_bytes + kSavedStepBytes > payload_bytes()) return std::nullopt;
  tail->insert(0, (payload_bytes() - used_bytes) % kSavedStepBytes, '\0');
  for (uint32_t page = 0; page < pages_per_entry_; ++page) {
    append_words(*tail, ids[page] != KVStore::kNoPage ? PageRecord{page, 1} : PageRecord());
  }
  return *tail + identify(key, kPackedVersion);
}

// An index of one section takes 20 bytes and 6 for each tile, and its length takes 4.
uint64_t Format::most_packed_tail_bytes(std::string_view key) const {
  return 24 + 6 * divide_up(payload_bytes(), kTileBytes) + trailer_bytes(key);
}

Result<PackedTail> Format::read_packed_tail(std::string_view key, std::string_view tail) const {
  const Error foreign{Errc::io_error, std::string(kForeignTrailer), EBADMSG};
  if (tail.size() < trailer_bytes(key) + sizeof(uint32_t) || !tail.ends_with(identify(key, kPackedVersion)))
    return foreign;
  const size_t records_at = tail.size() - trailer_bytes(key);
  std::vector<bool> has_page;
  for (uint32_t page = 0; page < pages_per_entry_; ++page) {
    const auto [number, is_present] = words_at<PageRecord>(tail, records_at + page * sizeof(PageRecord));
    if (is_present > 1 || number != page * is_present) return foreign;
    has_page.push_back(is_present != 0);
  }
  const size_t index_end = records_at - sizeof(uint32_t);
  const auto index_bytes = words_at<uint32_t>(tail, index_end);
  if (index_bytes > index_end) return foreign;
  Result<TileIndex> index = TileIndex::parse(tail.substr(index_end - index_bytes, index_bytes));
  if (!index) return index.error();
  if (index->size_bytes() != std::ranges::count(has_page, true) * page_bytes_) return foreign;
  return PackedTail{*std::move(index), std::move(has_page)};
}

bool is_entry_name(std::string_view file_name) {
  const size_t digits = file_name.find_first_not_of("0123456789abcdef");
  if (digits == std::string_view::npos) return false;
  const std::string_view suffix = file_name.substr(digits);
  if (suffix == ".kv") return digits == 32;
  return suffix == ".bin" && digits != 0 && digits % 2 == 0 && digits <= 2 * kMostVllmHashBytes;
}

}  // namespace headrace::kv

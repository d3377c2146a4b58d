#include "kv/page_packer.hpp"

#include "headrace/units.hpp"

namespace headrace::kv {
namespace {

// Each thread that saves keeps this much, or one entry's worth. It is enough files at once to keep several cores
// writing.
constexpr uint64_t kPackedAtOnceBytes = 16 * kMiB;

/// A save's receipt counts the bytes of the pages, as a load's does.
Result<Receipt> receipt_for_pages(const Result<Receipt>& tiles, uint64_t page_bytes) {
  if (!tiles) return tiles;
  Leg leg = tiles->legs().front();
  leg.bytes = page_bytes;
  Receipt receipt(tiles->device());
  receipt.add(leg, "packed");
  receipt.add_retries(tiles->retries());
  receipt.set_verified(tiles->verified());
  return receipt;
}

}  // namespace

Pool<Memory>::Lease PagePacker::lease_scratch(size_t entries) {
  if (Pool<Memory>::Lease idle = scratches_.take()) return idle;
  const std::vector<Section> sections(entries, {pages_.format().payload_bytes(), element_});
  Result<Memory> memory = pages_.engine().allocate(device_, most_packed_bytes(sections));
  return memory ? scratches_.add(std::make_unique<Memory>(*std::move(memory))) : nullptr;
}

std::vector<size_t> PagePacker::write(std::span<Entry* const> entries, std::span<const Source> targets,
                                      const Options& options) {
  const size_t at_once = std::clamp<uint64_t>(kPackedAtOnceBytes / pages_.format().payload_bytes(), 1, 32);
  const Pool<Memory>::Lease scratch =
      element_ != Element::opaque && !entries.empty() ? lease_scratch(at_once) : nullptr;
  std::vector<size_t> plain;
  for (size_t first = 0; first < entries.size(); first += at_once) {
    const size_t count = std::min(at_once, entries.size() - first);
    const std::vector<bool> is_packed =
        scratch ? write_some(entries.subspan(first, count), targets.subspan(first, count), *scratch, options)
                : std::vector<bool>(count);
    for (size_t index = 0; index < count; ++index) {
      if (!is_packed[index]) plain.push_back(first + index);
    }
  }
  return plain;
}

Result<std::vector<TileIndex>> PagePacker::pack(std::span<Entry* const> entries, Buffer scratch,
                                                const Options& options) const {
  const uint64_t page_bytes = pages_.format().page_bytes();
  std::vector<uint64_t> ids;
  std::vector<uint64_t> offsets;
  std::vector<Section> sections;
  for (const Entry* entry : entries) {
    Section& section = sections.emplace_back(Section{0, element_});
    for (const uint64_t id : entry->ids) {
      if (id == KVStore::kNoPage) continue;
      offsets.push_back(ids.size() * page_bytes);
      ids.push_back(id);
      section.size_bytes += page_bytes;
    }
  }
  RangeList list;
  if (const Status added = list.add_pages(list.add_source(File()), offsets, pages_.layout(), ids); !added)
    return added.error();
  return pages_.engine().pack(list, sections, scratch, options);
}

std::vector<bool> PagePacker::write_some(std::span<Entry* const> entries, std::span<const Source> targets,
                                         const Memory& scratch, const Options& options) const {
  std::vector<bool> is_packed(entries.size());
  // A cause that is not the packing's own, such as a deadline, fails the plain write too, which reports it.
  const Result<std::vector<TileIndex>> indexes = pack(entries, scratch.buffer(), options);
  if (!indexes) return is_packed;

  std::vector<std::string> tails(entries.size());
  RangeList list;
  for (size_t index = 0, at = 0; index < entries.size(); at += (*indexes)[index++].packed_bytes()) {
    Entry& entry = *entries[index];
    const TileIndex& tiles = (*indexes)[index];
    std::optional<std::string> tail = pages_.format().make_packed_tail(entry.key, entry.ids, tiles);
    if (!tail) continue;
    is_packed[index] = true;
    tails[index] = *std::move(tail);
    entry.size_bytes = tiles.packed_bytes() + tails[index].size();
    const RangeList::SourceId target = list.add_source(targets[index]);
    list.add(target, 0, scratch.buffer(at, tiles.packed_bytes()));
    list.add(target, tiles.packed_bytes(), {tails[index].data(), tails[index].size()});
  }

  Options quiet = options;
  quiet.on_progress = nullptr;
  quiet.checksum = false;
  const std::vector<Result<Receipt>> outcomes = pages_.engine().write(list, quiet);
  for (size_t index = 0, next = 0; index < entries.size(); ++index) {
    if (!is_packed[index]) continue;
    const Result<Receipt>& of_tiles = outcomes[next++];
    const Result<Receipt>& of_tail = outcomes[next++];
    Result<Receipt>& outcome = entries[index]->outcome;
    outcome = of_tail ? receipt_for_pages(of_tiles, (*indexes)[index].size_bytes()) : of_tail.error();
    if (outcome && options.on_progress) options.on_progress(outcome->bytes());
  }
  return is_packed;
}

}  // namespace headrace::kv

#include "kv/page_io.hpp"

#include <fmt/format.h>

#include <cassert>

namespace headrace::kv {
namespace {

/// Adds a page's outcome to its entry's.
void add_outcome(Entry& entry, const Result<Receipt>& page) {
  if (!entry.outcome) return;
  if (!page) {
    entry.outcome = page.error();
  } else if (entry.outcome->bytes() == 0) {
    entry.outcome = page;
  } else {
    entry.outcome->add(*page);
  }
}

Error explain_read_failure(const File& file, const Error& error) {
  // On NFS, a file that another host evicts is gone for those who have it open too.
  if (error.system_error == ESTALE) return Error::from_errno(ENOENT, "cannot read the KV entry " + file.name());
  // Its size was right a moment ago.
  const bool is_short = error.code == Errc::end_of_file || error.code == Errc::truncated;
  return is_short ? damaged(file.name(), "it was cut short while it was being read") : error;
}

}  // namespace

PageIo::PageIo(Engine engine, PageLayout layout, Format format)
    : engine_(std::move(engine)),
      layout_(std::move(layout)),
      format_(std::move(format)),
      zeros_(format_.pages_per_entry() > 1 ? format_.page_bytes() : 0) {}

void PageIo::add_page(RangeList& list, RangeList::SourceId source, uint64_t offset, uint64_t id) const {
  [[maybe_unused]] const Status added = list.add_pages(source, {&offset, 1}, layout_, {&id, 1});
  assert(added && "ids are checked at the call");
}

Result<PageIo::Contents> PageIo::plain_contents(const Opened& opened, std::string_view trailer) const {
  std::optional<PageSums> sums = format_.read_trailer(opened.entry->key, trailer);
  if (!sums) return damaged(opened.file.name(), kForeignTrailer);
  Contents contents{.file = opened.file, .sums = *std::move(sums)};
  for (const std::optional<uint32_t>& sum : contents.sums) {
    contents.offsets.push_back(sum ? std::optional(contents.offsets.size() * format_.page_bytes()) : std::nullopt);
  }
  return contents;
}

Result<PageIo::Contents> PageIo::packed_contents(const Opened& opened, std::string_view tail) const {
  Result<PackedTail> parsed = format_.read_packed_tail(opened.entry->key, tail);
  const Result<File> pages = parsed ? unpacked(opened.file, 0, std::move(parsed->index)) : parsed.error();
  if (!pages)
    return is_checksum_mismatch(pages.error()) ? damaged(opened.file.name(), pages.error().message) : pages.error();
  Contents contents{.file = *pages, .is_packed = true};
  for (uint64_t pages_before = 0; const bool has_page : parsed->has_page) {
    contents.offsets.push_back(has_page ? std::optional(pages_before++ * format_.page_bytes()) : std::nullopt);
  }
  return contents;
}

Result<PageIo::Contents> PageIo::contents_of(const Opened& opened, std::string_view trailer, bool is_packed) const {
  Result<Contents> contents = is_packed ? packed_contents(opened, trailer) : plain_contents(opened, trailer);
  for (size_t slot = 0; contents && slot < opened.entry->ids.size(); ++slot) {
    if (opened.entry->ids[slot] == KVStore::kNoPage || contents->offsets[slot]) continue;
    return damaged(opened.file.name(), fmt::format("it was saved without its page {}", slot));
  }
  return contents;
}

std::vector<std::optional<PageIo::Contents>> PageIo::read_trailers(std::span<const Opened> all, Options options) const {
  std::vector<std::string> trailers(all.size());
  std::vector<bool> is_packed(all.size());
  std::vector<ReadRange> ranges;
  for (size_t index = 0; const auto& [entry, file] : all) {
    const Result<uint64_t> size_bytes = file.size();
    std::string& trailer = trailers[index];
    if (!size_bytes) {
      entry->outcome = explain_read_failure(file, size_bytes.error());
    } else if (!entry->may_have_size(*size_bytes)) {
      entry->outcome = damaged(file.name(), fmt::format("it has {} bytes, not {}", *size_bytes, entry->size_bytes));
    } else {
      is_packed[index] = *size_bytes != entry->size_bytes;
      trailer.resize(is_packed[index] ? std::min(*size_bytes, format_.most_packed_tail_bytes(entry->key))
                                      : format_.trailer_bytes(entry->key));
    }
    ranges.push_back({file, entry->outcome ? *size_bytes - trailer.size() : 0, {trailer.data(), trailer.size()}});
    ++index;
  }
  options.live_stats = false;
  options.on_progress = nullptr;
  options.after_events.clear();
  const std::vector<Result<Receipt>> outcomes = engine_.read(ranges, options);

  std::vector<std::optional<Contents>> all_contents(all.size());
  for (size_t index = 0; index < all.size(); ++index) {
    const auto& [entry, file] = all[index];
    if (!entry->outcome) continue;
    Result<Contents> contents = outcomes[index] ? contents_of(all[index], trailers[index], is_packed[index])
                                                : explain_read_failure(file, outcomes[index].error());
    if (contents) {
      all_contents[index] = *std::move(contents);
    } else {
      entry->outcome = contents.error();
    }
  }
  return all_contents;
}

void PageIo::read(std::span<const Opened> all, bool verify, const Options& options) const {
  const std::vector<std::optional<Contents>> contents = read_trailers(all, options);
  for (const bool packed : {false, true}) {
    Options own = options;
    own.checksum = verify && !packed;  // Tiles are verified as they are decoded.
    read_pages(all, contents, packed, own);
  }
}

void PageIo::read_pages(std::span<const Opened> all, std::span<const std::optional<Contents>> contents, bool packed,
                        const Options& options) const {
  RangeList list;
  std::vector<std::pair<size_t, size_t>> pages;  // Each range's entry and slot.
  for (size_t index = 0; index < all.size(); ++index) {
    if (!contents[index] || contents[index]->is_packed != packed) continue;
    const RangeList::SourceId source = list.add_source(contents[index]->file);
    for (size_t slot = 0; const uint64_t id : all[index].entry->ids) {
      if (id != KVStore::kNoPage) {
        add_page(list, source, *contents[index]->offsets[slot], id);
        pages.emplace_back(index, slot);
      }
      ++slot;
    }
  }
  if (pages.empty()) return;

  std::vector<Result<Receipt>> outcomes = engine_.read(list, options);
  for (size_t range = 0; const auto& [index, slot] : pages) {
    const auto& [entry, file] = all[index];
    Result<Receipt>& outcome = outcomes[range++];
    if (!outcome) {
      outcome = explain_read_failure(file, outcome.error());
    } else if (options.checksum && outcome->crc32() != contents[index]->sums[slot]) {
      outcome = damaged(file.name(), fmt::format("its page {} does not match its checksum", slot));
    } else {
      outcome->set_verified(options.checksum || packed);
    }
    add_outcome(*entry, outcome);
  }
}

void PageIo::add_for_writing(RangeList& list, RangeList::SourceId target, const Entry& entry) const {
  for (size_t slot = 0; slot < entry.ids.size(); ++slot) {
    if (entry.ids[slot] != KVStore::kNoPage) {
      add_page(list, target, slot * format_.page_bytes(), entry.ids[slot]);
    } else {
      list.add(target, slot * format_.page_bytes(), {zeros_.data(), zeros_.size()});
    }
  }
}

std::vector<std::string> PageIo::write(std::span<const Opened> all, const Options& options) const {
  RangeList list;
  for (const auto& [entry, file] : all) add_for_writing(list, list.add_source(file), *entry);
  Options summed = options;
  summed.checksum = true;
  const std::vector<Result<Receipt>> outcomes = engine_.write(list, summed);

  std::vector<std::string> trailers;
  for (auto outcome = outcomes.begin(); const auto& [entry, file] : all) {
    PageSums sums;
    for (const uint64_t id : entry->ids) {
      const Result<Receipt>& page = *outcome++;
      if (!page || id != KVStore::kNoPage) add_outcome(*entry, page);
      sums.push_back(page && id != KVStore::kNoPage ? page->crc32() : std::nullopt);
    }
    trailers.push_back(entry->outcome ? format_.make_trailer(entry->key, sums) : "");
  }
  return trailers;
}

}  // namespace headrace::kv

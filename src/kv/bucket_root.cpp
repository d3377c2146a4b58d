#include "kv/bucket_root.hpp"

#include "os/sink_file.hpp"

namespace headrace::kv {

Result<bool> BucketRoot::holds(const Entry& entry, const StopCondition& stop) {
  const Result<File> file = open(entry, stop);
  const Result<uint64_t> size_bytes = file ? file->size() : file.error();
  if (size_bytes) return entry.may_have_size(*size_bytes);
  if (size_bytes.error().code == Errc::not_found) return false;
  return size_bytes.error();
}

Result<File> BucketRoot::open(const Entry& entry, const StopCondition& stop) {
  return backend_->open(path_of(entry.name), {}, stop);
}

Status BucketRoot::discard(const Entry& entry, const File& /*file*/, const StopCondition& stop) {
  return backend_->remove(path_of(entry.name), stop);
}

/// An object is written in one call, trailer and all. So the pages first go to nowhere, for their checksums.
std::vector<std::string> BucketRoot::make_trailers(std::span<Entry* const> entries, Options options) const {
  std::vector<PageIo::Opened> sinks;
  for (Entry* entry : entries) sinks.push_back({entry, os::sink_file(path_of(entry->name))});
  options.live_stats = false;
  options.on_progress = nullptr;
  return pages_.write(sinks, options);
}

void BucketRoot::save(std::span<Entry* const> entries, const Options& options) {
  std::vector<Source> targets;
  for (const Entry* entry : entries) targets.push_back(Source::replaced(path_of(entry->name), backend_));
  std::vector<Entry*> plain;
  for (const size_t index : packer_.write(entries, targets, options)) plain.push_back(entries[index]);
  save_plain(plain, options);
}

void BucketRoot::save_plain(std::span<Entry* const> entries, const Options& options) const {
  const std::vector<std::string> trailers = make_trailers(entries, options);
  RangeList list;
  std::vector<Entry*> listed;
  for (size_t index = 0; Entry* entry : entries) {
    const std::string& trailer = trailers[index++];
    if (!entry->outcome) continue;
    const RangeList::SourceId target = list.add_source(Source::replaced(path_of(entry->name), backend_));
    pages_.add_for_writing(list, target, *entry);
    list.add(target, pages_.format().payload_bytes(), {trailer.data(), trailer.size()});
    listed.push_back(entry);
  }

  // All of an object's ranges fail if one does, so the trailer's outcome can be left out.
  const std::vector<Result<Receipt>> outcomes = pages_.engine().write(list, options);
  for (auto next = outcomes.begin(); Entry* entry : listed) {
    std::vector<Result<Receipt>> of_pages;
    for (const uint64_t id : entry->ids) {
      if (id != KVStore::kNoPage) of_pages.push_back(*next);
      ++next;
    }
    ++next;
    entry->outcome = total_of(of_pages);
  }
}

}  // namespace headrace::kv

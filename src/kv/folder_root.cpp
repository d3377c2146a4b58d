#include "kv/folder_root.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <deque>

#include "headrace/units.hpp"
#include "kv/entry_draft.hpp"
#include "os/open_file.hpp"

namespace headrace::kv {
namespace {

/// NFS says ESTALE of a file that another host has removed.
Error open_failure(int number, const std::string& path) {
  const bool is_gone = number == ESTALE || number == ENOTDIR;
  return Error::from_errno(is_gone ? ENOENT : number, "cannot open the KV entry " + path);
}

void fail_all(std::span<Entry* const> entries, const Error& cause) {
  for (Entry* entry : entries) entry->outcome = cause;
}

Result<os::Descriptor> claim_entry_folder(const Folder& folder, const std::string& name, const StopCondition& stop) {
  Result<Folder::EntryFolder> opened = folder.open_entry_folder(name);
  if (!opened) return opened.error();
  if (opened->was_unmarked) {
    Result<Ledger> ledger = Ledger::lock(folder, kLongestLedgerWait, stop);
    if (const Status reset = ledger ? ledger->reset() : ledger.error(); !reset) return reset.error();
  }
  return std::move(opened->descriptor);
}

}  // namespace

Result<bool> FolderRoot::prepare(const std::string& root, const Format& format,
                                 std::optional<uint64_t> capacity_bytes) {
  const uint64_t least_bytes = kLedgerCharge + charge_for(format.entry_bytes("k"));
  if (capacity_bytes && *capacity_bytes < least_bytes) {
    return Error{Errc::invalid_argument, fmt::format("a capacity of {} holds no entry: the first takes {} bytes",
                                                     format_size(*capacity_bytes), least_bytes)};
  }
  const Result<Folder> folder = Folder::open(root);
  if (!folder) return folder.error().code == Errc::no_space ? Result<bool>(false) : folder.error();
  if (faccessat(folder->descriptor(), ".", W_OK, AT_EACCESS) != 0) return folder->is_sticky();

  const Status ours = format.has_vllm_names() ? folder->check_not_foreign(format.folder()) : Status();
  if (!ours) return ours.error();
  const Result<os::Descriptor> entry_folder = claim_entry_folder(*folder, format.folder(), {});
  const Result<LedgerLock> lock =
      entry_folder ? LedgerLock::take(*folder, LedgerLock::Purpose::editing, {}, {}) : entry_folder.error();
  if (!lock && !was_dropped(lock.error())) return lock.error();
  return folder->is_sticky();
}

Result<struct stat> FolderRoot::examine(const std::string& path) const {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return open_failure(errno, path);
  if (!S_ISREG(status.st_mode) || (is_sticky_ && status.st_uid != geteuid())) return open_failure(ENOENT, path);
  return status;
}

Result<bool> FolderRoot::holds(const Entry& entry, const StopCondition& /*stop*/) {
  const Result<struct stat> status = examine(path_of(entry.name));
  if (status) return entry.may_have_size(status->st_size);
  // In a shared root, another user's new folder is private for a moment.
  const bool is_absent = status.error().code == Errc::not_found || status.error().code == Errc::permission_denied;
  return is_absent ? Result<bool>(false) : status.error();
}

Result<File> FolderRoot::open(const Entry& entry, const StopCondition& /*stop*/) {
  std::string path = path_of(entry.name);
  if (const Result<struct stat> found = examine(path); !found) return found.error();
  os::Descriptor file(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
  if (!file) return open_failure(errno, path);
  if (struct stat opened{}; is_sticky_ && (fstat(file.get(), &opened) != 0 || opened.st_uid != geteuid())) {
    return open_failure(ENOENT, path);
  }
  Result<File> made = os::OpenFile::make(
      {.descriptor = file.get(), .ownership = os::OpenFile::Ownership::adopted, .path = std::move(path)});
  if (made) file.release();
  return made;
}

void FolderRoot::mark_used(const Entry& entry) {
  const std::string path = path_of(entry.name);
  // Only its owner may choose a file's time. Whoever shares it may set it to now.
  if (utimensat(AT_FDCWD, path.c_str(), times_of(entry.stamp).data(), AT_SYMLINK_NOFOLLOW) != 0 && errno == EPERM) {
    utimensat(AT_FDCWD, path.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
  }
}

// The ledger goes on counting it until the next scan, since its size may no longer be the one that it was charged for.
Status FolderRoot::discard(const Entry& entry, const File& file, const StopCondition& /*stop*/) {
  const Result<struct stat> named = examine(path_of(entry.name));
  struct stat opened{};
  if (!named || fstat(file.descriptor(), &opened) != 0 || named->st_ino != opened.st_ino) return {};  // Replaced.
  const Result<Folder> folder = Folder::open(root_);
  const Result<bool> removed = folder ? folder->remove_entry(entry.name) : folder.error();
  return removed ? Status() : removed.error();
}

void FolderRoot::save(std::span<Entry* const> entries, const Options& options) {
  try_to_save(entries, options);
  for (Entry* entry : entries) {
    if (entry->outcome || entry->outcome.error().code != Errc::not_found) continue;
    entry->outcome = Error{Errc::busy, root_ + " was being removed during the save", EBUSY};
  }
}

void FolderRoot::try_to_save(std::span<Entry* const> entries, const Options& options) {
  const Result<Folder> folder = Folder::open(root_);
  const auto entry_folder =
      folder ? claim_entry_folder(*folder, pages_.format().folder(), stop_of(options)) : folder.error();
  if (!entry_folder) return fail_all(entries, entry_folder.error());

  for (const Entry* entry : entries) {
    const Result<struct stat> old = examine(path_of(entry->name));
    const bool is_damaged = old && (entry->is_known_damaged || !entry->may_have_size(old->st_size));
    if (is_damaged) static_cast<void>(folder->remove_entry(entry->name));
  }
  const size_t fitting = quota_.make_room_on_disk(*folder, entries, stop_of(options));
  fail_all(entries.subspan(fitting), Error::from_errno(ENOSPC, "cannot save in " + root_));
  write_and_admit(*folder, entry_folder->get(), entries.first(fitting), options);
}

std::vector<std::string> FolderRoot::write_pages(std::span<const PageIo::Opened> opened, const Options& options) const {
  std::vector<Entry*> entries;
  std::vector<Source> targets;
  for (const auto& [entry, file] : opened) {
    entries.push_back(entry);
    targets.emplace_back(file);
  }
  const std::vector<size_t> places = packer_.write(entries, targets, options);
  std::vector<PageIo::Opened> plain;
  plain.reserve(places.size());
  for (const size_t place : places) plain.push_back(opened[place]);
  std::vector<std::string> trailers(opened.size());
  for (size_t index = 0; std::string& trailer : pages_.write(plain, options))
    trailers[places[index++]] = std::move(trailer);
  return trailers;
}

void FolderRoot::write_and_admit(const Folder& folder, int entry_folder, std::span<Entry* const> entries,
                                 const Options& options) {
  std::deque<EntryDraft> all_drafts;
  std::vector<EntryDraft*> drafts;
  std::vector<PageIo::Opened> opened;
  for (Entry* entry : entries) {
    EntryDraft& draft = all_drafts.emplace_back(folder, entry_folder, *entry);
    if (const Status created = draft.create(); !created) {
      entry->outcome = created.error();
      continue;
    }
    drafts.push_back(&draft);
    opened.push_back({entry, draft.file()});
  }

  const std::vector<std::string> trailers = write_pages(opened, options);
  std::vector<Entry*> whole;
  std::vector<EntryDraft*> whole_drafts;
  for (size_t index = 0; index < opened.size(); ++index) {
    Entry& entry = *opened[index].entry;
    const Status finished = entry.outcome ? drafts[index]->finish(trailers[index]) : entry.outcome.error();
    if (!finished) {
      entry.outcome = finished.error();
      continue;
    }
    whole.push_back(&entry);
    whole_drafts.push_back(drafts[index]);
  }
  opened.clear();

  std::vector<Entry*> refused;
  std::ranges::copy_if(entries, std::back_inserter(refused), [](const Entry* entry) {
    return !entry->outcome && entry->outcome.error().code == Errc::no_space;
  });
  const auto publish = [&](size_t index) {
    Result<bool> is_new = whole_drafts[index]->publish();
    if (is_new && !*is_new) mark_used(*whole[index]);
    return is_new;
  };
  quota_.admit(folder, whole, publish, stop_of(options));
  quota_.evict_for(folder, refused, stop_of(options));
}

}  // namespace headrace::kv

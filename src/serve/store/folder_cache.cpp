#include "serve/store/folder_cache.hpp"

#include <algorithm>
#include <chrono>

namespace headrace::serve::store {
namespace {

using namespace std::chrono_literals;

/// A folder that fits a page is read once for a listing anyway.
constexpr size_t kFewestCachedNames = 500;
/// For how long, and for how many listings of one folder, an index may miss changes that no watch sees.
constexpr auto kLongestLag = 1min;
constexpr size_t kMaxListings = 256;

/// For how long after one change another may leave a folder's times as they are.
std::chrono::milliseconds time_step_of(const Stat& status) { return status.st_ctim.tv_nsec == 0 ? 2020ms : 20ms; }

/// So long ago that no difference between our clock and the file server's explains it.
bool changed_long_ago(const Stat& status) { return status.st_ctime < std::time(nullptr) - 900; }

}  // namespace

/// One folder's index, and what tells whether it is still good.
class FolderCache::CachedFolder {
 public:
  std::shared_ptr<const FolderIndex> get(int folder, const std::string& listing_id, FolderWatcher& watcher) {
    const std::lock_guard lock(mutex_);
    const Stat status = stat_of(folder);
    const auto now = Clock::now();  // After the times were seen, and before the folder is read.
    note_times(status, now);
    apply_changes(folder);
    const bool is_current = index_ && (times_vouch_ || (watch_ && watch_->is_local()));
    const bool may_lag = misses_changes_ && listings_.contains(listing_id) && now - read_at_ < kLongestLag;
    if (!is_current && !may_lag) read(folder, status, now, watcher);
    if (!listing_id.empty() && listings_.size() < kMaxListings) listings_.insert(listing_id);
    return index_;
  }

 private:
  using Clock = std::chrono::steady_clock;

  void note_times(const Stat& status, Clock::time_point now) {
    const std::pair times(nanoseconds_of(status.st_mtim), nanoseconds_of(status.st_ctim));
    if (std::exchange(times_, times) == times) return;
    times_seen_at_ = now;
    times_vouch_ = false;
  }

  void apply_changes(int folder) {
    // Held here meanwhile, so that a failure ends the watch whose changes it has lost.
    auto watch = std::move(watch_);
    const auto changes = watch ? watch->take_changes() : std::nullopt;
    if (!changes) return;
    for (const std::string& name : *changes) index_->update(folder, name);
    watch_ = std::move(watch);
  }

  void read(int folder, const Stat& status, Clock::time_point now, FolderWatcher& watcher) {
    // The watch starts before the read, so that no change falls between them. Most folders are small or never change,
    // so it takes a second read to get one.
    auto watch = std::move(watch_);
    if (index_ && !watch) watch = watcher.watch(folder);
    misses_changes_ = index_ && (!watch || !watch->is_local());
    index_ = std::make_shared<FolderIndex>(folder);
    watch_ = std::move(watch);
    times_vouch_ = now - times_seen_at_ >= time_step_of(status) || changed_long_ago(status);
    read_at_ = now;
    if (now - listings_since_ < kLongestLag) return;
    listings_.clear();
    listings_since_ = now;
  }

  std::mutex mutex_;
  std::shared_ptr<FolderIndex> index_;
  Clock::time_point read_at_;
  std::unique_ptr<FolderWatcher::Watch> watch_;
  bool misses_changes_ = false;  ///< No watch can be had that sees them all.

  std::optional<std::pair<int64_t, int64_t>> times_;  ///< Of modification and of change.
  Clock::time_point times_seen_at_;
  bool times_vouch_ = false;  ///< Every change since the read would have given the folder other times.

  std::set<std::string> listings_;  ///< Those for which the index has been current once.
  Clock::time_point listings_since_ = Clock::now();
};

std::shared_ptr<const FolderIndex> FolderCache::get(int folder, const std::string& listing_id) {
  const Stat status = stat_of(folder);
  const Identity identity(status.st_dev, status.st_ino);
  std::shared_ptr<CachedFolder> cached = find(identity);
  const bool is_kept = cached != nullptr;
  if (!is_kept) cached = std::make_shared<CachedFolder>();
  auto index = cached->get(folder, listing_id, watcher_);
  if (is_kept || index->count() >= kFewestCachedNames) {
    // The least size bounds the number of folders that have shrunk, and of their watches.
    keep(identity, {std::move(cached), std::max(index->size_bytes(), 64 * kFewestCachedNames)});
  }
  return index;
}

std::shared_ptr<FolderCache::CachedFolder> FolderCache::find(const Identity& identity) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(identity);
  return found == entries_.end() ? nullptr : found->second.folder;
}

void FolderCache::keep(const Identity& identity, Entry entry) {
  const std::lock_guard lock(mutex_);
  const auto drop = [&](auto place) {
    size_bytes_ -= place->second.size_bytes;
    entries_.erase(place);
  };
  if (const auto old = entries_.find(identity); old != entries_.end()) drop(old);
  while (!entries_.empty() && size_bytes_ + entry.size_bytes > budget_bytes_) {
    drop(std::ranges::min_element(entries_, {}, [](const auto& item) { return item.second.last_use; }));
  }
  size_bytes_ += entry.size_bytes;
  entry.last_use = ++uses_;
  entries_.emplace(identity, std::move(entry));
}

}  // namespace headrace::serve::store

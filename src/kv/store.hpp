#pragma once

#include <unordered_set>

#include "kv/page_packer.hpp"
#include "kv/recent_prefixes.hpp"
#include "kv/root.hpp"
#include "kv/scheduler.hpp"

namespace headrace::kv {

/// What KVStore::open() found out. It never changes, so a forked child can make a Store of its own from it.
struct Setup {
  static Result<Setup> of(Engine engine, const std::string& root, std::span<const Array> arrays, size_t dimension,
                          const KVOptions& options);

  PageIo pages;
  std::string root;                 ///< An absolute path, or a prefix that ends in a slash.
  std::shared_ptr<Backend> bucket;  ///< Null for a folder.
  bool is_sticky = false;
  std::optional<uint64_t> capacity_bytes;
  bool verify = true;
  Element packing = Element::opaque;
  Device device;                       ///< That packs.
  std::vector<const void*> gpu_bytes;  ///< One of the arrays' on each GPU.
};

/// A KVStore's threads, locks and counters in one process. It borrows the setup. Thread-safe.
class Store {
 public:
  explicit Store(const Setup& setup);

  bool is_ours() const { return generation_ == os::fork_generation(); }

  Result<size_t> lookup(std::span<const std::string> keys, const StopCondition& stop);
  Result<Operation> start(Direction direction, std::vector<std::string> keys, std::vector<uint64_t> ids,
                          const Options& options);
  Result<std::string> path_of(std::string_view key) const;
  KVStats stats() const { return counters_->read(); }

 private:
  const Format& format() const { return setup_.pages.format(); }
  Status check_keys(std::span<const std::string> keys) const;
  Status check_ids(Direction direction, size_t key_count, std::span<const uint64_t> ids) const;
  Job::Request plan(Direction direction, std::vector<std::string> keys, std::vector<uint64_t> ids);
  Operation start_fence(const Options& options) const;

  Entry entry_for(std::string_view key);
  Result<bool> holds(const Entry& entry, const StopCondition& stop) const;
  void run(Job& job, const Job::Batch& batch);
  void load(std::span<Entry> entries, const Options& options);
  void save(std::span<Entry> entries, const Options& options);
  void set_known_damaged(const std::string& name, bool is_damaged);

  const Setup& setup_;
  const uint32_t generation_ = os::fork_generation();
  const std::shared_ptr<Counters> counters_;
  PagePacker packer_;
  const std::unique_ptr<Root> root_;
  RecentPrefixes prefixes_;
  Mutex mutex_;
  std::unordered_set<std::string> known_damaged_ HEADRACE_GUARDED_BY(mutex_);  // The names that we could not remove.
  Scheduler scheduler_;                                                        // Last, since its threads use the rest.
};

}  // namespace headrace::kv

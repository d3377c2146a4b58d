#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "headrace/backend.hpp"
#include "headrace/engine.hpp"

namespace headrace {

struct KVOptions {
  /// Names what computed the pages: the model and the rank. Two fine-tunes have the same layout and the same keys, so
  /// only this keeps their entries apart. Up to 4,096 bytes.
  std::string name_space;
  /// Names the items' type, such as "bfloat16", since an Array tells only their size.
  std::string dtype;
  /// The most that all entries under a folder may take, in every name space. Unset, they take no more of the disk than
  /// they leave free. A bucket's size is left to its lifecycle rules.
  std::optional<uint64_t> capacity_bytes;
  /// Fewer and larger files suit small pages and object stores. Up to 4,096.
  uint32_t pages_per_entry = 1;
  /// Off, a load still refuses an entry that is short or is another's, but not one whose pages are damaged.
  bool verify = true;
  /// If this names the items' type, saves pack them with no loss, on their own device. The arrays must all be on one.
  /// Every store loads packed entries, and always verifies them.
  Element packing = Element::opaque;
  /// If set, entries get the names that vLLM's scheduler looks for, in this folder of the root.
  std::string vllm_folder;
  std::shared_ptr<Backend> backend;  ///< For an s3:// root. Null is Backend::of(root).
};

/// What one store has done in this process. All but the bytes count entries.
struct KVStats {
  uint64_t hits = 0;    ///< The leading keys that lookup() found,
  uint64_t misses = 0;  ///< and the rest of its keys.
  uint64_t loaded = 0;
  uint64_t loaded_bytes = 0;
  uint64_t saved = 0;
  uint64_t saved_bytes = 0;
  uint64_t lost = 0;     ///< A load found them gone or damaged.
  uint64_t dropped = 0;  ///< A save had no room for them.
  uint64_t evictions = 0;
};

/// Whether a save left an entry out for want of room, or because another process kept the root busy. That is part of a
/// cache's ordinary life, and no reason to stop.
inline bool was_dropped(const Error& error) { return error.code == Errc::no_space || error.code == Errc::busy; }

/// Keeps pages of a KV cache under keys, in a folder or under an s3:// prefix that any number of processes may share.
///
///     auto store = headrace::KVStore::open(engine, "/mnt/nvme/kv", layers, 0, {.name_space = "llama-8b/rank0"});
///     auto held = store->lookup(keys);
///     auto loading = store->start_load(keys.first(*held), ids.first(*held));
///
/// A key is 1 to 4,096 bytes, and must stand for the whole prefix up to its page, as a chained hash does. Give a call's
/// keys in the prefix's order: later ones are evicted before earlier ones.
///
/// A KVStore is a handle, and borrows the arrays. When its last copy goes, it cancels its operations and waits for
/// them. Any thread may call any method, and so may a forked child. Only std::bad_alloc is ever thrown.
class HEADRACE_API KVStore {
 public:
  /// In place of an id: this page of the entry is not moved. A key with no page at all is only marked as used.
  static constexpr uint64_t kNoPage = UINT64_MAX;

  /// The arrays are cut into pages as by PageLayout::of(). A missing folder is made, for its user alone.
  static Result<KVStore> open(Engine engine, const std::string& root, std::span<const Array> arrays, size_t dimension,
                              const KVOptions& options);

  /// How many of the leading keys it holds. Any may be evicted before it is loaded.
  Result<size_t> lookup(std::span<const std::string> keys, const Options& options = {}) const;

  // `ids` has KVOptions::pages_per_entry ids for each key. Bad keys or ids are an error before any byte moves. The
  // Operation has one result for each key. Options::checksum and Options::at_end have no effect.

  /// An entry that has gone gives Errc::not_found. One that is damaged gives an error for which is_checksum_mismatch()
  /// holds, and is a miss from then on. The pages of a key that failed are unspecified.
  Result<Operation> start_load(std::vector<std::string> keys, std::vector<uint64_t> ids,
                               const Options& options = {}) const;
  /// A key that is held already is only marked as used, and its receipt has no bytes. See also was_dropped(). Loads go
  /// first, so leave the pages alone until it is done.
  Result<Operation> start_save(std::vector<std::string> keys, std::vector<uint64_t> ids,
                               const Options& options = {}) const;

  /// The path or URL that a key's entry has, whether or not it exists.
  Result<std::string> name_of(std::string_view key) const;
  KVStats stats() const;

 private:
  class Holder;
  explicit KVStore(std::shared_ptr<Holder> holder) : holder_(std::move(holder)) {}
  std::shared_ptr<Holder> holder_;
};

}  // namespace headrace

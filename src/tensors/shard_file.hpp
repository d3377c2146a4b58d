#pragma once

#include <sys/types.h>

#include <optional>

#include "base/url.hpp"
#include "headrace/backend.hpp"
#include "headrace/engine.hpp"
#include "os/file_version.hpp"

namespace headrace::safetensors {

/// The back end for a name: `given`, or else Backend::of(name). A mistyped link is refused, since errors would quote it
/// in full, secrets included, as the path of a file.
Result<std::shared_ptr<Backend>> backend_for(const Url& name, std::shared_ptr<Backend> given);

/// Whether it is an s3:// address, which unlike a link may be a prefix.
bool is_in_bucket(const Url& name);
/// Whether it is one that does not end as a model's files do.
bool may_be_prefix(const Url& name);

/// One version of one of a model's files or objects. Any number of threads may use its const methods at once.
class ShardFile {
 public:
  /// Keeps it open for a read.
  struct Handle {
    File stored;
    File contents;  ///< The safetensors file: `stored` itself, or its original if that is packed.
  };

  /// How many of one model's files may stay open. Each can take two descriptors, so this is half of the process's.
  static size_t most_kept_open();

  ShardFile() = default;
  /// A folder is Errc::not_a_file. A bucket has no folders, so there a name that no object has is taken for one, if it
  /// may_be_prefix().
  static Result<ShardFile> open(std::shared_ptr<Backend> backend, const Url& name, const StopCondition& stop);

  /// For a file that has turned out to be packed: reads its index. From then on its contents are the original.
  Status open_as_packed(const Engine& engine, const Options& options);

  uint64_t size_bytes() const { return size_bytes_; }  ///< Of its contents.
  uint64_t stored_bytes() const { return stored_bytes_; }
  mode_t permissions() const { return local_ ? local_->permissions : DEFFILEMODE; }
  bool is_packed() const { return is_packed_; }
  /// As in Shard::version.
  const std::string& version() const { return version_; }
  bool is_object() const { return !local_; }
  bool is_open() const { return static_cast<bool>(handle_.stored); }

  /// Gives up its descriptors. An object has none, and stays open.
  void close();
  /// If it was closed, this opens it again, and fails if another file has taken its name.
  Result<Handle> handle(const Engine& engine, const Options& options) const;
  /// Call it after reading. An object needs no check, since each request names its version.
  Status check_unchanged(const Handle& handle) const;
  /// The error to report for a read that failed. A packed file that has been written to looks damaged, and is not.
  Error true_cause(const Handle& handle, const Error& failure) const;

 private:
  struct Local {
    std::string absolute_path;
    dev_t device = 0;
    ino_t inode = 0;
    mode_t permissions = 0;
    os::FileVersion version;
  };

  Result<Handle> with_original(const Engine& engine, Handle handle, const Options& options) const;

  std::shared_ptr<Backend> backend_;
  Handle handle_;
  uint64_t size_bytes_ = 0;
  uint64_t stored_bytes_ = 0;
  bool is_packed_ = false;
  std::string version_;
  std::optional<Local> local_;
};

}  // namespace headrace::safetensors

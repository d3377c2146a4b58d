#include "tensors/shard_file.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "os/descriptor_limit.hpp"
#include "tensors/packed_file.hpp"

namespace headrace::safetensors {
namespace {

Result<struct stat> status_of(const File& file) {
  struct stat status{};
  if (fstat(file.descriptor(), &status) == 0) return status;
  const int number = errno;
  return Error::from_errno(number, "cannot examine " + file.name());
}

}  // namespace

Result<std::shared_ptr<Backend>> backend_for(const Url& name, std::shared_ptr<Backend> given) {
  const std::string& text = name.text_with_secrets();
  if (is_url(text) || name.printable() == text) return given ? std::move(given) : Backend::of(text);
  return Error{
      Errc::invalid_argument,
      fmt::format("cannot use {}: it is not a path, and does not begin with s3://, https:// or http://", name)};
}

bool is_in_bucket(const Url& name) { return is_url(name.text_with_secrets()) && !name.is_http(); }

bool may_be_prefix(const Url& name) {
  return is_in_bucket(name) && !name.printable().ends_with(".safetensors") && !name.printable().ends_with(".json");
}

size_t ShardFile::most_kept_open() { return os::descriptor_limit() / 4; }

Result<ShardFile> ShardFile::open(std::shared_ptr<Backend> backend, const Url& name, const StopCondition& stop) {
  Result<File> file = backend->open(name.text_with_secrets(), {.verify_across_calls = true}, stop);
  if (!file && file.error().code == Errc::not_found && may_be_prefix(name)) {
    return Error{Errc::not_a_file, fmt::format("{} is no object", name), EISDIR};
  }
  if (!file) return file.error();

  ShardFile shard;
  if (const Storage* storage = file->storage()) {
    shard.version_ = storage->traits().version;
  } else {
    const Result<struct stat> status = status_of(*file);
    if (!status) return status.error();
    std::error_code ignored;  // With no working folder, opening it again is what fails.
    shard.local_ = Local{std::filesystem::absolute(name.text_with_secrets(), ignored), status->st_dev, status->st_ino,
                         status->st_mode & ACCESSPERMS, os::FileVersion::of(file->descriptor(), *status)};
    shard.version_ = fmt::format("{} {}.{:09}", status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
  }
  const Result<uint64_t> size = file->size();
  if (!size) return size.error();
  shard.size_bytes_ = shard.stored_bytes_ = *size;
  shard.backend_ = std::move(backend);
  shard.handle_ = {*file, *file};
  return shard;
}

Status ShardFile::open_as_packed(const Engine& engine, const Options& options) {
  const Result<Handle> plain = handle(engine, options);
  const Result<Handle> packed = plain ? with_original(engine, *plain, options) : plain;
  const Result<uint64_t> size = packed ? packed->contents.size() : packed.error();
  if (!size) return size.error();
  if (is_open()) handle_ = *packed;
  size_bytes_ = *size;
  is_packed_ = true;
  return {};
}

Result<ShardFile::Handle> ShardFile::with_original(const Engine& engine, Handle handle, const Options& options) const {
  Result<File> original = open_original(engine, handle.stored, stored_bytes_, options);
  if (!original) return true_cause(handle, original.error());
  handle.contents = *std::move(original);
  return handle;
}

void ShardFile::close() {
  if (local_) handle_ = {};
}

Result<ShardFile::Handle> ShardFile::handle(const Engine& engine, const Options& options) const {
  if (is_open() || !local_) return handle_;
  const Result<File> again = backend_->open(local_->absolute_path, {}, stop_of(options));
  const Result<struct stat> status = again ? status_of(*again) : again.error();
  if (!status) return status.error();
  if (status->st_dev != local_->device || status->st_ino != local_->inode) {
    return Error{Errc::truncated, again->name() + " was replaced while it was being read", ESTALE};
  }
  Handle reopened{*again, *again};
  return is_packed_ ? with_original(engine, std::move(reopened), options) : reopened;
}

Status ShardFile::check_unchanged(const Handle& handle) const {
  return local_ ? local_->version.check_unchanged(handle.stored.descriptor(), handle.stored.name()) : Status();
}

Error ShardFile::true_cause(const Handle& handle, const Error& failure) const {
  const Status same = failure.system_error == EBADMSG ? check_unchanged(handle) : Status();
  return same ? failure : same.error();
}

}  // namespace headrace::safetensors

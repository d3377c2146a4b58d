#pragma once

#include "kv/page_packer.hpp"
#include "kv/root.hpp"

namespace headrace::kv {

/// Entries as objects. Their number is for the bucket's lifecycle rules to limit. It borrows `pages` and `packer`.
class BucketRoot final : public Root {
 public:
  /// `prefix` ends in a slash.
  BucketRoot(std::shared_ptr<Backend> backend, std::string prefix, const PageIo& pages, PagePacker& packer)
      : backend_(std::move(backend)), prefix_(std::move(prefix)), pages_(pages), packer_(packer) {}

  std::string path_of(std::string_view name) const override { return prefix_ + std::string(name); }
  unsigned parallel_requests() const override { return backend_->parallel_requests(); }

  Result<bool> holds(const Entry& entry, const StopCondition& stop) override;
  Result<File> open(const Entry& entry, const StopCondition& stop) override;
  void mark_used(const Entry& /*entry*/) override {}
  Status discard(const Entry& entry, const File& file, const StopCondition& stop) override;
  void save(std::span<Entry* const> entries, const Options& options) override;

 private:
  void save_plain(std::span<Entry* const> entries, const Options& options) const;
  std::vector<std::string> make_trailers(std::span<Entry* const> entries, Options options) const;

  const std::shared_ptr<Backend> backend_;
  const std::string prefix_;
  const PageIo& pages_;
  PagePacker& packer_;
};

}  // namespace headrace::kv

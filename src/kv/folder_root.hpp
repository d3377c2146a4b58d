#pragma once

#include "kv/page_packer.hpp"
#include "kv/quota.hpp"
#include "kv/root.hpp"

namespace headrace::kv {

/// Entries as files. Looking one up and loading it take no lock. It borrows `pages`, `packer` and `counters`.
class FolderRoot final : public Root {
 public:
  /// Finds now what would fail every save, and says whether the root is sticky. A root that can only be read, or that
  /// is full, still serves loads.
  static Result<bool> prepare(const std::string& root, const Format& format, std::optional<uint64_t> capacity_bytes);

  FolderRoot(std::string root, bool is_sticky, std::optional<uint64_t> capacity_bytes, const PageIo& pages,
             PagePacker& packer, Counters& counters)
      : root_(std::move(root)),
        is_sticky_(is_sticky),
        pages_(pages),
        packer_(packer),
        quota_(root_, capacity_bytes, counters) {}

  std::string path_of(std::string_view name) const override { return root_ + '/' + std::string(name); }
  unsigned parallel_requests() const override { return 1; }

  Result<bool> holds(const Entry& entry, const StopCondition& stop) override;
  Result<File> open(const Entry& entry, const StopCondition& stop) override;
  void mark_used(const Entry& entry) override;
  Status discard(const Entry& entry, const File& file, const StopCondition& stop) override;
  void save(std::span<Entry* const> entries, const Options& options) override;

 private:
  /// Errc::not_found unless it is a regular file that we trust.
  Result<struct stat> examine(const std::string& path) const;
  void try_to_save(std::span<Entry* const> entries, const Options& options);
  /// Gives each entry its outcome, and returns what is left to write at its end.
  std::vector<std::string> write_pages(std::span<const PageIo::Opened> opened, const Options& options) const;
  void write_and_admit(const Folder& folder, int entry_folder, std::span<Entry* const> entries, const Options& options);

  const std::string root_;
  const bool is_sticky_;
  const PageIo& pages_;
  PagePacker& packer_;
  Quota quota_;
};

}  // namespace headrace::kv

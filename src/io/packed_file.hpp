#pragma once

#include "codec/index.hpp"
#include "headrace/backend.hpp"
#include "os/open_file.hpp"

namespace headrace::io {

/// What unpacked() gives. The engine plans its requests like those of any Storage, and io/unpacker.hpp performs them.
class PackedFile final : public Storage {
 public:
  /// Null for any other file.
  static const PackedFile* of(const os::OpenFile& file) { return dynamic_cast<const PackedFile*>(file.storage()); }

  PackedFile(File stored, uint64_t offset, codec::Index index);

  const Traits& traits() const override { return traits_; }
  Result<Receipt> perform(StorageRequest& request) override;
  /// Each tile has been verified as it was decoded.
  Result<bool> verify(std::span<StorageRequest* const> /*reads*/) override { return true; }

  os::OpenFile& stored() const { return *os::OpenFile::of(stored_); }
  uint64_t stored_offset_of(const codec::Tile& tile) const { return offset_ + tile.packed_offset; }
  const codec::Index& index() const { return index_; }

 private:
  const File stored_;
  const uint64_t offset_;
  const codec::Index index_;
  Traits traits_;
};

}  // namespace headrace::io

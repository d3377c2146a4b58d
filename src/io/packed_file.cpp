#include "io/packed_file.hpp"

#include <fmt/format.h>

#include "os/crc32.hpp"

namespace headrace {
namespace io {

PackedFile::PackedFile(File stored, uint64_t offset, codec::Index index)
    : stored_(std::move(stored)), offset_(offset), index_(std::move(index)) {
  if (const Storage* object = stored_.storage()) traits_ = object->traits();
  traits_.name = stored_.name();
  traits_.size_bytes = index_.size_bytes();
  traits_.access = Access::read;
  traits_.store = reinterpret_cast<const void*>(this->stored().facts().stall_key);
  // A narrower gap has no whole tile in it, and so saves no reading.
  traits_.join_below_bytes = std::max(traits_.join_below_bytes, kTileBytes - 1);
}

Result<Receipt> PackedFile::perform(StorageRequest& /*request*/) {
  return Error{Errc::unsupported, "only an Engine can read a packed file"};
}

}  // namespace io

Result<File> unpacked(File stored, uint64_t offset, TileIndex index) {
  if (offset % codec::kTileAlignment != 0)
    return Error{Errc::invalid_argument, "tiles must begin at a multiple of 16 bytes"};
  if (const Status loaded = os::load_crc32(); !loaded) return loaded.error();
  const Result<uint64_t> size_bytes = stored.size();
  if (!size_bytes) return size_bytes.error();
  if (!os::OpenFile::of(stored)->facts().readable) {
    return Error{Errc::permission_denied, stored.name() + " is not open for reading", EBADF};
  }
  if (io::PackedFile::of(*os::OpenFile::of(stored)) != nullptr) {
    return Error{Errc::unsupported, stored.name() + " is packed twice"};
  }
  if (offset > *size_bytes || index.packed_bytes() > *size_bytes - offset) {
    return Error{Errc::io_error,
                 fmt::format("{} is cut short: it ends inside its tiles, at byte {}", stored.name(), *size_bytes),
                 EBADMSG};
  }
  // Such a server would send all of it again for every few tiles.
  if (const Storage* object = stored.storage(); object != nullptr && object->traits().join_below_bytes == UINT64_MAX) {
    return Error{Errc::unsupported,
                 stored.name() + " is packed, and its server does not serve ranges; download it first"};
  }
  return File::serve(std::make_shared<io::PackedFile>(std::move(stored), offset, std::move(codec::Index::of(index))));
}

}  // namespace headrace

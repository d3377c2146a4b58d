#include "headrace/memory.hpp"

#include <algorithm>
#include <cerrno>

#include "io/allocation.hpp"

namespace headrace {
namespace {

Status checked_copy(const io::Allocation* allocation, Direction direction, size_t offset, std::byte* on_host,
                    size_t size_bytes) {
  const size_t held_bytes = allocation != nullptr ? allocation->size() : 0;
  if (offset > held_bytes || size_bytes > held_bytes - offset) {
    return Error{Errc::buffer_too_small, "the copy runs past the end of " + format_size(held_bytes) + " of memory",
                 EFAULT};
  }
  return size_bytes == 0 ? Status() : allocation->copy(direction, offset, on_host, size_bytes);
}

}  // namespace

Memory::Memory() = default;
Memory::Memory(Memory&&) noexcept = default;
Memory& Memory::operator=(Memory&&) noexcept = default;
Memory::~Memory() = default;

Device Memory::device() const { return allocation_ ? allocation_->device() : Device::cpu(); }
void* Memory::data() const { return allocation_ ? allocation_->data() : nullptr; }
size_t Memory::size() const { return allocation_ ? allocation_->size() : 0; }

Buffer Memory::buffer(size_t offset, size_t size_bytes) const {
  offset = std::min(offset, size());
  return {static_cast<std::byte*>(data()) + offset, std::min(size_bytes, size() - offset)};
}

Status Memory::copy_to_host(size_t offset, std::span<std::byte> destination) const {
  return checked_copy(allocation_.get(), Direction::write, offset, destination.data(), destination.size());
}

Status Memory::copy_from_host(size_t offset, std::span<const std::byte> source) const {
  return checked_copy(allocation_.get(), Direction::read, offset, const_cast<std::byte*>(source.data()), source.size());
}

}  // namespace headrace

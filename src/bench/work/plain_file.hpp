#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "os/descriptor.hpp"

namespace headrace::bench {

/// A file that is reached by system calls, apart from any library under test. Its failures are thrown.
class PlainFile {
 public:
  PlainFile(const std::string& path, int open_flags);

  int descriptor() const { return owner_.get(); }

  /// All of the bytes, or a failure.
  void read_at(uint64_t offset, std::span<std::byte> bytes) const;
  void write_at(uint64_t offset, std::span<const std::byte> bytes) const;
  void sync() const;
  /// Of a file or a block device.
  uint64_t size() const;

 private:
  os::Descriptor owner_;
};

}  // namespace headrace::bench

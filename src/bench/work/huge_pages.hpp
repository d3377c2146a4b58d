#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace headrace::bench {

/// Anonymous memory of whole huge pages, however little is asked for. It takes no room until it is touched.
class HugePages {
 public:
  explicit HugePages(size_t bytes);
  HugePages(const HugePages&) = delete;
  ~HugePages();

  /// The memory that so many bytes take once they are touched.
  static uint64_t room_for(uint64_t bytes);

  std::span<std::byte> bytes() const { return bytes_; }
  std::span<uint64_t> words(size_t offset_bytes, size_t size_bytes) const;

 private:
  std::span<std::byte> mapping_;
  std::span<std::byte> bytes_;
};

}  // namespace headrace::bench

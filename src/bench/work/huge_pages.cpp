#include "bench/work/huge_pages.hpp"

#include <sys/mman.h>

#include "base/align.hpp"
#include "bench/work/failure.hpp"
#include "headrace/units.hpp"

namespace headrace::bench {
namespace {

constexpr size_t kHugePageBytes = 2 * kMiB;

}  // namespace

uint64_t HugePages::room_for(uint64_t bytes) { return align_up(bytes, kHugePageBytes); }

HugePages::HugePages(size_t bytes) {
  const size_t mapped_bytes = room_for(bytes) + kHugePageBytes;
  void* const begin = mmap(nullptr, mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (begin == MAP_FAILED) fail_errno("cannot allocate host memory");
  madvise(begin, mapped_bytes, MADV_HUGEPAGE);  // Small pages will do where this is refused.
  mapping_ = {static_cast<std::byte*>(begin), mapped_bytes};
  bytes_ = mapping_.subspan(-reinterpret_cast<uintptr_t>(begin) % kHugePageBytes, bytes);
}

HugePages::~HugePages() { munmap(mapping_.data(), mapping_.size()); }

std::span<uint64_t> HugePages::words(size_t offset_bytes, size_t size_bytes) const {
  return {reinterpret_cast<uint64_t*>(bytes_.data() + offset_bytes), size_bytes / sizeof(uint64_t)};
}

}  // namespace headrace::bench

#include "os/residency.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <optional>
#include <vector>

#include "base/align.hpp"
#include "os/mapping.hpp"

namespace headrace::os {
namespace {

Residency by_majority(uint64_t cached_pages, uint64_t size_bytes) {
  return cached_pages * page_bytes() * 2 >= size_bytes ? Residency::cached : Residency::cold;
}

std::optional<uint64_t> count_by_cachestat(int descriptor, uint64_t offset, uint64_t size_bytes) {
  constexpr long kCachestat = 451;  // On every architecture. Older headers lack it.
  const struct {
    uint64_t offset, size;
  } range{offset, size_bytes};
  struct {
    uint64_t cached, dirty, writeback, evicted, recently_evicted;
  } pages{};
  if (syscall(kCachestat, descriptor, &range, &pages, 0) != 0) return std::nullopt;
  return pages.cached;
}

/// The kernel visits every folio, which takes 28 us for 4 MiB of single pages. A first half that is all cached is a
/// majority already. Any other span costs a second call.
Residency ask_cachestat(int descriptor, uint64_t offset, uint64_t size_bytes) {
  const uint64_t end = offset + size_bytes;
  const uint64_t middle = std::min(align_up(offset + divide_up(size_bytes, 2), page_bytes()), end);
  const std::optional<uint64_t> first = count_by_cachestat(descriptor, offset, middle - offset);
  if (!first) return Residency::unknown;
  const Residency so_far = by_majority(*first, size_bytes);
  if (so_far == Residency::cached || middle == end) return so_far;
  const std::optional<uint64_t> second = count_by_cachestat(descriptor, middle, end - middle);
  return second ? by_majority(*first + *second, size_bytes) : Residency::unknown;
}

std::optional<uint64_t> count_by_mincore(int descriptor, uint64_t offset, uint64_t size_bytes) {
  const uint64_t begin = align_down(offset, page_bytes());
  const auto mapping = Mapping::of_file(descriptor, begin, offset + size_bytes - begin, PROT_NONE);
  if (!mapping) return std::nullopt;
  std::vector<unsigned char> pages(divide_up(mapping->size(), page_bytes()));
  if (mincore(mapping->data(), mapping->size(), pages.data()) != 0) return std::nullopt;
  return std::count_if(pages.begin(), pages.end(), [](unsigned char page) { return (page & 1) != 0; });
}

long blocks_read_by_this_thread() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_inblock;
}

Residency ask_nowait(int descriptor, uint64_t offset, uint64_t size_bytes) {
  const long blocks_before = blocks_read_by_this_thread();
  // The pages that earlier misses fetched must not pass for a warm span, so look somewhere new each time, and twice.
  auto dice = static_cast<uint64_t>(std::chrono::steady_clock::now().time_since_epoch().count());
  for (int sample = 0; sample < 2; ++sample) {
    dice = dice * 6364136223846793005 + 1442695040888963407;
    char byte = 0;
    const iovec into{&byte, 1};
    if (preadv2(descriptor, &into, 1, static_cast<off_t>(offset + (dice >> 24) % size_bytes), RWF_NOWAIT) < 0) {
      return errno == EAGAIN ? Residency::cold : Residency::unknown;
    }
  }
  // A miss succeeds too if the disk answers before the kernel looks at the page again, as a virtual disk often does.
  return blocks_read_by_this_thread() == blocks_before ? Residency::cached : Residency::cold;
}

}  // namespace

Residency ResidencyProbe::ask_mincore(int descriptor, uint64_t offset, uint64_t size_bytes) {
  if (!mincore_is_honest_.load(std::memory_order_relaxed)) {
    // No file has a cached page this far out, so a kernel that reports one is not telling.
    constexpr uint64_t kFarOffset = uint64_t{1} << 60;
    if (count_by_mincore(descriptor, kFarOffset, 1) != 0U) return Residency::unknown;
    mincore_is_honest_.store(true, std::memory_order_relaxed);
  }
  const auto pages = count_by_mincore(descriptor, offset, size_bytes);
  return pages ? by_majority(*pages, size_bytes) : Residency::unknown;
}

Residency ResidencyProbe::ask(int descriptor, uint64_t offset, uint64_t size_bytes) {
  while (true) {
    Method method = method_.load(std::memory_order_relaxed);
    Residency answer = Residency::unknown;
    switch (method) {
      case Method::cachestat: answer = ask_cachestat(descriptor, offset, size_bytes); break;
      case Method::mincore: answer = ask_mincore(descriptor, offset, size_bytes); break;
      case Method::nowait: answer = ask_nowait(descriptor, offset, size_bytes); break;
      case Method::none: return Residency::unknown;
    }
    if (answer != Residency::unknown) return answer;
    method_.compare_exchange_strong(method, static_cast<Method>(static_cast<int>(method) + 1));
  }
}

}  // namespace headrace::os

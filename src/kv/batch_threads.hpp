#pragma once

#include <algorithm>
#include <cstdint>

namespace headrace::kv {

/// How many batches a store runs at once. The defaults suit any machine, and buckets.
struct BatchThreads {
  uint64_t loads = 4;
  uint64_t saves = 2;
};

/// For a folder. A batch is too short to keep many of the engine's workers busy, so more cores need more batches. Each
/// may have 64 descriptors, and together they stay within 3/8 of the process's limit, or of 1,024 if that is more.
constexpr BatchThreads batch_threads_for(uint64_t cores, uint64_t descriptor_limit) {
  const uint64_t saves = std::clamp<uint64_t>(std::min(cores / 4, descriptor_limit / 512), 2, 4);
  return {.loads = 2 * saves, .saves = saves};
}

static_assert(batch_threads_for(2, 65536).loads == 4 && batch_threads_for(2, 65536).saves == 2);
static_assert(batch_threads_for(16, 2048).loads == 8 && batch_threads_for(128, 65536).saves == 4);
static_assert(batch_threads_for(16, 1024).loads == 4);

}  // namespace headrace::kv

#pragma once

#include <cstdint>
#include <optional>

// What this process has used, in all its threads, as the kernel counts it.

namespace headrace::bench {

double cpu_seconds();

/// Read from storage, or bound for it. Not every kernel counts them.
std::optional<uint64_t> storage_bytes(bool written);

/// Returns the resident size. Where the peak cannot be reset to it, growth can only be overstated.
uint64_t reset_peak_memory();
uint64_t peak_memory_bytes();

}  // namespace headrace::bench

#pragma once

#include <cstdint>
#include <limits>
#include <optional>

namespace headrace::os {

/// How much more host memory this process can fill. The kernel would grant more, and kill the process, or another, once
/// the pages were touched.
struct MemoryRoom {
  uint64_t bytes = std::numeric_limits<uint64_t>::max();
  std::optional<uint64_t> cgroup_limit_bytes;  ///< Set if a cgroup leaves less than the machine does.
};

/// Page cache counts as room, and swap does not.
MemoryRoom memory_room();

}  // namespace headrace::os

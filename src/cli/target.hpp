#pragma once

// What `load`, `copy` and `pack` have in common: their options, and the device that those come to.

#include <optional>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "headrace/engine.hpp"

namespace headrace::cli {

struct TransferFlags {
  std::optional<Device> device;  ///< Unset: the first GPU if there is one.
  std::optional<CachePolicy> cache;
  bool sha256 = false;

  /// --device, --cache and --sha256, which set these members.
  std::vector<Option> options();
  Option device_option();
  Option cache_option();
};

/// The engine, and the device that the flags come to.
struct Target {
  Engine engine;
  Options options;
  std::optional<CachePolicy> write_cache;  ///< If set, it takes the place of the options' policy for a copy's writes.
  Device device;
  std::string gpu_name;
  std::string no_gpu_reason;  ///< Why "auto" came to the host.

  static Result<Target> choose(const TransferFlags& flags);

  /// Refuses host memory that cannot be had, too. No bytes need no memory.
  Result<Memory> allocate(uint64_t size_bytes) const;
};

}  // namespace headrace::cli

#include "os/memory_room.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "headrace/units.hpp"

namespace headrace::os {
namespace {

/// Where one version of cgroups keeps its figures.
struct CgroupLayout {
  const char* mount;
  const char* limit;
  const char* usage;
  const char* active_cache;
  const char* inactive_cache;
};
constexpr CgroupLayout kVersion1 = {"/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
                                    "total_active_file", "total_inactive_file"};
constexpr CgroupLayout kVersion2 = {"/sys/fs/cgroup", "memory.max", "memory.current", "active_file", "inactive_file"};

/// The number that a file starts with, or the one after `key` at the start of a line.
std::optional<uint64_t> read_number(const std::filesystem::path& path, std::string_view key = "") {
  std::ifstream file(path);
  for (std::string word; !key.empty() && file >> word && word != key;) std::getline(file, word);
  uint64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

/// Every ancestor's limit binds too. In a container the mount's root may be the only one of them that can be seen.
void narrow_to_cgroup(MemoryRoom& room, const CgroupLayout& layout, const std::filesystem::path& cgroup) {
  for (std::filesystem::path group = cgroup.relative_path();; group = group.parent_path()) {
    const std::filesystem::path folder = layout.mount / group;
    if (const auto limit = read_number(folder / layout.limit)) {
      const uint64_t usage = read_number(folder / layout.usage).value_or(0);
      const uint64_t reclaimable = read_number(folder / "memory.stat", layout.active_cache).value_or(0) +
                                   read_number(folder / "memory.stat", layout.inactive_cache).value_or(0);
      const uint64_t left = *limit - std::min(*limit, usage - std::min(usage, reclaimable));
      if (left < room.bytes) room = {left, limit};
    }
    if (group.empty()) return;
  }
}

}  // namespace

MemoryRoom memory_room() {
  MemoryRoom room;
  if (const auto kib = read_number("/proc/meminfo", "MemAvailable:")) room.bytes = *kib * kKiB;
  std::ifstream cgroups("/proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(cgroups, id, ':') && std::getline(cgroups, controllers, ':') && std::getline(cgroups, path);) {
    if (controllers.empty()) narrow_to_cgroup(room, kVersion2, path);
    if (controllers == "memory") narrow_to_cgroup(room, kVersion1, path);
  }
  return room;
}

}  // namespace headrace::os

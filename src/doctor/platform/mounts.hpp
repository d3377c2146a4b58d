#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "doctor/frame/facts.hpp"

namespace headrace::doctor::platform {

struct MountEntry {
  std::string point;
  std::string source;
  std::string type;
  std::string options;
  std::string device_number;  ///< "259:0". Only mountinfo has it.
};

/// A line of mount, findmnt, /proc/mounts or /proc/self/mountinfo.
std::optional<MountEntry> mount_entry_of(std::string_view line);
/// Not so for the kernel's own file systems, nor for the many that containers and snaps bring.
bool holds_data(const MountEntry& entry);
/// It replaces a mount that it covers.
Thing& add_mount(const MountEntry& entry, Facts& facts);
/// Of ext4: "ordered", "writeback", "journal" or "no journal". Empty if it is not known.
std::string_view data_mode_of(const Thing& mount);

/// Whether the path is the folder or lies under it, going by the names alone.
bool lies_under(std::string_view path, std::string_view folder);
const Thing* mount_holding(const Facts& facts, std::string_view path);

}  // namespace headrace::doctor::platform

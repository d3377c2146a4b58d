#include "doctor/platform/mounts.hpp"

#include <algorithm>

#include "doctor/frame/kinds.hpp"
#include "doctor/frame/text.hpp"

namespace headrace::doctor::platform {
namespace {

bool is_mount_options(std::string_view word) { return is_one_of(take_until(word, ','), {"rw", "ro", "defaults"}); }

/// "/dev/sda2 on / type ext4 (rw,relatime)"
std::optional<MountEntry> entry_of_mount(std::string_view line) {
  const size_t on = line.find(" on /");
  const size_t type = line.rfind(" type ");
  if (on == std::string_view::npos || type == std::string_view::npos || type < on + 4) return std::nullopt;
  std::string_view rest = line.substr(type + 6);
  const std::string_view name = take_until(rest, ' ');
  const std::string_view options = between(rest, "(", ")");
  if (!rest.starts_with('(') || !is_mount_options(options)) return std::nullopt;
  return MountEntry{std::string(line.substr(on + 4, type - on - 4)), std::string(line.substr(0, on)), std::string(name),
                    std::string(options)};
}

/// A Weka file system, a ZFS dataset or a bucket: neither a path, nor "server:/path", nor a word such as "tmpfs".
bool has_private_source(const MountEntry& entry) {
  return !entry.source.starts_with('/') && !contains(entry.source, ":/") && !entry.type.ends_with(entry.source) &&
         !is_one_of(entry.source, {"none", "shm"});
}

}  // namespace

std::optional<MountEntry> mount_entry_of(std::string_view line) {
  line = trim(line);
  if (auto entry = entry_of_mount(line)) return entry;
  if (!contains(line, "rw") && !contains(line, "ro") && !contains(line, "defaults")) return std::nullopt;
  const Words parts = words(line);
  const auto text = [&](size_t at) { return unescape_mount_name(parts[at]); };
  const size_t count = parts.size();
  if (count == 6 && parts[1].starts_with('/') && is_mount_options(parts[3]) && count_of(parts[4]) &&
      count_of(parts[5])) {
    return MountEntry{text(1), text(0), text(2), text(3)};
  }
  if (count >= 10 && parts[count - 4] == "-" && count_of(parts[0]) && is_mount_options(parts[5])) {
    std::string_view own = parts[count - 1];
    const bool read_only = take_until(own, ',') == "ro";
    std::string options = text(5).append(own.empty() ? "" : ",").append(own);
    if (read_only) options.replace(0, 2, "ro");
    return MountEntry{text(4), text(count - 2), text(count - 3), options, text(2)};
  }
  // findmnt draws a tree before the mount point.
  if (count >= 4 && is_mount_options(parts[count - 1]) && contains(parts[count - 4], "/") &&
      std::ranges::none_of(line.substr(0, line.find('/')),
                           [](char mark) { return mark >= '0' && mark <= 'z' && mark != '`'; })) {
    return MountEntry{unescape_mount_name(parts[count - 4].substr(parts[count - 4].find('/'))), text(count - 3),
                      text(count - 2), text(count - 1)};
  }
  return std::nullopt;
}

bool holds_data(const MountEntry& entry) {
  if (is_one_of(entry.type, {"tmpfs", "overlay", "ramfs"})) {
    return entry.point == "/dev/shm" || !std::ranges::any_of(Words{"/run", "/sys", "/dev", "/proc", "/var/lib"},
                                                             [&](auto top) { return lies_under(entry.point, top); });
  }
  return !is_one_of(
      entry.type, {"proc",      "sysfs",       "devtmpfs",   "devpts",   "cgroup",  "cgroup2",     "mqueue",
                   "debugfs",   "tracefs",     "securityfs", "pstore",   "bpf",     "configfs",    "fusectl",
                   "hugetlbfs", "binfmt_misc", "autofs",     "efivarfs", "nsfs",    "squashfs",    "rpc_pipefs",
                   "nfsd",      "selinuxfs",   "fuse.lxcfs", "swap",     "resctrl", "fuse.portal", "fuse.gvfsd-fuse"});
}

Thing& add_mount(const MountEntry& entry, Facts& facts) {
  Thing& mount = facts.thing(kind::kMount, entry.point);
  mount.values.clear();
  mount.set("source", entry.source, has_private_source(entry) ? Nature::identity : Nature::local);
  mount.set("type", entry.type).set("options", entry.options, Nature::local);
  if (!entry.source.starts_with('/')) mount.set("server", before(entry.source, ":/"), Nature::identity);
  for (const std::string_view option : split(entry.options, ',')) {
    const Field field = field_of(option, '=').value_or(Field{option, "yes"});
    const bool is_local = field.key.ends_with("addr") || field.key.ends_with("dir") || field.key.ends_with("ports") ||
                          is_one_of(field.key, {"size", "nr_inodes"});
    const bool is_private = is_one_of(field.key, {"name", "user", "username", "domain", "secret", "password"});
    mount.set("option." + std::string(field.key), field.value,
              is_private ? Nature::identity
              : is_local ? Nature::local
                         : Nature::setting);
  }
  return mount;
}

std::string_view data_mode_of(const Thing& mount) {
  return mount.text(mount.has("data_mode") ? "data_mode" : "option.data");
}

bool lies_under(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (folder == "/" || path.size() == folder.size() || path[folder.size()] == '/');
}

const Thing* mount_holding(const Facts& facts, std::string_view path) {
  while (path.starts_with('/')) {
    if (const Thing* mount = facts.find(kind::kMount, path)) return mount;
    if (path == "/") break;
    path = path.substr(0, std::max<size_t>(path.rfind('/'), 1));
  }
  return nullptr;
}

}  // namespace headrace::doctor::platform

// Mounts, block devices, and the file that the user asked about.

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cerrno>

#include "doctor/frame/text.hpp"
#include "doctor/platform/collect/collectors.hpp"
#include "doctor/platform/kinds.hpp"
#include "doctor/platform/mounts.hpp"
#include "os/descriptor.hpp"
#include "peer/support.hpp"

namespace headrace::doctor::platform {
namespace {

/// Reading the table asks nothing of any file system, so a hung one does no harm.
std::vector<MountEntry> mount_table(const Host& host) {
  const std::string table = host.files.read("/proc/self/mountinfo");
  std::vector<MountEntry> entries;
  for (const std::string_view line : lines_of(table)) {
    if (auto entry = mount_entry_of(line)) entries.push_back(*std::move(entry));
  }
  return entries;
}

void read_mount(const Host& host, const MountEntry& entry, Facts& facts) {
  Thing& mount = add_mount(entry, facts);
  std::string device = host.link_name("/sys/dev/block/" + entry.device_number);
  if (device.empty() && entry.source.starts_with("/dev/")) device = host.link_name(entry.source);  // As for Btrfs.
  mount.set("device", device, Nature::local);
  if (entry.type != "ext4") return;

  // Mount tables leave out the mode that the superblock makes the default.
  const std::string options = host.files.read("/proc/fs/ext4/" + device + "/options");
  if (!options.empty())
    mount.set("data_mode", contains(options, "\ndata=") ? word_after(options, "\ndata=") : "no journal");
  mount.count("errors", count_of(host.value("/sys/fs/ext4/" + device + "/errors_count")));
}

/// With multipath, a namespace hangs from its subsystem, which lists the controllers.
std::vector<std::string> controllers_of(const Host& host, const std::string& folder) {
  const std::string device = folder + "/device";
  if (host.files.exists(device + "/transport")) return {host.link_name(device)};
  std::vector<std::string> names = host.files.list(device);
  std::erase_if(names, [&](const std::string& name) {
    return !name.starts_with("nvme") || !host.files.exists(fmt::format("{}/{}/transport", device, name));
  });
  return names;
}

void read_disk(const Host& host, const std::string& name, Facts& facts) {
  const std::string folder = "/sys/block/" + name;
  const auto value = [&](const char* file) { return host.value(folder + "/" + file); };
  const uint64_t sectors = count_of(value("size")).value_or(0);
  if (sectors == 0 || value("hidden") == "1" || name.starts_with("ram")) return;

  Thing& disk = facts.thing(kind::kBlock, name).set("size_bytes", std::to_string(sectors * 512));
  disk.set("model", value("device/model")).set("parts", join(host.files.list(folder + "/slaves"), " "), Nature::local);
  disk.set("raid", value("md/level")).set("missing_members", value("md/degraded"));
  disk.set("array_state", value("md/array_state"), Nature::reading);
  disk.set("mapping", value("dm/name"), Nature::identity).set("suspended", value("dm/suspended"));
  disk.set("backing_file", value("loop/backing_file"), Nature::local)
      .set("pci", host.pci_address(folder), Nature::local);
  if (name.starts_with("nvme")) disk.set("controllers", join(controllers_of(host, folder), " "), Nature::local);
  for (const std::string& child : host.files.list(folder)) {
    if (child.starts_with(name) && host.files.exists(fmt::format("{}/{}/partition", folder, child))) {
      facts.thing(kind::kBlock, child).set("partition_of", name).set("parts", name, Nature::local);
    }
  }
}

void set_error(Thing& file, int number, const char* action) {
  file.set("error", Error::from_errno(number, action).message).set("errno", std::to_string(number));
}

void read_direct_io(const std::string& path, Thing& file) {
  const os::Descriptor descriptor(open(path.c_str(), O_RDONLY | O_DIRECT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (descriptor || errno == EINVAL) {
    file.set("direct_io", yes_no(static_cast<bool>(descriptor)));
  } else {
    set_error(file, errno, "cannot open it");
  }
}

}  // namespace

void collect_mounts(const Host& host, const Brief& /*brief*/, Facts& facts) {
  for (const MountEntry& entry : mount_table(host)) {
    if (holds_data(entry)) read_mount(host, entry, facts);
  }
}

void collect_blocks(const Host& host, const Brief& /*brief*/, Facts& facts) {
  for (const std::string& name : host.files.list("/sys/block")) read_disk(host, name, facts);
}

void collect_file(const Host& host, const Brief& brief, Facts& facts) {
  if (brief.path.empty() || !host.live) return;
  Thing& file = facts.thing(kind::kFile, brief.path);
  // Cached attributes would hide a server that is gone.
  struct statx status{};
  if (statx(AT_FDCWD, brief.path.c_str(), AT_STATX_FORCE_SYNC, STATX_TYPE | STATX_SIZE, &status) != 0) {
    return set_error(file, errno, "cannot examine it");
  }
  const bool is_device = S_ISBLK(status.stx_mode);
  const bool is_file = S_ISREG(status.stx_mode);
  file.set("type", is_device                  ? "block device"
                   : is_file                  ? "file"
                   : S_ISDIR(status.stx_mode) ? "folder"
                                              : "special file");
  if (is_file) file.set("size_bytes", std::to_string(status.stx_size), Nature::reading);
  if (is_file || is_device) read_direct_io(brief.path, file);

  const dev_t device = is_device ? makedev(status.stx_rdev_major, status.stx_rdev_minor)
                                 : makedev(status.stx_dev_major, status.stx_dev_minor);
  file.set("device", host.link_name(fmt::format("/sys/dev/block/{}:{}", major(device), minor(device))), Nature::local);
  const Status served =
      peer::check_served(host.files, peer::find_drivers(host.files), {.device = device, .block_device = is_device});
  file.set("peer", served ? "yes" : served.error().message);
  if (is_device) return;

  const std::string real_path = host.files.resolve(brief.path);
  const std::vector<MountEntry> table = mount_table(host);
  const MountEntry* holder = nullptr;
  for (const MountEntry& entry : table) {
    // A later mount covers the earlier ones, at its point and below.
    if (lies_under(real_path, entry.point) && (entry.point != "/" || holder == nullptr || holder->point == "/"))
      holder = &entry;
  }
  if (holder == nullptr) return;
  file.set("mount", holder->point, Nature::local);
  if (!holds_data(*holder)) add_mount(*holder, facts);
  if (is_one_of(holder->type, {"tmpfs", "ramfs"})) file.set("direct_io", "no");
}

}  // namespace headrace::doctor::platform

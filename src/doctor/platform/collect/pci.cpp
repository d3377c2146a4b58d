#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "doctor/frame/kinds.hpp"
#include "doctor/frame/text.hpp"
#include "doctor/platform/collect/collectors.hpp"
#include "doctor/platform/pcie.hpp"
#include "headrace/units.hpp"

namespace headrace::doctor::platform {
namespace {

std::string pci_folder(const std::string& address) { return "/sys/bus/pci/devices/" + address; }

/// The control register of the ACS capability, or 0 if there is none. Configuration space is little-endian.
uint32_t acs_control(std::string_view config) {
  constexpr uint32_t kAcsCapability = 0x000d;
  constexpr size_t kFirstExtended = 0x100;
  const auto word_at = [&](size_t at) {
    uint32_t word = 0;
    std::memcpy(&word, config.data() + at, sizeof word);
    return le32toh(word);
  };
  size_t at = kFirstExtended;
  for (int step = 0; step < 1024 && at >= kFirstExtended && at + 8 <= config.size(); ++step) {
    if ((word_at(at) & 0xffff) == kAcsCapability) return word_at(at + 4) >> 16;
    at = word_at(at) >> 20 & ~3U;
  }
  return 0;
}

void read_acs(const Host& host, Thing& bridge, Facts& facts) {
  constexpr size_t kLeastWhole = 256;  // Without root, the kernel gives the first 64 bytes.
  const std::string config = host.files.read(pci_folder(bridge.name()) + "/config");
  if (config.size() < kLeastWhole) {
    return facts.miss({.what = "ACS on bridge " + bridge.name(), .why = "reading it needs root", .subject = bridge.id});
  }
  Words redirects;
  for (const auto& [bit, name] : {std::pair{2, "ReqRedir"}, {3, "CmpltRedir"}, {5, "EgressCtrl"}}) {
    if ((acs_control(config) >> bit & 1) != 0) redirects.emplace_back(name);
  }
  bridge.set("acs", redirects.empty() ? "none" : join(redirects, " "));
}

Thing& read_device(const Host& host, const std::string& address, std::string_view role, Facts& facts) {
  const std::string folder = pci_folder(address);
  const auto value = [&](const char* name) { return host.value(folder + "/" + name); };
  Thing& device = facts.thing(kind::kPci, address).set("role", role);
  device.set("id", fmt::format("{}:{}", after(value("vendor"), "0x"), after(value("device"), "0x")));
  device.set("driver", host.files.exists(folder + "/driver") ? host.link_name(folder + "/driver") : "none");
  if (value("numa_node") != "-1") device.set("numa", value("numa_node"));
  device.set("iommu", host.files.exists(folder + "/iommu_group") ? value("iommu_group/type") : "off");

  // Virtual functions and devices on the root complex have no link, and give 0, 63 or 255.
  if (const auto width = count_of(value("current_link_width")); width > 0 && width <= 32) {
    device.set("width", value("current_link_width")).set("max_width", value("max_link_width"));
    device.set_number("speed", leading_number(value("current_link_speed")), Nature::reading);
    device.set_number("max_speed", leading_number(value("max_link_speed")));
  }
  for (const char* name : {"aer_dev_fatal", "aer_dev_nonfatal"}) {
    device.count(name, count_of(word_after(after(value(name), "TOTAL_ERR_"), " ")));
  }
  return device;
}

/// BAR1 is the second line of "resource": start, end and flags.
void read_bar1(const Host& host, const std::string& address, Facts& facts) {
  Thing& gpu = facts.thing(kind::kGpu, address);
  const std::string table = host.files.read(pci_folder(address) + "/resource");
  const Words rows = lines_of(table);
  // Where BAR0 is 64 bits wide it takes two rows, and BAR1 is the third.
  for (size_t row = 1; row < std::min<size_t>(rows.size(), 3) && !gpu.has("bar1_mib"); ++row) {
    const Words range = words(rows[row]);
    if (range.size() < 2 || count_of(range[1]) <= count_of(range[0]) || !count_of(range[0])) continue;
    gpu.set("bar1_mib", std::to_string((*count_of(range[1]) - *count_of(range[0]) + 1) / kMiB));
  }
}

/// The device's place in sysfs names each bridge on the way: /sys/devices/pci0000:00/0000:00:01.0/0000:01:00.0.
void read_bridges(const Host& host, const std::string& address, bool acs_matters, Facts& facts) {
  const std::string place = host.files.resolve(pci_folder(address));
  std::string_view root;
  std::string_view parent;
  size_t depth = 0;
  for (const std::string_view part : split(place, '/')) {
    if (root.empty() && part.starts_with("pci")) root = part;
    if (pci_address_of(part) != part) continue;
    const bool is_new = facts.find(kind::kPci, part) == nullptr;
    Thing& device = is_new ? read_device(host, std::string(part), "bridge", facts) : facts.thing(kind::kPci, part);
    device.set("root", root).set("parent", parent);
    if (part == address) break;
    // Below a root port, a switch's upstream and downstream ports alternate.
    if (depth++ % 2 == 1) device.set("port", "upstream");
    if (acs_matters && !device.has("acs")) read_acs(host, device, facts);
    parent = part;
  }
}

}  // namespace

void collect_pci(const Host& host, const Brief& /*brief*/, Facts& facts) {
  const std::vector<std::string> addresses = host.files.list(pci_folder(""));
  if (!addresses.empty()) the(facts, kind::kHost).set("pci_listed", "yes");
  for (const std::string& address : addresses) {
    const std::string folder = pci_folder(address);
    const uint64_t class_code = count_of(host.value(folder + "/class")).value_or(0) >> 8;
    std::string_view role = role_of(class_code, host.value(folder + "/vendor") == "0x10de");
    if (role == "nic" && host.files.exists(folder + "/infiniband")) role = "rdma";
    if (role.empty() || role == "bridge") continue;
    const Thing& device = read_device(host, address, role, facts);
    if (role == "gpu") read_bar1(host, address, facts);
    read_bridges(host, address, role == "gpu" || is_peer_device(device), facts);
  }
}

}  // namespace headrace::doctor::platform

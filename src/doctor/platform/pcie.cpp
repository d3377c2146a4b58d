#include "doctor/platform/pcie.hpp"

#include <fmt/format.h>

#include <array>

#include "doctor/frame/kinds.hpp"
#include "doctor/frame/text.hpp"

namespace headrace::doctor::platform {

std::string_view to_string(Distance distance) {
  constexpr std::array<std::string_view, 5> kNames = {"under one PCIe switch", "through one host bridge",
                                                      "across host bridges", "across NUMA nodes",
                                                      "at an unknown distance"};
  return kNames.at(static_cast<size_t>(distance));
}

std::string_view role_of(uint64_t class_code, bool is_nvidia) {
  const uint64_t base = class_code >> 8;
  if (base == 0x03) return is_nvidia ? "gpu" : "";
  if (class_code == 0x0108) return "nvme";
  if (class_code == 0x0207 || class_code == 0x0c06) return "rdma";
  if (class_code == 0x0604) return "bridge";
  if (base == 0x02) return "nic";
  return base == 0x01 ? "storage" : "";
}

bool is_peer_device(const Thing& device) { return is_one_of(device.text("role"), {"nvme", "rdma"}); }

Devices with_role(const Facts& facts, std::string_view role) {
  Devices devices = facts.all(kind::kPci);
  std::erase_if(devices, [&](const Thing* device) { return device->text("role") != role; });
  return devices;
}

Devices bridges_above(const Facts& facts, const Thing& device) {
  constexpr size_t kDeepestTree = 16;  // Pasted text may describe a loop.
  Devices bridges;
  for (const Thing* at = &device; bridges.size() < kDeepestTree;) {
    at = facts.find(kind::kPci, at->text("parent"));
    if (at == nullptr) break;
    bridges.push_back(at);
  }
  return bridges;
}

Devices bridges_between(const Facts& facts, const Thing& from, const Thing& to) {
  Devices up = bridges_above(facts, from);
  Devices down = bridges_above(facts, to);
  while (!up.empty() && !down.empty() && up.back() == down.back()) {
    up.pop_back();
    down.pop_back();
  }
  up.insert(up.end(), down.rbegin(), down.rend());
  return up;
}

Distance distance_between(const Facts& facts, const Thing& one, const Thing& other) {
  const Devices up = bridges_above(facts, one);
  const Devices down = bridges_above(facts, other);
  if (!up.empty() && !down.empty() && up.back() == down.back()) return Distance::same_switch;
  if (one.has("numa") && other.has("numa") && one.text("numa") != other.text("numa")) return Distance::other_node;
  if (!one.has("root") || !other.has("root")) return Distance::unknown;
  return one.text("root") == other.text("root") ? Distance::same_host_bridge : Distance::same_node;
}

Devices nearest_gpus(const Facts& facts, const Devices& gpus, const Thing& device) {
  Devices nearest;
  std::pair<Distance, size_t> least;
  for (const Thing* gpu : gpus) {
    const Distance distance = distance_between(facts, device, *gpu);
    const std::pair cost(distance, distance == Distance::same_switch ? bridges_between(facts, device, *gpu).size() : 0);
    if (nearest.empty() || cost < least) {
      nearest.clear();
      least = cost;
    }
    if (cost == least) nearest.push_back(gpu);
  }
  return nearest;
}

std::string describe_device(const Thing& device) {
  const std::string_view role = device.text("role");
  const std::string_view noun = role == "gpu"       ? "GPU"
                                : role == "nvme"    ? "NVMe drive"
                                : role == "rdma"    ? "RDMA adapter"
                                : role == "nic"     ? "NIC"
                                : role == "bridge"  ? "bridge"
                                : role == "storage" ? "storage controller"
                                                    : "device";
  return fmt::format("{} {}", noun, device.name());
}

std::string describe_link(const Thing& device) {
  if (!device.has("width")) return "";
  return fmt::format("x{}{}", device.text("width"),
                     device.has("speed") ? fmt::format(" at {} GT/s", device.text("speed")) : "");
}

}  // namespace headrace::doctor::platform

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "doctor/frame/rule.hpp"
#include "doctor/frame/text.hpp"

/// What the fabric's rules share: the trend of a group of counters, a thing's history, and words for both.
namespace headrace::doctor::fabric {

inline constexpr std::string_view kReplaceDrive =
    "copy the data off and replace the drive; the fabric is not the cause";

/// Counters that mean the same. They overlap, as a sum does with its parts, so the figures are the largest of them.
struct Tally {
  uint64_t total = 0;
  uint64_t rise = 0;
  uint64_t unconfirmed = 0;  ///< The largest total that was read only once, was reset, or is stuck at its limit.
  Lines evidence;            ///< Of those that are not zero.
};

/// `patterns` are names with * for anything, apart by spaces.
Tally tally(const Thing& thing, std::string_view patterns, const Facts& facts);

using History = std::vector<const Event*>;

/// The events of these sorts by the name of their subject, oldest first.
ByName<History> histories(const Facts& facts, std::initializer_list<std::string_view> sorts);
/// How each try to connect went, by NVMe controller.
ByName<History> connection_attempts(const Facts& facts);
/// Within a day, or of unknown age: people paste the part of a log that worries them.
bool is_recent(const Event& event);
/// The last few, each with its time.
Lines quote(const History& history);

/// The name, or for a port of a subnet, "port 35 of switch01".
std::string label(const Thing& thing);
/// The interface under a port, a controller or a mount, whose hop shares the verdict.
std::vector<Subject> interface_under(const Thing& thing);
/// Whether any RDMA port is active.
bool has_active_rdma(const Facts& facts);
/// The names of the interfaces under RDMA ports, NVMe-oF paths, NFS mounts and LNet, and of those under them.
std::vector<std::string_view> storage_interfaces(const Facts& facts);

}  // namespace headrace::doctor::fabric

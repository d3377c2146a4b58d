// What breaks RoCE while the link stays up: MTUs, filters, GIDs and traffic classes.

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "doctor/fabric/kinds.hpp"
#include "doctor/fabric/rules/evidence.hpp"
#include "doctor/fabric/rules/rules.hpp"
#include "doctor/frame/text.hpp"

namespace headrace::doctor::fabric {
namespace {

/// A key that is the same for all addresses of one subnet: "192.0.2.1/24". Empty if it is no such text.
std::string subnet_key(std::string_view address) {
  std::array<unsigned char, 16> bytes{};
  const std::string host(before(address, "/"));
  const uint64_t prefix = count_of(after(address, "/")).value_or(0);
  if (prefix == 0 || inet_pton(contains(host, ":") ? AF_INET6 : AF_INET, host.c_str(), bytes.data()) != 1) return "";
  std::string bits = contains(host, ":") ? "6" : "4";
  for (size_t bit = 0; bit < std::min<uint64_t>(prefix, 128); ++bit)
    bits += (bytes[bit / 8] >> (7 - bit % 8) & 1) != 0 ? '1' : '0';
  return bits;
}

void mtu_mismatch(const Thing& /*whole*/, const Case& c) {
  constexpr std::string_view kAdvice =
      "give every port on the path one MTU: ip link set DEVICE mtu BYTES, and on the switches";
  ByName<const Thing*> first_on;
  for (const std::string_view name : storage_interfaces(c.facts)) {
    const Thing* nic = c.facts.find(kind::kNetdev, name);
    if (nic == nullptr || !nic->has("mtu")) continue;
    if (nic->has("peer_mtu") && nic->number("peer_mtu") < nic->number("mtu")) {
      c.report({.severity = Severity::fault,
                .cause = fmt::format("{} sends larger packets than the port at the far end takes", name),
                .evidence = {fmt::format("{} has MTU {}, and {} has {}", name, nic->text("mtu"), nic->text("peer"),
                                         nic->text("peer_mtu"))},
                .next = std::string(kAdvice),
                .subject = nic->id});
    }
    for (const std::string_view address : words(nic->text("addresses"))) {
      const std::string subnet = subnet_key(address);
      const Thing* other = first_on.try_emplace(subnet, nic).first->second;
      if (subnet.empty() || other->text("mtu") == nic->text("mtu")) continue;
      c.report({.cause = fmt::format("{} and {} are on one subnet with different MTUs", other->name(), name),
                .evidence = {fmt::format("{} has {}, and {} has {}", other->name(), other->text("mtu"), name,
                                         nic->text("mtu"))},
                .next = std::string(kAdvice),
                .subject = nic->id,
                .also = {other->id}});
      break;
    }
  }
}

/// TCP learns the far end's MTU and RoCE does not, so a TCP connection gives away what RoCE would trip on.
void mtu_path(const Thing& peer, const Case& c) {
  constexpr double kOptionBytes = 100;  // Options and tunnels take this much without anything being amiss.
  const std::optional<double> sent = peer.number("send_mss");
  const std::optional<double> own = peer.number("own_mss");
  if (!sent || !own || *sent + kOptionBytes >= *own || !peer.has("netdev") || peer.text("netdev") == "lo") return;
  const auto ports = c.facts.all(kind::kRdmaPort);
  const bool has_roce =
      std::ranges::any_of(ports, [&](const Thing* port) { return port->text("netdev") == peer.text("netdev"); });
  c.report({.severity = has_roce ? Severity::warning : Severity::note,
            .cause = fmt::format("the way to {} has a smaller MTU than {}", peer.name(), peer.text("netdev")),
            .evidence = {fmt::format("TCP sends segments of {} bytes, and offers to take {}", *sent, *own)},
            .next = "find the hop with tracepath, and give every port on the path one MTU",
            .also = interface_under(peer)});
}

/// Whether a port that is in use has no link. That explains the silence, and TCP may not have noticed it yet.
bool has_pulled_cable(const Facts& facts) {
  return std::ranges::any_of(facts.all(kind::kRdmaPort), [&](const Thing* port) {
    const Thing* nic = facts.find(kind::kNetdev, port->text("netdev"));
    return port->text("state") == "down" && nic != nullptr && nic->has("addresses");
  });
}

void roce_blocked(const Thing& /*whole*/, const Case& c) {
  if (has_pulled_cable(c.facts)) return;
  constexpr std::string_view kAdvice =
      "look for a firewall rule or switch ACL on UDP port 4791, then compare MTU, VLAN and DSCP along the path";
  ByName<const Thing*> tcp_path_to;
  for (const Thing* path : c.facts.all(kind::kNvmeController)) {
    if (path->text("transport") == "tcp" && path->text("state") == "live")
      tcp_path_to[std::string(path->text("traddr"))] = path;
  }
  // A target that refuses has heard the request, so RoCE gets through.
  const auto attempts = connection_attempts(c.facts);
  for (const Thing* path : c.facts.all(kind::kNvmeController)) {
    const auto tcp = tcp_path_to.find(path->text("traddr"));
    if (path->text("transport") != "rdma" || path->text("state") != "connecting" || tcp == tcp_path_to.end()) continue;
    const auto tried = attempts.find(path->name());
    if (tried != attempts.end() && tried->second.back()->what == event::kRefused) continue;
    c.report({.severity = Severity::fault,
              .cause = fmt::format("RDMA traffic to {} is dropped while the link stays up", path->text("traddr")),
              .evidence = {fmt::format("{} cannot connect over RDMA", path->name()),
                           fmt::format("{} is live over TCP, to the same address", tcp->second->name())},
              .next = std::string(kAdvice),
              .subject = path->id});
  }
  for (const Thing* port : c.facts.all(kind::kRdmaPort)) {
    const Counter* heard = port->counter(port->counter("rcvd_pkts") != nullptr ? "rcvd_pkts" : "port_rcv_packets");
    Tally retries = tally(*port, "completer_retry_err local_ack_timeout_err roce_adp_retrans to_retransmits", c.facts);
    if (port->text("state") != "active" || port->text("link_layer") != "ethernet") continue;
    if (heard == nullptr || heard->rise() != 0 || retries.rise < 3) continue;
    retries.evidence.emplace_back("no RDMA packet came in meanwhile");
    c.report({.severity = Severity::fault,
              .cause = fmt::format("{} sends RoCE traffic and hears none, while its link stays up", port->name()),
              .evidence = retries.evidence,
              .next = std::string(kAdvice),
              .subject = port->id});
  }
}

bool is_active_roce(const Thing& port) {
  return port.text("link_layer") == "ethernet" && port.text("state") == "active";
}

void roce_gid(const Thing& port, const Case& c) {
  if (!is_active_roce(port) || !port.has("gid_types")) return;
  const Thing* nic = c.facts.find(kind::kNetdev, port.text("netdev"));
  const std::string_view types = port.text("gid_types");
  if (contains(port.text("cm_gid_type"), "v1") || (contains(types, "v1") && !contains(types, "v2"))) {
    c.report(
        {.cause = fmt::format("{} uses RoCE v1, which is not routed and has no ECN", port.name()),
         .evidence = {port.has("cm_gid_type") ? fmt::format("default_roce_mode is {}", port.text("cm_gid_type"))
                                              : "it has no GID of type RoCE v2"},
         .next =
             "write \"RoCE v2\" to default_roce_mode under /sys/kernel/config/rdma_cm, unless the far end needs v1"});
  } else if (types == "link-local") {
    const bool has_address = nic != nullptr && nic->has("addresses");
    c.report(
        {.severity = has_address ? Severity::warning : Severity::note,
         .cause = fmt::format("{} has no GID for an IP address, so RoCE v2 connections cannot use it", port.name()),
         .evidence = {"its GID table has link-local entries only"},
         .next = has_address ? "remove the interface's address and add it again, which rebuilds the table"
                             : "give its interface an IP address, if it is meant to carry RDMA"});
  }
}

void roce_priority(const Thing& port, const Case& c) {
  const Thing* nic = c.facts.find(kind::kNetdev, port.text("netdev"));
  if (!is_active_roce(port) || nic == nullptr || is_one_of(nic->text("pfc"), {"", "none"})) return;
  if (nic->text("trust") == "pcp" && !nic->has("vlans") && !contains(nic->text("pfc"), "0")) {
    return c.report(
        {.severity = c.brief.fabric == FabricDesign::lossless ? Severity::warning : Severity::note,
         .cause = fmt::format("{} takes priorities from VLAN tags, and has no VLAN", nic->name()),
         .evidence = {fmt::format("trust is pcp, and PFC is on for priority {}", nic->text("pfc"))},
         .next = fmt::format("mlnx_qos -i {} --trust dscp, if the switch trusts DSCP", shell_word(nic->name())),
         .also = {nic->id}});
  }
  const std::optional<uint64_t> tos = count_of(port.text("tos"));
  const std::string_view priorities = nic->text("dscp_priorities");
  if (!tos || nic->text("trust") != "dscp" || *tos / 4 >= priorities.size()) return;
  const std::string_view priority = priorities.substr(*tos / 4, 1);
  if (priority == "-" || contains(nic->text("pfc"), priority)) return;
  c.report(
      {.cause = fmt::format("the RoCE traffic of {} goes to a priority with no PFC", port.name()),
       .evidence = {fmt::format("ToS {} is DSCP {}, which maps to priority {}", *tos, *tos / 4, priority),
                    fmt::format("PFC is on for priority {}", nic->text("pfc"))},
       .next = "set the ToS that the fabric's design gives RoCE, often 106 (DSCP 26): cma_roce_tos -d DEVICE -t 106",
       .also = {nic->id}});
}

void roce_small_mtu(const Thing& port, const Case& c) {
  if (!is_active_roce(port) || port.number("active_mtu").value_or(4096) >= 4096) return;
  c.report({.severity = Severity::note,
            .cause = fmt::format("{} sends RoCE packets of {} bytes, where 4096 would be a little faster", port.name(),
                                 port.text("active_mtu")),
            .evidence = {"RoCE takes the largest power of two that fits the interface's MTU"},
            .next = "raise the MTU to 4200 or more, but only on the whole path at once"});
}

}  // namespace

void add_roce_rules(std::vector<Rule>& rules) {
  rules.insert(rules.end(), {{"mtu.mismatch", Layer::network, "", mtu_mismatch},
                             {"mtu.path", Layer::network, kind::kTcpPeer, mtu_path},
                             {"roce.blocked", Layer::network, "", roce_blocked},
                             {"roce.gid", Layer::nic, kind::kRdmaPort, roce_gid},
                             {"roce.priority", Layer::nic, kind::kRdmaPort, roce_priority},
                             {"roce.small-mtu", Layer::nic, kind::kRdmaPort, roce_small_mtu}});
}

}  // namespace headrace::doctor::fabric

// TCP's retransmits: the host's sums, and those of each connection to a storage server.

#include <arpa/inet.h>
#include <fmt/format.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>

#include <set>

#include "doctor/fabric/collect/collectors.hpp"
#include "doctor/fabric/collect/netlink.hpp"
#include "doctor/fabric/kinds.hpp"
#include "doctor/frame/text.hpp"

namespace headrace::doctor::fabric {
namespace {

/// /proc/net/snmp has a line of names and a line of values for each protocol.
void read_sums(const Host& host, Facts& facts) {
  const std::string text = host.files.read("/proc/net/snmp");
  Words names;
  for (const std::string_view line : lines_of(text)) {
    if (!line.starts_with("Tcp:")) continue;
    const Words row = words(line);
    for (size_t at = 0; at < std::min(names.size(), row.size()); ++at) {
      if (is_one_of(names[at], {"OutSegs", "RetransSegs"})) the(facts, kind::kTcp).count(names[at], count_of(row[at]));
    }
    names = row;
  }
}

std::set<uint64_t> storage_ports(const Host& host) {
  std::set<uint64_t> ports = {988, 2049, 4420};  // LNet, NFS, NVMe
  for (const std::string& controller : host.files.list("/sys/class/nvme")) {
    const std::string address = host.value("/sys/class/nvme/" + controller + "/address");
    if (const auto port = count_of(word_after(address, "trsvcid="))) ports.insert(*port);
  }
  return ports;
}

struct Connections {
  std::string address;
  uint64_t sent = 0;
  uint64_t resent = 0;
  uint32_t send_mss = 0;
  uint32_t own_mss = 0;
};

Status add_connections(uint8_t family, const std::set<uint64_t>& ports, ByName<Connections>& peers) {
  constexpr uint32_t kEstablished = 1 << 1;
  NetlinkRequest request(NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP);
  request.header<inet_diag_req_v2>() = {.sdiag_family = family,
                                        .sdiag_protocol = IPPROTO_TCP,
                                        .idiag_ext = 1 << (INET_DIAG_INFO - 1),
                                        .idiag_states = kEstablished};
  return request.ask([&](const nlmsghdr& answer) {
    const auto& socket = *static_cast<const inet_diag_msg*>(mnl_nlmsg_get_payload(&answer));
    const uint16_t port = ntohs(socket.id.idiag_dport);
    if (!ports.contains(port)) return;
    std::array<char, INET6_ADDRSTRLEN> address{};
    inet_ntop(family, socket.id.idiag_dst, address.data(), address.size());
    const auto info = payload_of<tcp_info>(attribute(attributes_of(answer, sizeof(socket)), INET_DIAG_INFO));
    Connections& sums = peers[fmt::format(fmt::runtime(family == AF_INET ? "{}:{}" : "[{}]:{}"), address.data(), port)];
    sums.address = address.data();
    sums.sent += info.tcpi_segs_out;
    sums.resent += info.tcpi_total_retrans;
    sums.send_mss = std::max(sums.send_mss, info.tcpi_snd_mss);
    sums.own_mss = std::max(sums.own_mss, info.tcpi_advmss);
  });
}

}  // namespace

void collect_tcp(const Host& host, const Brief& /*brief*/, Facts& facts) {
  read_sums(host, facts);
  if (!host.live) return;
  const std::set<uint64_t> ports = storage_ports(host);
  ByName<Connections> peers;
  const Status asked = add_connections(AF_INET, ports, peers);
  [[maybe_unused]] const Status may_lack_ipv6 = add_connections(AF_INET6, ports, peers);
  const bool has_clients = host.files.exists("/sys/module/nvme_tcp") || host.files.exists("/sys/module/nfs");
  if (!asked && has_clients) facts.miss({.what = "TCP connections to storage", .why = asked.error().message});
  for (const auto& [name, sums] : peers) {
    facts.thing(kind::kTcpPeer, name)
        .set("netdev", interface_towards(sums.address), Nature::local)
        .set_number("send_mss", sums.send_mss, Nature::reading)
        .set_number("own_mss", sums.own_mss, Nature::reading)
        .count("OutSegs", sums.sent)
        .count("RetransSegs", sums.resent);
  }
}

}  // namespace headrace::doctor::fabric

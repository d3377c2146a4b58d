#include "rdma/dial_policy.hpp"

#include <algorithm>
#include <cerrno>

#include "rdma/ip.hpp"

namespace headrace::rdma {
namespace {

// Unspecified, which Linux takes for this machine; multicast; broadcast.
constexpr std::array kNoHost = {Subnet{ipv4(0, 0, 0, 0), 96 + 8}, Subnet{}, Subnet{ipv4(224, 0, 0, 0), 96 + 4},
                                Subnet{{{0xff}}, 8}, Subnet{ipv4(255, 255, 255, 255)}};

/// What is wrong with the address whoever asks, or null.
const char* why_never(const Address& named) {
  const Address host = destination_of(named);
  if (is_link_local(host)) return "a link-local address";
  if (is_cloud_metadata(host)) return "a cloud's metadata address";
  return is_within(kNoHost, host) ? "not the address of one host" : nullptr;
}

}  // namespace

Status may_dial(const DialPolicy& policy, const Address& host, const std::optional<Address>& requester) {
  const auto refuse = [&](const char* why) {
    return Error{Errc::permission_denied, "the token names " + to_string(host) + ", which is " + why, EPERM};
  };
  if (const char* why = why_never(host)) return refuse(why);
  if (host == requester || (policy.anywhere && policy.allow.empty())) return {};
  if (is_within(policy.allow, host) || is_within(policy.rdma_subnets, host)) return {};
  const bool is_own = is_loopback(host) || std::ranges::count(policy.own_addresses, host) != 0;
  if (is_own && requester && is_loopback(*requester)) return {};
  return refuse("neither the requester, on an RDMA subnet of the server, nor in HEADRACE_RDMA_ALLOW");
}

}  // namespace headrace::rdma

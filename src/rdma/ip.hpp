#pragma once

// Kinds of IP address. It needs only libheadrace's public API, so the S3 client uses it too.

#include <algorithm>
#include <array>
#include <span>

#include "headrace/rdma/address.hpp"

namespace headrace::rdma {

inline constexpr size_t kIpv4Offset = 12;

constexpr Address ipv4(uint8_t a, uint8_t b, uint8_t c, uint8_t d) {
  return {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, a, b, c, d}};
}

constexpr bool is_ipv4(const Address& address) {
  const Address any = ipv4(0, 0, 0, 0);
  return std::equal(any.bytes.begin(), any.bytes.begin() + kIpv4Offset, address.bytes.begin());
}

constexpr bool is_loopback(const Address& address) {
  constexpr Address kOne{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}};
  return is_ipv4(address) ? address.bytes[kIpv4Offset] == 127 : address == kOne;
}

inline bool is_within(std::span<const Subnet> subnets, const Address& address) {
  return std::ranges::any_of(subnets, [&](const Subnet& subnet) { return subnet.contains(address); });
}

/// NAT64 and IPv4-compatible addresses lead to the IPv4 address in their last four bytes, and others to themselves.
inline Address destination_of(const Address& address) {
  constexpr std::array kWrapsIpv4 = {Subnet{{{0x00, 0x64, 0xff, 0x9b}}, 96}, Subnet{{}, 96}};
  if (!is_within(kWrapsIpv4, address) || is_loopback(address)) return address;
  return ipv4(address.bytes[12], address.bytes[13], address.bytes[14], address.bytes[15]);
}

inline bool is_link_local(const Address& address) {
  constexpr std::array kLinkLocal = {Subnet{ipv4(169, 254, 0, 0), 96 + 16}, Subnet{{{0xfe, 0x80}}, 10}};
  return is_within(kLinkLocal, address);
}

/// The metadata services that are not link-local: Alibaba's, Azure's, Oracle's, and AWS's and Google's on IPv6.
inline bool is_cloud_metadata(const Address& address) {
  constexpr std::array kMetadata = {
      Subnet{ipv4(100, 100, 100, 200)},
      Subnet{ipv4(168, 63, 129, 16)},
      Subnet{ipv4(192, 0, 0, 192)},
      Subnet{{{0xfd, 0x00, 0x0e, 0xc2}}, 32},
      Subnet{{{0xfd, 0x20, 0x00, 0xce, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x02, 0x54}}},
  };
  return is_within(kMetadata, address);
}

}  // namespace headrace::rdma

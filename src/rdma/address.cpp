#include "headrace/rdma/address.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
#include "rdma/ip.hpp"
#include "rdma/lists.hpp"

namespace headrace::rdma {
namespace {

Result<Subnet> parse_subnet(std::string_view text) {
  std::string_view bits_text = text;
  const std::string_view address_text = take_until(bits_text, '/');
  const Result<Address> address = parse_address(address_text);
  if (!address) return address.error();
  if (address_text.size() == text.size()) return Subnet{*address};

  const unsigned most = address_text.find(':') == std::string_view::npos ? 32 : 128;
  const Result<uint64_t> bits = parse_count(bits_text);
  if (!bits || *bits > most) {
    return Error{Errc::invalid_argument,
                 "'" + std::string(text) + "' needs a prefix length from 0 to " + std::to_string(most), EINVAL};
  }
  return Subnet{*address, static_cast<unsigned>(*bits) + 128 - most};
}

}  // namespace

Result<Address> parse_address(std::string_view text) {
  const std::string plain(trim(text));
  if (plain.find('\0') == std::string::npos) {
    Address address;
    if (inet_pton(AF_INET6, plain.c_str(), address.bytes.data()) == 1) return address;
    address = ipv4(0, 0, 0, 0);
    if (inet_pton(AF_INET, plain.c_str(), &address.bytes[kIpv4Offset]) == 1) return address;
  }
  return Error{Errc::invalid_argument, "'" + plain + "' is not an IPv4 or IPv6 address", EINVAL};
}

std::string to_string(const Address& address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  const bool is_short = is_ipv4(address);
  inet_ntop(is_short ? AF_INET : AF_INET6, &address.bytes[is_short ? kIpv4Offset : 0], text.data(), text.size());
  return text.data();
}

bool Subnet::contains(const Address& other) const {
  const unsigned bits = std::min(prefix_bits, 128U);
  const unsigned whole = bits / 8;
  if (!std::equal(address.bytes.begin(), address.bytes.begin() + whole, other.bytes.begin())) return false;
  return bits % 8 == 0 || (address.bytes[whole] ^ other.bytes[whole]) >> (8 - bits % 8) == 0;
}

Result<std::vector<Subnet>> parse_subnets(std::string_view text) { return parse_list(text, parse_subnet); }

std::string to_string(const Subnet& subnet) {
  if (subnet.prefix_bits >= 128) return to_string(subnet.address);
  if (!is_ipv4(subnet.address)) return to_string(subnet.address) + "/" + std::to_string(subnet.prefix_bits);
  if (subnet.prefix_bits >= 96) return to_string(subnet.address) + "/" + std::to_string(subnet.prefix_bits - 96);
  return "::ffff:" + to_string(subnet.address) + "/" + std::to_string(subnet.prefix_bits);
}

}  // namespace headrace::rdma

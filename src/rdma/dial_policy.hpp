#pragma once

// A token comes from outside, and tells the server where to connect. This pure function says where it may.

#include <optional>
#include <vector>

#include "headrace/rdma/address.hpp"

namespace headrace::rdma {

struct DialPolicy {
  std::vector<Subnet> allow;
  bool anywhere = false;  ///< Counts only while `allow` is empty.
  std::vector<Subnet> rdma_subnets;
  std::vector<Address> own_addresses;  ///< A requester on loopback is on this machine, and may name any of them.
};

/// Errc::permission_denied, with EPERM and the reason, unless `host` may be dialled.
Status may_dial(const DialPolicy& policy, const Address& host, const std::optional<Address>& requester);

}  // namespace headrace::rdma

#pragma once

#include <string>
#include <vector>

#include "doctor/frame/collector.hpp"

namespace headrace::doctor::fabric {

/// An RDMA port's place in sysfs.
struct RdmaPort {
  std::string device;  ///< "mlx5_0"
  std::string number;

  std::string name() const { return device + "/" + number; }
  std::string folder() const { return "/sys/class/infiniband/" + device + "/ports/" + number; }
  std::string netdev(const Host& host) const;
  bool is_infiniband(const Host& host) const { return host.value(folder() + "/link_layer") == "InfiniBand"; }
  bool is_active(const Host& host) const { return host.value(folder() + "/state").ends_with("ACTIVE"); }

  struct Gid {
    unsigned index;
    bool is_v2;
    bool is_link_local;
    bool is_ipv4;
  };
  /// The entries of a RoCE port's table that are in use.
  std::vector<Gid> gids(const Host& host) const;
};

std::vector<RdmaPort> rdma_ports(const Host& host);

}  // namespace headrace::doctor::fabric

#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "headrace/result.hpp"

namespace headrace::doctor {

enum class FabricDesign : uint8_t { unstated, lossless, lossy };

/// What the user asks for and says of the site.
struct Brief {
  std::string path;                          ///< The file to follow, or empty.
  std::chrono::milliseconds interval{1000};  ///< Between the two readings of counters.
  bool require_peer = false;

  FabricDesign fabric = FabricDesign::unstated;
  bool expect_rdma = false;              ///< NVMe-oF, NFS and LNet are meant to run on RDMA.
  std::optional<uint64_t> expect_paths;  ///< To each NVMe-oF subsystem.
  bool survey_subnet = false;

  bool probe_latency = false;
  double latency_limit_us = 100;  ///< For a 4 KiB read at depth 1. A rule of thumb for NVMe over RDMA.
  std::string probe_peer;         ///< The host to read from over RDMA, or empty.
  bool probe_listen = false;      ///< Be that host.
  std::string probe_port;         ///< "mlx5_0/1", or empty to choose one.
};

/// A command-line option that fills in the brief. Bundles keep the options given, so that they are judged the same way.
struct Flag {
  std::string_view name;        ///< "--fabric"
  std::string_view value_name;  ///< Empty if it takes no value.
  std::string_view help;
  Status (*take)(std::string_view value, Brief& brief);
};

/// The `take` of a flag that has no value.
template <bool Brief::* Member>
Status take_switch(std::string_view /*value*/, Brief& brief) {
  brief.*Member = true;
  return {};
}

}  // namespace headrace::doctor

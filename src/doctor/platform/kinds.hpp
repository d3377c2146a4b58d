#pragma once

#include <string_view>

#include "doctor/frame/facts.hpp"
#include "doctor/frame/kinds.hpp"

/// The platform's own kinds of thing. Bundles store these words and keys, so they never change.
namespace headrace::doctor::platform {

/// "nvidia-driver", "cuda-driver", "libcufile", "nvidia-fs", "ofed" and so on: version.
inline constexpr std::string_view kSoftware = "software";
/// One, named "gds": nvidia_fs, p2pdma, peer_memory and dmabuf, each "yes" or "no"; source ("gdscheck" or none).
inline constexpr std::string_view kGds = "gds";
/// By kind of storage, "NVMe": open ("nvfs, compat"), peer ("yes" or "no").
inline constexpr std::string_view kRoute = "route";
/// By path: each key of a cufile.json as "properties.io_batchsize", or else error.
inline constexpr std::string_view kCufile = "cufile-settings";
/// One, named "nvidia-fs": that driver's statistics.
inline constexpr std::string_view kNvidiaFs = "nvidia-fs";
/// "process", "GPU0": libcufile's statistics.
inline constexpr std::string_view kCufileStats = "cufile-stats";
/// One direction of a benchmark's result: tool, mode, block_bytes, depth, latency_us, bytes_per_s, iops, error.
inline constexpr std::string_view kRun = "run";
/// By section of a gdsio job file.
inline constexpr std::string_view kGdsioJob = "gdsio-job";
/// "NIC0" in nvidia-smi's matrix: device. The GPUs there have "to.NIC0".
inline constexpr std::string_view kTopoNic = "topology-nic";

inline std::string_view yes_no(bool truth) { return truth ? "yes" : "no"; }

}  // namespace headrace::doctor::platform

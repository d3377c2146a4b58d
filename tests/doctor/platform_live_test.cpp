// The platform's collectors and rules, and the chain, on a recorded machine.

#include "doctor/machine.hpp"
#include "doctor/platform/chain.hpp"
#include "doctor/platform/route.hpp"

namespace headrace::doctor {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class PlatformLive : public testing::Test {
 protected:
  Examined judged(const Brief& brief = {}) const { return examine(machine.collect(brief), brief); }

  /// "+role name" for each hop, with the verdict unless it is healthy.
  static std::vector<std::string> chain_of(const Examined& examined, const std::string& path) {
    std::vector<platform::Hop> chain = platform::follow(examined.facts, path);
    platform::give_verdicts(chain, examined.findings, {});
    std::vector<std::string> hops;
    for (const platform::Hop& hop : chain) {
      hops.push_back((hop.starts_branch ? "+" : "") + hop.role + " " + hop.name);
      if (hop.verdict != Verdict::healthy) hops.back().append(" ").append(to_string(hop.verdict));
    }
    return hops;
  }

  Machine machine;
};

TEST_F(PlatformLive, AHealthyServer) {
  const Examined examined = judged({.require_peer = true});
  EXPECT_THAT(examined.alarms(), IsEmpty());
  EXPECT_EQ(examined.thing("gpu", Machine::kGpu).number("bar1_mib"), 131072);
  EXPECT_EQ(examined.thing("software", "nvidia-driver").text("version"), "570.86.15");
  EXPECT_EQ(examined.thing("route", "NVMe").text("open"), "nvfs, compat");
  EXPECT_EQ(examined.thing("route", "NFS").text("open"), "compat");
}

TEST_F(PlatformLive, AMachineWithNothingIsHealthy) {
  const Examined examined = examine(RecordedHost().collect());
  EXPECT_EQ(examined.verdict, "healthy");
  EXPECT_THAT(examined.findings, IsEmpty());
}

TEST_F(PlatformLive, TheIommuIsJudgedByGroupAndNotByCommandLine) {
  machine.file("/proc/cmdline", "intel_iommu=on\n");
  machine.pci(Machine::kDrive, "iommu_group/type", "identity\n");
  EXPECT_THAT(judged().alarms(), IsEmpty());
  machine.pci(Machine::kDrive, "iommu_group/type", "DMA-FQ\n");
  EXPECT_THAT(judged().alarms(), ElementsAre("iommu.translating"));
  EXPECT_THAT(judged().finding("iommu.translating").next, testing::HasSubstr("all of memory"));
  machine.file("/proc/sys/kernel/arch", "aarch64\n");
  EXPECT_THAT(judged().alarms(), IsEmpty());
}

TEST_F(PlatformLive, AcsMattersOnlyBetweenDriveAndGpu) {
  machine.set_acs(Machine::kRootPort, 0x1d);
  EXPECT_FALSE(judged().found("pcie.acs-redirect"));
  machine.set_acs(Machine::kDrivePort, 0x1d);
  EXPECT_THAT(judged().alarms(), ElementsAre("pcie.acs-redirect"));
  EXPECT_EQ(judged().thing("pci", Machine::kDrivePort).text("acs"), "ReqRedir CmpltRedir");
}

TEST_F(PlatformLive, WithoutRootAcsIsUnknown) {
  machine.pci(Machine::kDrivePort, "config", std::string(64, '\0'));
  const Examined examined = judged();
  EXPECT_FALSE(examined.thing("pci", Machine::kDrivePort).has("acs"));
  EXPECT_THAT(examined.facts.gaps, testing::Contains(testing::Field(&Gap::what, "ACS on bridge 0000:02:01.0")));
}

TEST_F(PlatformLive, EachFaultyFileIsNamed) {
  const std::array<const char*, 3> faults[] = {
      {"/proc/fs/ext4/md0/options", "rw\ndata=writeback\n", "ext4.data-mode"},
      {"/sys/fs/ext4/md0/errors_count", "2\n", "ext4.errors"},
      {"/sys/block/md0/md/degraded", "1\n", "raid.degraded"},
      {"/sys/block/md0/dm/suspended", "1\n", "mapper.suspended"},
      {"/sys/bus/pci/devices/0000:03:00.0/current_link_width", "8\n", "pcie.narrow-link"},
      {"/sys/bus/pci/devices/0000:03:00.0/aer_dev_fatal", "DLP 1\nTOTAL_ERR_FATAL 1\n", "pcie.errors"},
      {"/etc/cufile.json", "{\"logging\": {}\n", "cufile.unreadable"}};
  for (const auto& [path, text, rule] : faults) {
    const Machine faulty;
    faulty.file(path, text);
    EXPECT_THAT(examine(faulty.collect()).alarms(), ElementsAre(rule));
  }
}

TEST_F(PlatformLive, FabricManagerMustMatchTheDriver) {
  machine.tool("nv-fabricmanager --version", "Fabric Manager version is : 570.86.15\n");
  EXPECT_THAT(judged().alarms(), IsEmpty());
  machine.tool("nv-fabricmanager --version", "Fabric Manager version is : 570.124.06\n");
  EXPECT_THAT(judged().alarms(), ElementsAre("gpu.version-mismatch"));
}

TEST_F(PlatformLive, NoPeerRouteIsANoteUnlessRequired) {
  machine.file("/proc/driver/nvidia-fs/modules", "");
  EXPECT_EQ(judged().finding("peer.no-route").severity, Severity::note);
  EXPECT_EQ(judged({.require_peer = true}).finding("peer.no-route").severity, Severity::fault);
}

TEST_F(PlatformLive, WhatTheHostLacksIsNamed) {
  const std::array<const char*, 5> lacks[] = {{"host", "host", "cuda", "no device", "gpu.no-cuda"},
                                              {"host", "host", "io_uring", "it is forbidden", "host.no-io-uring"},
                                              {"host", "host", "container", "yes", "peer.no-udev"},
                                              {"pci", Machine::kGpu, "driver", "none", "gpu.no-driver"},
                                              {"pci", Machine::kDrive, "role", "rdma", "host.no-verbs"},
                                              {"file", "/a", "error", "Input/output error", "path.unreadable"}};
  for (const auto& [kind, name, key, value, rule] : lacks) {
    Facts facts = machine.collect();
    EXPECT_FALSE(examine(facts).found(rule));
    facts.thing(kind, name).set(key, value);
    EXPECT_TRUE(examine(facts).found(rule)) << rule;
  }
}

TEST_F(PlatformLive, TheChainForksAtARaid) {
  machine.set_acs(Machine::kDrivePort, 0x04);
  Facts facts = machine.collect();
  facts.thing("nvme-controller", "nvme0").set("pci", Machine::kDrive);
  facts.thing("nvme-controller", "nvme1").set("pci", "0000:05:00.0");
  EXPECT_THAT(
      chain_of(examine(facts), "/data/a"),
      ElementsAre("file /data/a", "mount /data", "RAID md0", "+device nvme0n1", "NVMe nvme0", "PCIe 0000:04:00.0",
                  "bridge 0000:02:01.0 warning", "bridge 0000:02:00.0", "GPU 0000:03:00.0", "+device nvme1n1",
                  "NVMe nvme1", "PCIe 0000:05:00.0", "bridge 0000:02:02.0", "bridge 0000:02:00.0", "GPU 0000:03:00.0"));
  EXPECT_THAT(chain_of(examine(facts), "/database"), ElementsAre("file /database", "mount  unknown"));
}

TEST_F(PlatformLive, TheChainOfNfsGoesThroughItsAdapter) {
  Examined examined = examine("srv:/x on /nfs type nfs4 (rw,vers=4.1,proto=rdma)\n");
  EXPECT_EQ(chain_of(examined, "/nfs/a").back(), "NIC  unknown");
  examined.facts.thing("nfs", "/nfs").set("netdev", "eth2");
  examined.facts.thing("netdev", "eth2").set("mtu", "9000");
  examined.facts.thing("rdma-port", "mlx5_0/1").set("netdev", "eth2");
  examined.facts.thing("gpu", "GPU0");
  examined.findings = {{.severity = Severity::fault, .subject = {"rdma-port", "mlx5_0/1"}}};
  EXPECT_THAT(chain_of(examined, "/nfs/a"), ElementsAre("file /nfs/a", "mount /nfs", "client NFS", "transport rdma",
                                                        "RDMA mlx5_0/1 fault", "NIC eth2", "GPU GPU0"));
}

TEST_F(PlatformLive, ALoopOfDevicesEnds) {
  Facts facts;
  facts.thing("mount", "/").set("device", "a");
  facts.thing("block", "a").set("parts", "a a");
  EXPECT_LT(platform::follow(facts, "/x").size(), 1000);
}

TEST_F(PlatformLive, TheRouteFollowsTheEnginesPolicies) {
  const auto route = [](const char* host_key, const char* host_value, const char* peer, const char* direct_io = "yes") {
    Facts facts;
    facts.thing("host", "host").set("cuda", "yes").set(host_key, host_value);
    facts.thing("file", "/a").set("peer", peer).set("direct_io", direct_io);
    return platform::route_of(facts, "/a").route;
  };
  EXPECT_EQ(route("peer_policy", "auto", "yes"), "peer");
  EXPECT_EQ(route("peer_policy", "auto", "no driver"), "direct");
  EXPECT_EQ(route("peer_policy", "auto", "no driver", "no"), "cached");
  EXPECT_EQ(route("peer_policy", "off", "yes"), "direct");
  EXPECT_EQ(route("peer_policy", "require", "no driver"), "none");
  EXPECT_EQ(route("cache_policy", "keep", "yes"), "cached");
  EXPECT_EQ(route("cuda", "no driver", "yes"), "host");
}

}  // namespace
}  // namespace headrace::doctor

// The platform's parsers and rules, on pasted text.

#include "doctor/damage.hpp"
#include "doctor/outputs.hpp"
#include "doctor/support.hpp"

namespace headrace::doctor {
namespace {

struct Harm {
  std::string_view output;
  const char* from;
  const char* to;
  const char* rule;
  Severity severity = Severity::warning;
};

TEST(PlatformText, EachHarmIsNamedAndNothingElse) {
  using namespace outputs;
  const Harm harms[] = {
      {kGdscheck, ": Supported", ": Unsupported", "peer.no-route"},
      {kGdscheck, "IOMMU: disabled", "IOMMU: Pass-through or enabled", "iommu.may-translate"},
      {kGdscheck, " IOMMU: d", " Found ACS enabled for switch 0000:40:01.1\n IOMMU: d", "pcie.acs-redirect"},
      {kGdscheck, "succeeded", "error: no driver", "gds.check-failed", Severity::fault},
      {kGdscheck, " Cuda", " Nvidia Driver Info Status: Supported only on (nvidia-fs version <= 2.17.4)\n Cuda",
       "gds.check-failed"},
      {kGdscheck, "Down: 0", "Down: 1", "gds.rdma-down"},
      {kGdscheck, "supports GDS", "Model Not Supported", "gds.gpu-model"},
      {kGdscheck, "2.24 libcufile version: 2.12", "2.9 nvidia_fs minimum version: 2.12", "gds.old-software"},
      {kGdscheck, "force_compat_mode : false", "force_compat_mode : true", "cufile.forced-compat"},
      {kGdscheck, ":131072", ":256", "gpu.small-bar1", Severity::note},
      {kNvidiaFs, "dma-map=0", "dma-map=3", "nvidia-fs.errors"},
      {kNvidiaFs, "IO stats: Enabled", "IO stats: Disabled", "nvidia-fs.counts-off", Severity::note},
      {kNvidiaFs, "IO=0\n", "IO=0\nGPU 0000:3b:00.0 uuid:a : cross_root_port(%)=40\n", "pcie.cross-root-port"},
      {kGdsStats, "7000 posix=0", "7000 posix=7000", "cufile.staged"},
      {kGdsStats, "7000 posix=0", "7000 posix=2", "cufile.staged", Severity::note},
      {kGdsStats, "7000 err = 0", "7000 err = 2", "cufile.errors"},
      {kGdsio, "61.25", "161.25", "run.slow-reads"},
      {kGdsio, "CPUONLY", "GPUD", "gdsio.unproven", Severity::note},
      {kGdsio, "IoType", "file register error: internal error\nIoType", "run.failed", Severity::fault},
      {kGdsioJob, "rw=read", "rw=reed", "gdsio.bad-job"},
      {kFio, "lat (usec)", "lat (msec)", "run.slow-reads"},
      {kFio, "err= 0", "err= 5 (file:io_u.c, error=Input/output error)", "run.failed", Severity::fault},
      {kCufile, "16384", "16384,", "cufile.unreadable", Severity::fault},
      {kCufile, "16384", "16383", "cufile.bad-value"},
      {kCufile, "true", "\"maybe\"", "cufile.bad-value"},
      {kCufile, "allow_compat_mode", "alow_compat_mode", "cufile.misplaced-key"},
      {kCufile, "\"level\"", "\"nvtx\": true, \"level\"", "cufile.misplaced-key"},
      {kCufile, "ERROR", "trace", "cufile.debugging"},
      {kCufile, "allow_compat_mode", "use_pci_p2pdma", "cufile.half-p2pdma"},
      {kCufile, "allow_compat_mode", "rdma_dynamic_routing", "cufile.routing-addresses"},
      {kCufile, "\"logging\"", R"("denylist": {"mounts": ["/a"]}, "logging")", "cufile.denied", Severity::note},
      {kLspci, "ReqRedir-", "ReqRedir+", "pcie.acs-redirect"},
      {kLspci, "EgressCtrl-", "EgressCtrl+", "pcie.acs-redirect"},
      {kLspci, "x4 (ok)", "x2 (downgraded)", "pcie.narrow-link"},
      {kLspci, "16GT/s (ok)", "8GT/s (downgraded)", "pcie.slow-link"},
      {kTopology, "X \tNODE", "X \tSYS", "pcie.far-gpu", Severity::note},
      {kMount, "ordered", "journal", "ext4.data-mode", Severity::fault},
      {kLsmod, "nvidia   ", "nouveau  ", "gpu.nouveau"},
      {kCmdline, " iommu=pt", "", "iommu.may-translate"},
      {kCmdline, "intel_iommu", "amd_iommu", "iommu.idle-parameter", Severity::note},
      {kOfed, "24.10", "4.5", "gds.old-software"}};
  for (const Harm& harm : harms) {
    SCOPED_TRACE(harm.to);
    EXPECT_THAT(examine(harm.output).findings, testing::IsEmpty());
    const Examined examined = examine(with(harm.output, harm.from, harm.to));
    EXPECT_THAT(examined.facts.gaps, testing::IsEmpty());
    EXPECT_THAT(examined.findings,
                testing::ElementsAre(testing::AllOf(testing::Field(&Finding::rule, harm.rule),
                                                    testing::Field(&Finding::severity, harm.severity))));
  }
}

TEST(PlatformText, ARiseBetweenTwoPastedReadingsIsAFault) {
  const std::string second = with(outputs::kNvidiaFs, "dma-map=0", "dma-map=3");
  EXPECT_EQ(examine(std::string(outputs::kNvidiaFs) + "$ cat stats\n" + second).verdict, "fault");
  EXPECT_EQ(examine(std::string(outputs::kNvidiaFs) + second).verdict, "fault");
  EXPECT_EQ(examine(second + second).verdict, "warning");
}

TEST(PlatformText, WithNoRouteAndNoFallbackCufileCannotWork) {
  const std::string text =
      with(with(outputs::kGdscheck, ": Supported", ": compat"), "use_compat_mode : true", "use_compat_mode : false");
  EXPECT_THAT(examine(text).alarms(), testing::ElementsAre("cufile.no-fallback", "peer.no-route"));
}

TEST(PlatformText, GraceMayTranslate) {
  const std::string text = with(outputs::kGdscheck, "IOMMU: disabled", "IOMMU: Pass-through or enabled");
  EXPECT_EQ(examine(with(text, "Arch: x86_64", "Arch: aarch64")).verdict, "healthy");
}

TEST(PlatformText, GdscheckOfFileSystemVersions) {
  const Examined examined = examine(
      "FILESYSTEM VERSION CHECK:\nLustre:\ncurrent version: 2.10.8 (Unsupported)\nmin version supported: 2.12.3_ddn28\n"
      "ofed_info:\ncurrent version: MLNX_OFED_LINUX-5.8-1.0.1.1: (Supported)\n");
  EXPECT_THAT(examined.facts.gaps, testing::IsEmpty());
  EXPECT_EQ(examined.finding("gds.old-software").subject.name, "lustre");
  EXPECT_EQ(examined.alarms().size(), 1);
}

TEST(PlatformText, EachLayoutOfTheMountTable) {
  for (const char* text :
       {"/dev/md0 on /a b type ext4 (ro,data=writeback) [label]", "/dev/md0 /a\\040b ext4 ro,data=writeback 0 0",
        "36 35 9:0 / /a\\040b rw shared:1 - ext4 /dev/md0 ro,data=writeback",
        "TARGET SOURCE FSTYPE OPTIONS\n`-/a\\x20b /dev/md0 ext4 ro,data=writeback"}) {
    const Examined examined = examine(text);
    EXPECT_EQ(examined.thing("mount", "/a b").text("options"), "ro,data=writeback") << text;
    EXPECT_THAT(examined.finding("ext4.data-mode").next, testing::HasSubstr("'/a b'"));
  }
}

TEST(PlatformText, WhatIsNoEscapeStaysInAMountsName) {
  EXPECT_EQ(unescape_mount_name(R"(/a\134\777\xzz\04)"), R"(/a\\777\xzz\04)");
}

TEST(PlatformText, FioInJsonAndInVersionTwo) {
  const Examined json = examine(R"({
  "fio version": "fio-3.36", "global options": {"iodepth": "1"},
  "jobs": [{"jobname": "a", "error": 0, "write": {"total_ios": 0},
            "read": {"total_ios": 49, "io_bytes": 200704, "bw": 8, "lat_ns": {"mean": 500000.0}}}]
})");
  EXPECT_EQ(json.only("run").number("latency_us"), 500);
  EXPECT_EQ(json.only("run").text("block_bytes"), "4096");  // Not so if it is multiplied by 1/49.
  EXPECT_TRUE(json.found("run.slow-reads"));

  const Examined old = examine(
      "a: (groupid=0, jobs=1): err= 0: pid=1\n  read : io=1024.0MB, bw=40000KB/s, iops=10000, runt= 9msec\n"
      "     lat (usec): min=9, max=99, avg=95.5, stdev=1\nRun status group 0 (all jobs):\n");
  EXPECT_EQ(old.only("run").number("block_bytes"), 4096);
  EXPECT_EQ(old.only("run").number("latency_us"), 95.5);
}

TEST(PlatformText, LspciAfterGrepOrWithoutRoot) {
  const Examined lines =
      examine("\t\tACSCtl:\tSrcValid+ ReqRedir- DirectTrans-\n\t\tACSCtl:\tSrcValid+ ReqRedir+ DirectTrans-\n");
  EXPECT_EQ(lines.facts.all("pci").size(), 2);
  EXPECT_THAT(lines.alarms(), testing::ElementsAre("pcie.acs-redirect"));
  EXPECT_EQ(examine("10:01.0 PCI bridge: Acme\n\tCapabilities: <access denied>\n").verdict, "unknown");
}

}  // namespace
}  // namespace headrace::doctor

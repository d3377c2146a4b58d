"""Real faults in a guest's kernel. It boots once and runs guest/faults.sh; each test reads one of its reports."""

import hashlib
import json
import os
import platform
import random
import shutil
import subprocess
from pathlib import Path

import manual
import pytest
from report import Report

HERE = Path(__file__).resolve().parent
NEEDED = ("qemu-system-x86_64", "busybox", "rdma", "ib_read_bw", "nft", "rpc.nfsd", "nvme", "setpci", "openssl",
          "mdadm", "dmsetup")  # fmt: skip
# With cache=unsafe the guest's flushes do not wait for the host's disk, which the doctor would call saturated.
DEVICES = """
-device intel-iommu
-device pcie-root-port,id=root,chassis=1,addr=0x10
-device x3130-upstream,id=up,bus=root
-device xio3130-downstream,id=down,bus=up,chassis=2
-drive if=none,id=good,format=raw,file=good.img,cache=unsafe
-device nvme,drive=good,serial=good,bus=down
-drive if=none,id=worn,format=raw,file=worn.img
-device nvme,drive=worn,serial=worn,addr=0x11,smart_critical_warning=4
-drive if=none,id=bad,driver=raw,file.driver=blkdebug,file.image.filename=bad.img,{}
-device nvme,drive=bad,serial=bad,addr=0x12
-drive if=none,id=lone,format=raw,file=lone.img
-device nvme,drive=lone,serial=lone,addr=0x13
-netdev hubport,id=eth0,hubid=0
-device virtio-net-pci,netdev=eth0,romfile=,addr=0x14
-netdev hubport,id=eth1,hubid=0
-device virtio-net-pci,netdev=eth1,romfile=,addr=0x15
""".format(",".join(f"file.inject-error.0.{part}" for part in ("event=read_aio", "errno=5", "sector=2048")))
MODEL = random.Random(1).randbytes((1 << 20) + 17)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("guest")


@pytest.fixture(scope="module")
def scene(folder):
    missing = [tool for tool in NEEDED if not shutil.which(tool, path=os.environ["PATH"] + ":/usr/sbin")]
    if missing or platform.machine() != "x86_64":
        pytest.skip(f"the guest needs an x86-64 host with: {' '.join(missing or NEEDED)}")
    (folder / "model.safetensors").write_bytes(MODEL)
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=lab -addext subjectAltName=IP:192.0.2.2"
    subprocess.run([*request.split(), "-out", "certificate.pem", "-keyout", "key.pem"], cwd=folder, check=True)
    (folder / "manual.sh").write_text("".join(one.code for one in manual.blocks() if one.note == manual.IN_GUEST))
    for name in ("good", "worn", "bad", "lone"):
        with (folder / f"{name}.img").open("wb") as image:
            image.truncate(32 << 20)
    program = Path(os.environ["HEADRACE_BIN"]).resolve()
    machine = ["--qemu", DEVICES, "--append", "intel_iommu=on iommu=pt"]
    # On a busy host a second emulated CPU mostly spins, waiting for the first.
    settings = {"RDMA_VM_SHARE": f"{HERE}:{program.parent.parent}", "RDMA_VM_TIMEOUT": "1400"}
    guest = subprocess.run(
        [HERE.parent / "tools/rdma-vm", *machine, HERE / "guest/faults.sh", program],
        cwd=folder,
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    print(guest.stdout)

    def report(name):
        assert (folder / f"{name}.json").exists(), f"the guest stopped before {name}:\n{guest.stdout}"
        return Report((folder / f"{name}.json").read_text())

    return report


def test_the_healthy_fabric_raises_no_alarm(scene):
    report = scene("healthy")
    assert (report.verdict, report.alarms) == ("healthy", []), report
    # It is healthy for what was seen, and not for want of seeing.
    port = report.thing("rdma-port", "rxe0/1")
    assert port["values"]["state"] == "active"
    assert int(port["values"]["queue_pairs"]) >= 3
    assert port["counters"]["retry_exceeded_err"] == {"total": 0, "rise": 0}
    paths = {one["values"]["transport"]: one["values"] for one in report.facts if one["kind"] == "nvme-controller"}
    assert paths["pcie"]["critical_warning"] == "0"
    assert (paths["rdma"]["netdev"], paths["rdma"]["error_log"]) == ("veth0", "read")
    assert report.thing("nfs", "/tmp/nfs")["values"]["rdma_transports"] == "1"


def test_the_manual_attaches_storage_that_moves_the_right_bytes(scene, folder):
    for name in ("manual-pool", "manual-nfs"):
        assert scene(name).verdict == "healthy", scene(name)
    digest = hashlib.sha256(MODEL).hexdigest()
    printed = [json.loads(line) for line in (folder / "manual.out").read_text().splitlines() if line.startswith("{")]
    loads = [result for one in printed for result in one.get("results", ())]
    assert [(load["sha256"], load["legs"][0]["reason"]) for load in loads] == [(digest, "policy_bypass")] * 2
    assert (folder / "manual.served").read_text().startswith(digest)


def test_without_root_it_judges_what_it_can_and_says_what_it_cannot_see(scene):
    report = scene("not-root")
    assert (report.verdict, report.alarms) == ("healthy", []), report
    assert report.thing("rdma-port", "rxe0/1")["values"]["state"] == "active"
    unseen = " ".join(gap["what"] for gap in report.gaps if "root" in gap["why"])
    assert "SMART" in unseen
    assert "the kernel's log" in unseen


def test_a_pulled_cable_is_the_cause_and_the_lost_path_its_effect(scene):
    report = scene("cable-pulled")
    assert report.cause("link.down", "fault") == "rxe1/1 has no link"
    assert "nvme.path-lost" in report.alarms


def test_a_link_that_flapped_and_is_back(scene):
    report = scene("link-flapped")
    assert report.cause("link.flapped", "warning") == "the link of rxe1/1 went down and came back"
    assert report.thing("rdma-port", "rxe1/1")["values"]["state"] == "active"
    assert [one["what"] for one in report.timeline if one["what"].startswith("link")] == ["link-down", "link-up"]


def test_an_mtu_mismatch(scene):
    report = scene("mtu")
    assert report.cause("mtu.mismatch", "fault").startswith("veth1 sends larger packets")
    assert set(report.alarms) == {"mtu.mismatch"}


def test_roce_dropped_while_the_link_stays_up(scene):
    report = scene("roce-dropped")
    assert "192.0.2.2 is dropped while the link stays up" in report.cause("roce.blocked", "fault")
    assert not {"link.down", "nvme.target-refuses"} & set(report.alarms)


def test_packet_loss(scene):
    report = scene("packet-loss")
    assert "resends RDMA packets" in report.cause("rdma.packet-loss", "warning")
    assert "rose by" in report.findings[0]["evidence"][0]


def test_a_removed_target_is_not_blamed_on_the_network(scene):
    report = scene("target-removed")
    assert "no longer offers the subsystem" in report.cause("nvme.target-refuses", "fault")
    assert not {"link.down", "roce.blocked"} & set(report.alarms)


@pytest.mark.parametrize("name", ["nvme", "nfs"])
def test_tcp_where_rdma_was_expected(scene, name):
    report = scene(f"{name}-on-tcp")
    assert "where RDMA is expected" in report.cause(f"{name}.on-tcp", "fault")
    assert report.alarms == [f"{name}.on-tcp"]
    (peer,) = (one for one in report.facts if one["kind"] == "tcp-peer")
    assert (peer["values"]["netdev"], peer["values"]["send_mss"]) == ("veth0", "1448")


def test_a_smart_warning(scene):
    report = scene("smart-warning")
    assert "reliability is degraded" in report.cause("nvme.smart-warning", "fault")
    assert report.alarms == ["nvme.smart-warning"]


def test_io_errors(scene):
    assert "blocks that cannot be read" in scene("io-errors").cause("log.medium-error", "fault")


@pytest.mark.parametrize(
    ("name", "rule"), [("writeback", "ext4.data-mode"), ("iommu", "iommu.translating"), ("acs", "pcie.acs-redirect")]
)
def test_what_bars_the_peer_route(scene, name, rule):
    report = scene(name)
    assert report.alarms == [rule], report


def test_the_latency_probe_is_held_against_the_limit(scene):
    assert "over the limit of 1 us" in scene("latency").cause("probe.latency", "warning")


@pytest.mark.parametrize("name", ["bandwidth", "bandwidth-listener"])
def test_the_bandwidth_probe_is_held_against_the_rate_of_the_link(scene, name):
    report = scene(name)
    assert report.finding("probe.bandwidth")["severity"] == "warning"  # Emulation is far from 10 Gb/s.
    run = report.thing("bandwidth-run", "bandwidth test")["values"]
    assert run["link_rate_gbps"] == "10"
    assert float(run["mb_per_s.65536"]) > 0


@pytest.mark.parametrize(
    ("name", "route", "reason"),
    [
        ("plain-auto", "rdma", "token_taken"),
        ("tls-auto", "http", "keeps_tls"),
        ("tcp-auto", "http", "server_declined"),
        ("tcp-on", "tcp", "token_taken"),
    ],
)
@pytest.mark.usefixtures("scene")
def test_the_way_that_an_object_takes_with_an_rdma_device(folder, name, route, reason):
    (loaded,) = json.loads((folder / f"object-{name}.json").read_text())["results"]
    assert [(leg["route"], leg["reason"]) for leg in loaded["legs"]] == [(route, reason)]
    assert loaded["sha256"] == hashlib.sha256(MODEL).hexdigest()


def test_the_set_up_for_slowdowns_raises_no_alarm_when_left_alone(scene):
    report = scene("left-alone")
    assert (report.verdict, report.alarms, report.reached) == ("healthy", [], []), report
    for kind, name in [("block", "md0"), ("block", "dm-1"), ("nfs", "/tmp/nfs"), ("netdev", "eth0")]:
        assert report.thing(kind, name)["counters"]["uptime_ms"]["rise"] >= 500


@pytest.mark.parametrize(
    ("name", "rule", "subjects", "hops"),
    [
        ("io-limit", "cgroup.io-limit", {"/job"}, {"md0"}),
        ("raid-member", "disk.slow", {"dm-1"}, {"dm-1"}),
        ("disks", "disk.saturated", {"dm-0", "dm-1"}, {"dm-0", "dm-1"}),
        ("raid-scrub", "raid.syncing", {"md0"}, {"md0"}),
        ("cpu-limit", "cgroup.cpu-limit", {"/job"}, {"/job"}),
        ("heat", "drive.throttling", {"nvme0"}, {"nvme0"}),
        ("nfs", "nfs.slow", {"/tmp/nfs"}, {"NFS"}),
        ("link", "link.saturated", {"eth0"}, {None}),
        ("port", "link.slower-than-siblings", {"eth0"}, {None}),
    ],
)
def test_an_injected_slowdown_is_ranked_first_and_marked_on_the_path(scene, name, rule, subjects, hops):
    report = scene(f"slow-{name}")
    assert report.verdict == "warning", report
    assert report.reached[0]["rule"] == rule, report
    assert report.reached[0]["subject"]["name"] in subjects, report
    assert report.marked_hop in hops


@pytest.mark.parametrize("name", ["io-limit", "raid-member", "cpu-limit", "nfs"])
def test_the_process_that_makes_the_load_is_named(scene, name):
    heaviest = scene(f"slow-{name}").processes[0]
    assert (heaviest["command"], heaviest["on_path"]) == ("dd", True)


def test_the_figures_are_those_of_the_injected_delay(scene):
    assert scene("slow-raid-member").reached[0]["figures"]["write_wait_ms"] >= 390
    assert scene("slow-nfs").reached[0]["figures"]["rtt_ms"] >= 75
    assert scene("slow-io-limit").reached[0]["figures"]["limit_requests_per_s"] == 10

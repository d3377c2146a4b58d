"""The recipes in examples/ that put the doctor under a scheduler. Slurm's runs under the real daemons."""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from program import wait_until

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
HEALTHY = "/dev/nvme0n1 on /data type ext4 (rw,data=ordered)\n"
FAULTY = HEALTHY.replace("ordered", "writeback")
SLURM_CONF = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MailProg=/bin/true
ProctrackType=proctrack/pgid
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
HealthCheckProgram={folder}/check
HealthCheckInterval=300
NodeName=node7 NodeAddr=127.0.0.1 NodeHostname=localhost
PartitionName=one Nodes=node7
PartitionName=two Nodes=node7
"""


class Cluster:
    """One node, on a network of its own that has only loopback. The doctor is shown a text in place of the machine."""

    def __init__(self, program, folder, stack):
        self.folder, self.stack = folder, stack
        (folder / "slurm.conf").write_text(SLURM_CONF.format(folder=folder))
        self.variables = {
            "PATH": f"{program.path.parent}:{os.environ['PATH']}",
            "SLURM_CONF": str(folder / "slurm.conf"),
        }
        settings = self.variables | {"DOCTOR_OPTIONS": f"--from {folder}/seen"}
        check = ["env", *map("=".join, settings.items()), str(EXAMPLES / "slurm/headrace-health-check")]
        (folder / "check").write_text(f"#!/bin/sh\nexec {shlex.join(check)}\n")
        (folder / "check").chmod(0o755)

        # Slurm resolves names only for the kinds of address that the machine has, and 127.0.0.1 does not count.
        script = "hostname localhost; ip link set lo up; ip address add 127.0.0.2/8 dev lo; echo; exec slurmctld -D"
        controller = self.start("unshare", "--net", "--uts", "sh", "-ec", script)
        controller.stdout.readline()
        self.inside = ("nsenter", f"--target={controller.pid}", "--net", "--uts")
        wait_until(lambda: controller.poll() is not None or "is UP" in self.run("scontrol", "ping").stdout)
        assert controller.poll() is None

    def start(self, *command):
        process = self.stack.enter_context(subprocess.Popen(command, env=self.variables, stdout=subprocess.PIPE))
        self.stack.callback(process.kill)
        return process

    def run(self, *command):
        return subprocess.run([*self.inside, *command], env=self.variables, capture_output=True, text=True, check=False)

    def check(self, text, *settings):
        """Runs the check as slurmd does, with next to no variables."""
        (self.folder / "seen").write_text(text)
        return self.run("env", "-i", "SLURMD_NODENAME=node7", *settings, self.folder / "check").returncode

    def reason(self):
        """Why the node is drained, or None if it is not."""
        node = self.run("scontrol", "show", "node", "node7").stdout
        return re.search(r"Reason=(.*) \[", node)[1] if "DRAIN" in re.search(r" State=(\S+)", node)[1] else None


@pytest.fixture
def cluster(program, folder):
    if not all(map(shutil.which, ["slurmctld", "slurmd", "scontrol", "ip"])):
        pytest.skip("Slurm or iproute2 is not installed")
    if os.geteuid() != 0 or subprocess.run(["unshare", "--net", "--uts", "true"], check=False).returncode != 0:
        pytest.skip("Slurm's daemons and their network namespace need root")
    with contextlib.ExitStack() as stack:
        yield Cluster(program, folder, stack)


def test_slurmd_drains_a_faulty_node(cluster):
    (cluster.folder / "seen").write_text(FAULTY)
    slurmd = cluster.start(*cluster.inside, "slurmd", "-D", "-N", "node7")
    wait_until(lambda: slurmd.poll() is not None or cluster.reason())
    assert cluster.reason().startswith("headrace drain: /data")


def test_a_node_returns_only_if_that_is_asked_for_and_it_is_known_to_be_healthy(cluster):
    assert (cluster.check(HEALTHY), cluster.reason()) == (0, None)
    assert (cluster.check("?"), cluster.reason()) == (3, None)
    assert cluster.check(FAULTY.replace("/data", "/\"$(x)'*'")) == 0
    assert cluster.reason().startswith("headrace drain: /$(x)* ")
    cluster.check(FAULTY)
    drained = cluster.reason()
    assert "/data" in drained
    assert (cluster.check(HEALTHY), cluster.reason()) == (0, drained)
    assert (cluster.check("?", "UNDRAIN=yes"), cluster.reason()) == (3, drained)
    cluster.check(HEALTHY, "UNDRAIN=yes")  # Slurm does it, and complains that no slurmd has registered yet.
    assert cluster.reason() is None


@pytest.mark.parametrize("reason", ["new cables", "headrace replace: nvme0 is worn out"])
def test_a_reason_that_must_stay_stays(cluster, reason):
    cluster.run("scontrol", "update", "NodeName=node7", "State=DRAIN", f"Reason={reason}")
    for text in FAULTY, HEALTHY:
        assert (cluster.check(text, "UNDRAIN=yes"), cluster.reason()) == (0, reason)


@pytest.fixture
def monitor():
    return json.loads((EXAMPLES / "node-problem-detector/headrace-doctor.json").read_text())


def test_node_problem_detector_would_accept_the_monitor(monitor):
    """No package has the program, so this follows its pkg/custompluginmonitor/types. It ignores keys that it lacks."""
    assert set(monitor) <= {"plugin", "pluginConfig", "source", "conditions", "rules", "metricsReporting"}
    settings = monitor["pluginConfig"]
    assert set(settings) <= {
        "invoke_interval", "timeout", "max_output_length", "concurrency", "skip_initial_status",
        "enable_message_change_based_condition_update",
    }  # fmt: skip
    assert monitor["plugin"] == "custom"
    assert 3 < int(settings["timeout"].removesuffix("s")) < int(settings["invoke_interval"].removesuffix("s"))
    (rule,) = monitor["rules"]
    assert set(rule) <= {"type", "condition", "reason", "path", "args", "timeout"}
    assert rule["type"] == "permanent"
    assert rule["condition"] in [condition["type"] for condition in monitor["conditions"]]


@pytest.mark.parametrize(
    ("text", "condition", "start"),
    [
        (HEALTHY, "False", "ignore: "),
        ("root=/dev/a intel_iommu=on\n", "False", "watch: the IOMMU"),
        (FAULTY, "True", "drain: /data"),
        ("?", "Unknown", "watch: could not judge"),
    ],
)
def test_the_condition_that_node_problem_detector_would_set(program, folder, monitor, text, condition, start):
    """It takes status 0 for no problem, 1 for a problem and any other for unknown, and the output for the message."""
    (folder / "seen").write_text(text)
    outcome = program.run(*monitor["rules"][0]["args"], "--from", folder / "seen")
    assert {0: "False", 1: "True"}.get(outcome.status, "Unknown") == condition
    (message,) = outcome.stdout.splitlines()
    assert message.startswith(start)
    assert len(message) <= monitor["pluginConfig"]["max_output_length"]

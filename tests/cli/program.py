"""Runs the headrace command, and makes files for it."""

import contextlib
import dataclasses
import hashlib
import json
import os
import random
import subprocess
import time
from pathlib import Path

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

# Only a hang gets this far.
TIMEOUT_SECONDS = 120


@dataclasses.dataclass(frozen=True)
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def summary(self):
        """The JSON of headrace run, which is the last line of standard error."""
        return json.loads(self.stderr.splitlines()[-1])

    @property
    def error(self):
        """The error of a failed command, or of the last source that it tried."""
        assert self.status != 0, self
        assert self.json["ok"] is False
        error = self.json.get("results", [self.json])[-1]["error"]
        assert "error:" in self.stderr
        return error


@dataclasses.dataclass(frozen=True)
class Program:
    """A way to run headrace. Its wrappers are programs that change something and then run their arguments."""

    path: os.PathLike
    wrappers: tuple = ()
    options: tuple = ()

    def under(self, *wrapper):
        return dataclasses.replace(self, wrappers=(*wrapper, *self.wrappers))

    def on(self, device):
        return dataclasses.replace(self, options=("--device", device))

    @contextlib.contextmanager
    def start(self, *arguments, env=None, **popen_options):
        settings = ("HEADRACE_", "NO_COLOR")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(settings)}
        with subprocess.Popen(
            [*self.wrappers, self.path, *arguments[:1], *self.options, *arguments[1:]],
            env=environment | {"AWS_EC2_METADATA_DISABLED": "true"} | (env or {}),
            encoding="utf-8",
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | popen_options,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, *arguments, **options):
        with self.start(*arguments, **options) as process:
            return finish(process)

    def load(self, source, *arguments, **options):
        """The JSON result of a load that must succeed."""
        outcome = self.run("load", "--json", "--sha256", *arguments, "--", source, **options)
        assert (outcome.status, outcome.stderr) == (0, "")
        (result,) = outcome.json["results"]
        assert sum(leg["bytes"] for leg in result["legs"]) == result["bytes"]
        return result

    def copy(self, source, destination, *arguments, **options):
        """The JSON result of a copy that must succeed."""
        outcome = self.run("copy", "--json", *arguments, "--", source, destination, **options)
        assert (outcome.status, outcome.stderr) == (0, "")
        result = outcome.json
        for legs in result["read_legs"], result["write_legs"]:
            assert sum(leg["bytes"] for leg in legs) + result["hole_bytes"] == result["bytes"]
        return result


def finish(process):
    stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    return Outcome(process.returncode, stdout, stderr)


def wait_until(is_so):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def deliver(process, number):
    """Sends a signal, and waits until a thread has taken it. Until then, the other threads might finish the work."""
    process.send_signal(number)
    status = Path(f"/proc/{process.pid}/status")
    wait_until(lambda: not int(status.read_text().partition("ShdPnd:")[2].split()[0], 16) & 1 << (number - 1))


def reasons(legs):
    """How many bytes moved for each reason."""
    return {
        reason: sum(leg["bytes"] for leg in legs if leg["reason"] == reason)
        for reason in {leg["reason"] for leg in legs}
    }


def random_bytes(size):
    return random.Random(size).randbytes(size)


def make_file(path, size):
    """Fills a file with bytes that depend on its size, and returns its path."""
    path.write_bytes(random_bytes(size))
    return path


def make_sparse_file(path, size, islands):
    """`islands` maps offsets to the sizes of the data there."""
    with path.open("wb") as file:
        file.truncate(size)
        for offset, length in islands.items():
            file.seek(offset)
            file.write(random.Random(offset).randbytes(length))
    return path


def sha256(path):
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while piece := file.read(MIB):
            digest.update(piece)
    return digest.hexdigest()


def evict(path, start=0):
    """Drops a file from the page cache, from `start` on."""
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), start, 0, os.POSIX_FADV_DONTNEED)


def names(folder):
    return sorted(os.listdir(folder))

"""Processes that share a root: kills, damage, full disks, other users, and their live counters."""

import contextlib
import json
import os
import random
import re
import shutil
import signal
import stat
import subprocess
import urllib.request
from pathlib import Path

import pytest

import mounts
from public import public_copy, public_folder

KIB = 1024
BUILD = Path(os.environ["HEADRACE_BUILD_DIR"])


class User:
    def __init__(self, root, capacity=None, ids=None, package=BUILD / "python"):
        arguments = [root, json.dumps(capacity), *([json.dumps(ids)] if ids else [])]
        self.process = subprocess.Popen(
            [os.environ["HEADRACE_PYTHON"], Path(__file__).with_name("user.py"), *arguments],
            env=os.environ | {"PYTHONPATH": str(package)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.refusal = self.answer()

    def order(self, *words):
        print(json.dumps(words), file=self.process.stdin, flush=True)

    def answer(self):
        line = self.process.stdout.readline()
        assert line, (self.process.wait(), self.process.stderr.read().strip())
        return json.loads(line)

    def do(self, *words):
        self.order(*words)
        return self.answer()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.__exit__(*exception)


@pytest.fixture
def folder():
    with public_folder(os.environ.get("HEADRACE_TEST_DIR", "/var/tmp")) as path:
        yield path


@pytest.fixture
def public_package():
    with public_copy(BUILD, "python") as copy:
        yield copy


def files_in(root):
    return [Path(parent, name) for parent, _, names in os.walk(root) for name in names]


def size_of(root):
    return sum(-(-file.stat().st_size // 4096) * 4096 for file in files_in(root))


def damage_something(root, chance):
    """Any file, the ledger too, and while it may be in use."""
    with contextlib.suppress(FileNotFoundError, IndexError):
        victim = chance.choice([file for file in files_in(root) if file.suffix != ".draft" and file.stat().st_size])
        kind = chance.randrange(3)
        if kind == 0 and victim.suffix == ".kv":
            victim.unlink()
        elif kind == 1:
            os.truncate(victim, chance.randrange(victim.stat().st_size + 1) // 2)
        else:
            with victim.open("r+b", buffering=0) as file, contextlib.suppress(OSError):
                file.seek(chance.randrange(victim.stat().st_size + 1) // 2)
                file.write(chance.randbytes(3))


PLACES = {
    "a disk": (contextlib.nullcontext, 1024 * KIB),
    "a full tmpfs": (lambda folder: mounts.tmpfs(folder, 900 * KIB), 2048 * KIB),
    "a full ext4": (lambda folder: mounts.disk(folder, "ext4", 2560 * KIB), 2048 * KIB),
    "FUSE, where drafts have names": (mounts.bindfs, 1024 * KIB),
}


@pytest.mark.parametrize(("seed", "place"), list(enumerate(PLACES)))
def test_four_processes_with_kills_and_damage_get_no_wrong_page_and_keep_the_size(folder, seed, place):
    mount, capacity = PLACES[place]
    chance = random.Random(seed)
    with mount(folder) as point, contextlib.ExitStack() as running:
        root = point / "kv"

        def start():
            user = running.enter_context(User(root, capacity))
            user.order("churn", chance.random(), 10**6)
            return user

        users = [start() for _ in range(4)]
        for _ in range(6):
            for user in users:
                for _ in range(chance.randint(1, 4)):
                    assert user.process.stderr.readline() == "\n", user.process.stderr.read()
                damage_something(root, chance)
            victim = users.pop(chance.randrange(4))
            victim.process.kill()
            assert victim.process.wait() == -signal.SIGKILL, victim.process.stderr.read().strip()
            users.append(start())
        for user in users:
            user.process.kill()
            assert user.process.wait() == -signal.SIGKILL, user.process.stderr.read().strip()

        assert size_of(root) - sum(file.stat().st_size + 4096 for file in root.glob("*/*.draft")) <= capacity
        with User(root, capacity) as last:
            totals = last.do("churn", seed, 30)
            assert min(totals["loaded"], totals["saved"], totals["evictions"]) > 0
            assert (last.do("save", "last", 12), last.do("load", "last", 12)) == (12, 12)
        assert size_of(root) <= capacity


def test_a_disk_that_others_have_filled_costs_entries_and_the_store_recovers(folder):
    with mounts.tmpfs(folder, 512 * KIB) as point:
        with pytest.raises(OSError, match="No space"):
            (point / "filler").write_bytes(bytes(1024 * KIB))
        with User(point, "1GiB") as user:
            assert (user.do("save", "a", 4), user.do("load", "a", 4)) == (0, 0)
            (point / "filler").unlink()
            kept = user.do("save", "a", 24)
            assert 12 < kept < 24
            assert user.do("load", "a", 24) == kept
            assert (user.do("save", "b", 8), user.do("load", "b", 8)) == (8, 8)
            assert 0 < user.do("load", "a", 24) < kept


def test_with_no_capacity_half_of_the_disk_stays_free(folder):
    with mounts.tmpfs(folder, 4096 * KIB) as point, User(point) as user:
        for prefix in range(40):
            assert user.do("save", prefix, 6) == 6
        assert 0.5 <= shutil.disk_usage(point).free / (4096 * KIB) < 0.6


def modes_in(root):
    return {stat.S_IMODE(path.stat().st_mode) for path in root.rglob("*")}


@pytest.mark.parametrize("mode", [None, 0o755, 0o1777])
def test_entries_are_private(folder, mode):
    root = folder / "kv"
    if mode:
        root.mkdir()
        root.chmod(mode)
    with User(root) as user:
        assert user.do("save", "a", 2) == 2
    assert (stat.S_IMODE(root.stat().st_mode), modes_in(root)) == (mode or 0o700, {0o600, 0o700})


def test_an_acl_for_one_user_does_not_open_entries_to_the_group(folder):
    mounts.set_up("setfacl", "-m", "u:61001:rwx", folder)
    with User(folder) as user:
        assert user.do("save", "a", 2) == 2
    assert modes_in(folder) == {0o600, 0o700}


@pytest.mark.skipif(os.geteuid() != 0, reason="being other users needs root")
def test_other_users_share_a_root_that_they_may_write_and_only_that(folder, public_package):
    def member(uid, capacity=None):
        return User(root, capacity, [uid, group], public_package)

    root, group = folder / "kv", 61000
    root.mkdir()
    os.chown(root, 0, group)
    root.chmod(0o770)
    with member(61001, 200 * KIB) as first, member(61002, 200 * KIB) as second:
        assert (first.do("save", "a", 6), second.do("load", "a", 6)) == (6, 6)
        assert second.do("save", "b", 9) == 9
        assert (first.do("load", "a", 6), first.do("load", "b", 9)) == (0, 9)
    assert {mode & 0o777 for mode in modes_in(root)} == {0o660, 0o770}

    root.chmod(0o1777)
    with member(61002) as stranger:
        assert "is another user's" in stranger.refusal


def test_stats_top_and_prometheus_show_the_store(folder):
    def ask(*arguments):
        return subprocess.run(
            [os.environ["HEADRACE_BIN"], *arguments], capture_output=True, text=True, check=True
        ).stdout

    with User(folder / "kv", 100 * KIB) as user:
        pid = str(user.process.pid)
        assert (user.do("save", "a", 3), user.do("save", "b", 5), user.do("load", "b", 6)) == (3, 4, 4)
        kv = json.loads(ask("stats", "--json", "-p", pid))["processes"][0]["kv"]
        assert [kv[name] for name in ("hits", "misses", "lost", "dropped", "evictions")] == [4, 2, 0, 1, 3]
        assert (kv["load"]["bytes"], kv["save"]["entries"], kv["save"]["calls"]) == (80_000, 7, 2)
        assert kv["load"]["p99_call_seconds"] > 0
        assert re.search(r"KV stores\n.*evictions\n.* in 4 .* in 7 .* 4 +2 +0 +1 +3\n", ask("stats", "-p", pid))

        assert re.search(rf"EVICTIONS\n(.*\n)* *{pid} .* 4 +2 +0 +1 +3\n", ask("top", "-d", "0.05"))
        (frame,) = json.loads(ask("top", "--json", "-d", "0.05"))["frames"]
        (row,) = (row for row in frame["kv"] if row["pid"] == user.process.pid)
        assert (row["total"], row["interval"]["hits"]) == (kv, 0)

        command = [os.environ["HEADRACE_BIN"], "stats", "-p", pid, "--listen", "127.0.0.1:0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
            try:
                url = re.search(r"http://\S+/metrics", server.stdout.readline())[0]
                page = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read().decode()
            finally:
                server.terminate()
        for series in ("hits_total{.*} 4", "evictions_total{.*} 3", 'call_duration_seconds_count{.*"save"} 2'):
            assert re.search(rf"^headrace_kv_{series}$", page, re.MULTILINE), series

"""headrace copy -r between folders."""

import hashlib
import os
import pty
import re
import select
import shutil
import signal
import stat

import pytest

import mounts
import scripted_file
from program import MIB, TIMEOUT_SECONDS, deliver, finish, make_sparse_file, names, random_bytes, sha256
from trees import MODEL, copy_tree, failures, make_tree, read_tree, small_files, with_outcome


@pytest.fixture
def model(folder):
    return make_tree(folder / "model", MODEL)


@pytest.fixture
def out(folder):
    return folder / "out"


def test_the_copy_is_exact(headrace, device, model, folder):
    (model / "hollow").mkdir()
    result = copy_tree(headrace, "--sha256", f"{model}/", folder / "new/out")
    assert read_tree(folder / "new/out") == MODEL
    assert (folder / "new/out/hollow").is_dir()
    assert (result["bytes"], result["device"]) == (sum(map(len, MODEL.values())), device)
    digests = {name: file["sha256"] for name, file in result["by_name"].items()}
    assert digests == {name: hashlib.sha256(data).hexdigest() for name, data in MODEL.items()}


def test_a_second_run_copies_what_differs_and_deletes_nothing(program, model, out):
    copy_tree(program, f"{model}/", out)
    (out / "config.json").unlink()
    make_tree(out, {"extra": b"mine", "empty": b"longer"})
    changed = out / "model.safetensors"
    before = changed.stat()
    changed.write_bytes(MODEL[changed.name][:-1] + bytes([MODEL[changed.name][-1] ^ 1]))
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    untouched = (out / "original/params.json").stat().st_ino

    differing = {"config.json", "empty", "model.safetensors"}
    as_it_was = read_tree(out)
    assert with_outcome(copy_tree(program, "--dry-run", f"{model}/", out), "would_copy") == differing
    assert read_tree(out) == as_it_was
    assert with_outcome(copy_tree(program, f"{model}/", out), "copied") == differing
    assert read_tree(out) == MODEL | {"extra": b"mine"}
    assert (out / "original/params.json").stat().st_ino == untouched
    assert with_outcome(copy_tree(program, f"{model}/", out), "skipped") == set(MODEL)


def test_a_dry_run_makes_nothing(program, model, out):
    shown = program.run("copy", "-r", "--dry-run", model, out).stdout
    assert f"would copy {model}/config.json -> {out}/model/config.json\n" in shown
    assert program.run("copy", "--json", "--dry-run", model / "empty", out).json["outcome"] == "would_copy"
    assert program.run("copy", "--json", "--exclude=e*", model / "empty", out).json["outcome"] == "excluded"
    assert not out.exists()


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        (["a"], {"a/x", "a/s/y"}),
        (["a/"], {"x", "s/y"}),
        (["a/."], {"x", "s/y"}),
        (["a/s/.."], {"x", "s/y"}),
        (["a/x"], {"x"}),
        (["a", "b/", "a/s/y"], {"a/x", "a/s/y", "z", "y"}),
    ],
)
def test_a_slash_stands_for_the_contents(program, folder, out, sources, expected):
    make_tree(folder, {"a/x": b"x", "a/s/y": b"y", "b/z": b"z"})
    copy_tree(program, *sources, "out", cwd=folder)
    assert set(read_tree(out)) == expected


def test_several_sources_need_no_flag_but_folders_do(program, model, out):
    outcome = program.run("copy", model / "empty", model / "missing", model / "original", model / "config.json", out)
    assert (outcome.status, names(out)) == (1, ["config.json", "empty"])
    assert "missing: No such file" in outcome.stderr
    assert "add -r" in outcome.stderr
    assert "add -r" in program.run("copy", model, out).stderr


@pytest.mark.parametrize("sources", [["a/", "b/"], ["a/x", "b/x"], ["a/x", "b/"]])
def test_of_two_files_with_one_name_the_first_is_kept(program, folder, out, sources):
    make_tree(folder, {"a/x": b"first", "b/x": b"second"})
    assert "an earlier source" in copy_tree(program, *sources, "out", cwd=folder, status=1)["error"]["message"]
    assert read_tree(out) == {"x": b"first"}


TREE = ["a.json", "b.bin", ".git/HEAD", "original/c.json", "original/d/e.bin", "vae/a.json", "vae/original/f"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--include *.json", ["a.json", "original/c.json", "vae/a.json"]),
        ("--exclude * --include *.bin", ["b.bin", "original/d/e.bin"]),
        ("--include *.json --exclude original/*", ["a.json", "vae/a.json"]),
        ("--exclude original --exclude .git/", ["a.json", "b.bin", "vae/a.json"]),
        ("--exclude original/ --include e.bin", ["a.json", "b.bin", ".git/HEAD", "original/d/e.bin", "vae/a.json"]),
        ("--include a.json", ["a.json", "vae/a.json"]),
        ("--include /a.json --include ./b.bi?", ["a.json", "b.bin"]),
        ("--include **/original/[cf]*", ["original/c.json", "vae/original/f"]),
        ("--exclude vae?", TREE),
        ("--include nothing", []),
    ],
)
def test_patterns(program, folder, out, options, expected):
    source = make_tree(folder / "source", dict.fromkeys(TREE, b"x"))
    copy_tree(program, *options.split(), f"{source}/", out)
    assert set(read_tree(out)) == set(expected)
    assert (out / ".git").exists() == (".git/HEAD" in expected)


def test_links_are_followed_as_in_a_hugging_face_cache(program, folder, out):
    make_tree(folder, {"blobs/abc": b"weights", "shared/vocabulary": b"words"})
    snapshot = folder / "snapshots/main"
    snapshot.mkdir(parents=True)
    (snapshot / "model.safetensors").symlink_to("../../blobs/abc")
    (snapshot / "tokenizer").symlink_to("../../shared")
    copy_tree(program, f"{snapshot}/", out)
    assert read_tree(out) == {"model.safetensors": b"weights", "tokenizer/vocabulary": b"words"}


def test_what_cannot_be_copied_does_not_stop_the_rest(program, folder):
    source, out = folder / "above/source", folder / "elsewhere/out"
    make_tree(folder, {"above/source/s/good": b"x", "above/secret": b"no", "other/file": b"y"})
    links = {"dangling": "missing", "knot": "knot", "self": ".", "s/up": "..", "above": "..", "copy": out.parent}
    for name, target in (links | {"other": folder / "other"}).items():
        (source / name).symlink_to(target)
    (folder / "other/back").symlink_to(source)
    os.mkfifo(source / "fifo")

    bad = {*links, "other/back", "fifo"}
    assert set(failures(copy_tree(program, f"{source}/", out, status=1))) == bad
    assert read_tree(out) == {"s/good": b"x", "other/file": b"y"}
    copy_tree(program, *(f"--exclude=/{name}" for name in bad), f"{source}/", out)


def test_what_may_not_be_read_does_not_stop_the_rest(nobody, folder, out):
    source = make_tree(folder / "source", {"good": b"x", "closed": b"x", "shut/file": b"x"})
    out.mkdir()
    for path, mode in (source / "closed", 0), (source / "shut", 0), (out, 0o777):
        path.chmod(mode)
    assert set(failures(copy_tree(nobody, f"{source}/", out, status=1))) == {"closed", "shut"}
    assert read_tree(out) == {"good": b"x"}


def test_no_link_in_the_destination_is_written_through(program, folder, out):
    source = make_tree(folder / "source", dict.fromkeys(["folder/file", "file", "dangling", "taken/file"], b"new"))
    outside = make_tree(folder / "outside", {"file": b"old"})
    make_tree(out, {"taken": b"a file"})
    for name, target in ("folder", outside), ("file", outside / "file"), ("dangling", outside / "missing"):
        (out / name).symlink_to(target)
    failed = failures(copy_tree(program, f"{source}/", out, status=1))
    assert "is a symbolic link" in failed["folder/file"]
    assert "is not a folder" in failed["taken/file"]
    assert read_tree(outside) == {"file": b"old"}
    assert read_tree(out) == {"folder": str(outside), "file": b"new", "dangling": b"new", "taken": b"a file"}


@pytest.mark.parametrize(
    ("links", "operands", "copy"),
    [
        ({"new/z": "../out/new/a"}, ["new"], "new/z"),
        ({"new/sub": "../other", "other/z": "../out/new/a"}, ["new"], "new/sub/z"),
        ({"other/z": "../out/new/a"}, ["new", "other"], "other/z"),
        ({"other/sub": "../out/new"}, ["new", "other"], "other/sub/a"),
        ({"new/z": "../hop", "hop": "other/../out/./new/a"}, ["new"], "new/z"),
        ({"z": "out/new/a"}, ["new", "z"], "z"),
    ],
)
@pytest.mark.parametrize("is_link_itself", [False, True])
def test_what_a_link_of_any_source_leads_to_is_not_replaced(program, folder, links, operands, copy, is_link_itself):
    make_tree(folder, {"new/a": b"new", "new/b": b"b", "other/c": b"c", "out/new/a": b"the only copy"})
    if is_link_itself:
        (folder / "out/new/a").rename(folder / "blob")
        (folder / "out/new/a").symlink_to("../../blob")
    for name, target in links.items():
        (folder / name).symlink_to(target)
    outcome = program.run("copy", "-r", *operands, "out", cwd=folder)
    assert outcome.status == 1
    assert "cannot copy new/a to out/new/a: " in outcome.stderr
    assert (folder / "out/new/a").read_bytes() == (folder / "out" / copy).read_bytes() == b"the only copy"


def test_nothing_behind_a_link_in_the_destination_counts_as_copied(program, folder, out):
    files = {"best.pt": b"old", "last.pt": b"new", "own": b"data"}
    source = make_tree(folder / "source", files)
    make_tree(out, {"last.pt": b"old"})
    (out / "best.pt").symlink_to("last.pt")
    (out / "own").symlink_to(source / "own")
    assert with_outcome(copy_tree(program, "--dry-run", f"{source}/", out), "would_copy") == set(files)
    assert with_outcome(copy_tree(program, "--jobs=1", f"{source}/", out), "copied") == set(files)
    assert read_tree(out) == files

    make_tree(source, {"sub/a": b"same"})
    (out / "sub").symlink_to(source / "sub")
    assert "is a symbolic link" in failures(copy_tree(program, f"{source}/", out, status=1))["sub/a"]


@pytest.mark.parametrize(
    ("operands", "cause"),
    [
        (["a/", "a"], "into itself"),
        (["a", "."], "into itself"),
        (["a/", "a/inner/"], "into itself"),
        (["a/", "link/inner"], "into itself"),
        (["a/", "."], "among the sources"),
        (["missing/", "out"], "No such file"),
        (["a/", "a.txt"], "not a folder"),
        (["a/", "http://127.0.0.1:1/"], "takes one file"),
    ],
)
def test_bad_operands_change_nothing(program, folder, operands, cause):
    make_tree(folder, {"a/a/a": b"deep", "a.txt": b"text"})
    (folder / "link").symlink_to("a")
    before = sorted(folder.rglob("*")), read_tree(folder)
    assert cause in copy_tree(program, *operands, cwd=folder, status=1)["error"]["message"]
    assert (sorted(folder.rglob("*")), read_tree(folder)) == before


def test_a_destination_inside_the_source_can_be_excluded(program, model):
    copy_tree(program, "--exclude", "/backup", ".", "backup", cwd=model)
    assert read_tree(model / "backup") == MODEL


def test_modes_and_holes_are_kept(program, model, out):
    make_sparse_file(model / "sparse", MIB, {MIB // 2: 10})
    modes = {".": 0o700, "original": 0o750, "config.json": 0o600, "empty": 0o755}
    for name, mode in modes.items():
        (model / name).chmod(mode)
    copy_tree(program, f"{model}/", out, umask=0o022)
    assert {name: stat.S_IMODE((out / name).stat().st_mode) for name in modes} == modes
    assert (out / "sparse").read_bytes() == (model / "sparse").read_bytes()
    assert (out / "sparse").stat().st_blocks <= (model / "sparse").stat().st_blocks


def test_a_large_file_goes_around_the_page_cache_unless_told(program, folder):
    source = make_tree(folder / "source", {})
    make_sparse_file(source / "large", 64 * MIB, {MIB: MIB})
    with mounts.disk(folder, "ext4", 16 * MIB) as point:
        for policy, reason in ("auto", "policy_bypass"), ("keep", "policy_keep"):
            result = copy_tree(program, "--cache", policy, source, point / policy)
            assert {leg["reason"] for leg in result["write_legs"]} == {reason}
            assert sha256(point / policy / "source/large") == sha256(source / "large")


def test_many_files_under_a_low_limit_on_descriptors(program, folder, out):
    mounts.need("prlimit")
    source = make_tree(folder / "source", small_files(300))
    copy_tree(program.under("prlimit", "--nofile=64"), f"{source}/", out)
    assert read_tree(out) == small_files(300)


@pytest.mark.parametrize("outcome", ["copied", "skipped"])
def test_small_files_survive_a_power_cut(program, folder, outcome):
    source = make_tree(folder / "source", small_files(200))
    with mounts.disk(folder, "ext4", 16 * MIB) as point:
        if outcome == "skipped":
            shutil.copytree(source, point / "new/out")
        assert copy_tree(program, f"{source}/", point / "new/out")[outcome] == 200
        shutil.copy(folder / "ext4.img", folder / "cut.img")  # Only what has reached the device.
    with mounts.loop_device(folder / "cut.img") as device, mounts.mounted(folder / "cut", "mount", device) as point:
        assert read_tree(point / "new/out") == small_files(200)


def test_a_skipped_file_is_synced_with_its_folders_where_no_sync_is_shared(program, folder):
    mounts.need("strace")
    source = make_tree(folder / "source", {"sub/a": b"data"})
    traced = program.under("strace", "-fy", "-e", "trace=fsync", "-o", str(folder / "trace"))
    with mounts.tmpfs(folder, MIB) as point:
        shutil.copytree(source, point / "out")
        for options, synced in (["--dry-run"], []), ([], ["out/sub/a", "out/sub", "out", "."]):
            result = copy_tree(traced, *options, f"{source}/", point / "out", env={"ASAN_OPTIONS": "detect_leaks=0"})
            assert result["skipped"] == 1
            calls = re.findall(r"fsync\(\d+<(.*?)>", (folder / "trace").read_text())
            assert set(calls) == {str(point / name) for name in synced}


def test_a_disk_that_fails_only_at_a_shared_sync(program, folder):
    source = make_tree(folder / "source", {str(index): random_bytes(MIB // 4) for index in range(64)})
    with mounts.tmpfs(folder, 12 * MIB) as thin, mounts.disk(thin, "ext4", 64 * MIB) as point:
        result = copy_tree(program, f"{source}/", point, status=1)
        assert result["failed"] > 0


@pytest.mark.parametrize("kind", ["tmpfs", "fuse"])
def test_file_systems_that_share_no_sync(program, folder, kind):
    source = make_tree(folder / "source", small_files(40))
    with mounts.FILE_SYSTEMS[kind](folder, size=16 * MIB) as point:
        copy_tree(program, f"{source}/", point)
        assert read_tree(point) == small_files(40)


def test_one_bar_shows_and_a_signal_leaves_only_whole_files(program, folder, out):
    source = make_tree(folder / "source", small_files(3))
    terminal, device = pty.openpty()
    with (
        open(terminal, "rb", buffering=0) as screen,
        open(device, "wb", buffering=0) as errors,
        scripted_file.mounted(folder / "scripted", random_bytes(12 * MIB)) as slow,
    ):
        (source / "slow").symlink_to(slow.path)
        start = program.start("copy", "-r", "--json", f"{source}/", out, stderr=errors, env={"TERM": "xterm"})
        with slow.held_halfway(start) as (process, release):
            shown = b""
            while b"3 of 4 files" not in shown:
                assert select.select([screen], [], [], TIMEOUT_SECONDS)[0], shown
                shown += screen.read(4096)
            assert b"% of 12 MiB" in shown
            deliver(process, signal.SIGINT)
            release()
            outcome = finish(process)
        assert (outcome.status, outcome.json["error"]["code"]) == (130, "cancelled")
        assert read_tree(out) == small_files(3)
        assert with_outcome(copy_tree(program, f"{source}/", out), "copied") == {"slow"}

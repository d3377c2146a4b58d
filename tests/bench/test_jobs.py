"""gdsio's flags and job files. With a GPU these run on it, and otherwise on host memory."""

import os
import re
import shutil
import signal
import subprocess
import time
import zlib
from pathlib import Path

import pytest

KIB = 1024
MIB = 1024 * KIB
SAMPLES = os.environ.get("HEADRACE_TEST_SAMPLES")
LINE = re.compile(
    r"IoType: (?P<io>[A-Z]+) XferType: (?P<transfer>[A-Z_]+) Threads: (?P<threads>\d+)( IoDepth: (?P<depth>\d+))?"
    r" DataSetSize: (?P<moved>\d+)/(?P<size>\d+)\(KiB\) IOSize: (?P<request>[\d.-]+)\(KiB\)"
    r" Throughput: (?P<speed>\d+\.\d{6}) GiB/sec, Avg_Latency: \d+\.\d{6} usecs ops: (?P<ops>\d+)"
    r" total_time (?P<seconds>\d+\.\d{6}) secs"
)
FIGURE = r"(\d+\.\d{6})"
JOB = re.compile(
    rf"- Job ID: (\d+) Threads: (\d+) DataSetSize :(\d+) \(KiB\) Throughput: {FIGURE} GiB/sec, Avg_Latency: {FIGURE}\n"
    rf"-- Per Thread Throughput\(Min/Max\): {FIGURE}/{FIGURE} GiB/sec,"
    rf" Per Thread Latency\(Min/Max\): {FIGURE}/{FIGURE}\n"
    rf"-- Per Thread Submission Latency \(Batch mode only\): {FIGURE}"
    rf" Per Thread Completion Latency \(Batch mode only\): {FIGURE}\n"
)
TRANSFERS = ["GPUD", "CPUONLY", "CPU_GPU", "CPU_ASYNC_GPU", "CPU_CACHED_GPU", "ASYNC", "GPU_BATCH", "GPU_BATCH_STREAM"]


def fields(line, *names):
    return LINE.fullmatch(line).group(*names)


def sample(name):
    if not SAMPLES:
        pytest.skip("HEADRACE_TEST_SAMPLES names no folder of real tools' outputs")
    return Path(SAMPLES, name).read_text()


@pytest.mark.parametrize("name", ["gdsio/nfs-randread.txt", "gdsio/v1.12-read.txt"])
def test_the_form_expected_here_is_that_of_gdsio(name):
    assert LINE.fullmatch(sample(name).strip())


def test_standard_output_is_one_line_whose_figures_agree(bench):
    outcome = bench.run("-f data -d 0 -n 0 -w 4 -s 8M -i 64K -x 0 -I 1")
    (line,) = outcome.stdout.splitlines()
    assert fields(line, "io", "threads", "moved", "size", "request", "ops") == (
        "WRITE",
        "4",
        "8192",
        "8192",
        "64",
        "128",
    )
    speed, seconds = map(float, fields(line, "speed", "seconds"))
    assert speed * seconds == pytest.approx(8 / 1024, rel=0.01)
    assert all(word in outcome.stderr for word in ("p99", "s/GB", "opened_direct"))


@pytest.mark.parametrize("transfer", range(8))
def test_every_transfer_type_writes_what_another_reads(bench, transfer):
    geometry = f"-f data -w 3 -s 1004097 -o 4K -i 32K:128K:32K -V -m {transfer % 5} -p -x {transfer}"
    write, note, read = bench.run(f"{geometry} -I 1").stdout.splitlines()
    assert fields(write, "io", "transfer", "request") == ("WRITE", TRANSFERS[transfer], "32-128-32")
    assert (note, fields(read, "io")) == ("Verifying data ", "READ")
    assert fields(read, "threads", "depth") == (("1", "3") if transfer >= 6 else ("3", None))
    assert (bench.folder / "data").stat().st_size == 4096 + 1000001
    assert bench.result(f"-f data -o 4K -V -I 2 -U -i 5000 -x {(transfer + 1) % 8}")["bytes"] == 1000001


@pytest.mark.parametrize("options", ["-x 0", "-x 0 -b -U", "-x 5", "-x 6", "-x 6 --batch-size 5 -b", "-x 7 -a 64K"])
def test_a_cufile_library_writes_what_headrace_reads(bench, options):
    geometry = f"-D . -w 4 -s 512K -i 16K -k 3456 -V {options}"
    result = bench.result(f"{geometry} -I 3 --library", bench.drop_in)
    assert result["library"].startswith("cuFile")
    assert result["route"].endswith("buffer not registered" if "-b" in options else "buffer registered")
    assert result["bytes"] == result["read_back"]["bytes"] == bench.result(f"{geometry} -I 2")["bytes"] == 2 * MIB


@pytest.mark.parametrize("operation", [1, 3])
def test_a_timed_write_reads_back_only_what_it_wrote(bench, operation):
    result = bench.result(f"-f data -x 6 -w 3 -s 100M -i 4K:12K:4K -T 1ms -V -I {operation}")
    assert result["bytes"] == result["read_back"]["bytes"] < 100 * MIB


def test_a_duration_repeats_the_work(bench):
    (bench.folder / "data").write_bytes(bytes(4096))
    result = bench.result("-f data -T 0.5 --cache cached")
    assert result["seconds"] >= 0.5
    assert result["bytes"] == 4096 * result["requests"] > 4096
    latency = result["latency_us"]
    assert 0 < latency["p50"] <= latency["p90"] <= latency["p99"] <= latency["p99.9"] <= latency["max"]


def test_several_jobs_on_one_line(bench):
    total, heading, rest = bench.run("-I 1 -s 1M -i 64K -J -f a -d 0 -w 2 -D . -d 0 -w 3").stdout.split("\n", 2)
    assert (fields(total, "threads", "size"), heading, JOB.sub("", rest)) == (("5", "4096"), "Per Job Statistics:", "")
    jobs = [tuple(map(float, job)) for job in JOB.findall(rest)]
    assert [job[:3] for job in jobs] == [(0, 2, 1024), (1, 3, 3072)]
    for _, threads, _, speed, latency, slowest, fastest, shortest, longest, *in_batches in jobs:
        assert slowest * threads == pytest.approx(speed, abs=1e-5)
        assert (slowest <= fastest, shortest <= latency <= longest, in_batches) == (True, True, [0, 0])
    assert sorted(path.name for path in bench.folder.iterdir()) == ["a", "gdsio.0", "gdsio.1", "gdsio.2"]


def test_a_batch_has_its_time_divided(bench):
    output = bench.run("-f a -I 1 -s 1M -i 64K -x 6 -w 4 -J --library", bench.drop_in).stdout
    latency, submission, completion = map(float, JOB.search(output).group(5, 10, 11))
    assert submission > 0
    assert completion > 0
    assert submission + completion == pytest.approx(latency)


def test_jobs_write_different_bytes_that_verify_in_any_order(bench):
    (bench.folder / "link").symlink_to("b")
    bench.run("-f a -f b -f link -s 64K -I 1 -V")
    assert (bench.folder / "a").read_bytes() != (bench.folder / "b").read_bytes()
    assert bench.result("-f b -f a -V -I 2 -U -i 5000")["bytes"] == 128 * KIB


@pytest.mark.parametrize(
    ("shared", "own", "flags", "end"),
    [
        ("size=16K\nstart_offset=4K", "", "", 16),
        ("size=16K", "start_offset=4K", "", 16),
        ("size=32K", "start_offset=4K\nsize=16K", "", 20),
        ("size=32K\nstart_offset=4K", "size=16K", "", 20),
        ("size=32K", "start_offset=4K\nsize=16K", "-s 8K", 8),
        ("", "", "-s 16K -o 4K", 16),
    ],
)
def test_only_a_jobs_own_size_is_a_length(bench, shared, own, flags, end):
    (bench.folder / "job").write_text(f"[global]\nrw=write\nbs=4K\n{shared}\n[job1]\nfilename=data\n{own}\n")
    assert bench.result(f"job {flags}")["bytes"] == (end - 4) * KIB
    assert (bench.folder / "data").stat().st_size == end * KIB


def test_the_data_set_counts_from_byte_0_and_stops_with_the_file(bench):
    (bench.folder / "data").write_bytes(bytes(MIB))
    assert fields(bench.run("-f data -s 768K -o 256K").stdout.strip(), "moved", "size") == ("512", "768")
    line = bench.run("-f data -s 1G -i 64K:256K").stdout.strip()
    assert fields(line, "moved", "size", "request") == ("1024", "1024", "64-256-64")


def test_jobs_may_repeat_a_shared_flag_but_not_differ_in_it(bench):
    keep = bench.folder / "keep"
    keep.write_bytes(b"x" * MIB)
    assert "-I holds for all jobs" in bench.run("-f keep -I 0 -f scratch -I 1 -s 1M", status=2).stderr
    assert (list(bench.folder.iterdir()), keep.read_bytes()) == ([keep], b"x" * MIB)
    assert bench.result("-f a -I 1 -i 1M -f b -I write -i 1024K -s 1M")["bytes"] == 2 * MIB


def test_the_size_shown_is_that_of_the_real_requests(bench):
    assert fields(bench.run("-I 1 -i 16M -f a -s 64K -f b -s 128K").stdout.strip(), "request", "ops") == ("128", "2")
    assert bench.json("-f a -i 16M")["runs"][0]["request_bytes"]["max"] == 64 * KIB


def test_a_job_file_with_variables_and_a_flag_over_it(bench):
    (bench.folder / "job").write_text("[global]\nrw=write\nsize=2M\nbs=1M\n[j]\nnum_threads=$COUNT\ndirectory=.\n")
    assert "job: line 6: num_threads: the variable COUNT is not set" in bench.run("job", status=2).stderr
    bench.environment["COUNT"] = "2"
    assert fields(bench.run("job -i 512K").stdout.strip(), "io", "threads", "size", "ops") == (
        "WRITE",
        "2",
        "4096",
        "8",
    )


def test_a_published_job_file(bench):
    (bench.folder / "job").write_text(re.sub("/mnt/.*", ".", sample("gdsio-config/four-nfs-jobs.txt")))
    bench.run("-D . -w 16 -s 16K -I 1")
    line = bench.run("job -s 16K -T 0 --device cpu").stdout.strip()
    assert fields(line, "io", "transfer", "threads", "request") == ("RANDREAD", "GPUD", "64", "4")


def test_random_fill_and_refill(bench):
    def written(options):
        bench.run(f"-f data -s 128K -i 64K -I 1 {options}")
        data = (bench.folder / "data").read_bytes()
        return len(zlib.compress(data[: 64 * KIB])) > 60 * KIB, data[: 64 * KIB] != data[64 * KIB :]

    assert (written(""), written("-R"), written("-F")) == ((False, False), (True, False), (True, True))


@pytest.mark.parametrize("on_drop_in", [False, True])
def test_a_mixed_batch_reads_some_and_writes_some(bench, on_drop_in):
    library = ["--library", bench.drop_in] if on_drop_in else []
    line = bench.run("-f data -x 6 -w 10 -s 1000K -i 4K -I 1 -M 70", *library).stdout.strip()
    assert fields(line, "io", "threads", "depth") == ("RW", "1", "10")
    data = (bench.folder / "data").read_bytes()
    assert data.rfind(0) + 1 == data.count(0) == 700 * KIB


@pytest.mark.parametrize(("options", "registered"), [("-x 6 -w 4 -B 2", 2), ("-x 7 -w 2 -B 8", 1)])
def test_a_batch_may_mix_registered_buffers_with_others(bench, options, registered):
    report = bench.json(f"-f data -s 1M -i 64K -I 1 -V -b {options} --library", bench.drop_in)
    assert report["runs"][0]["jobs"][0]["threads"] == 1
    assert report["runs"][0]["results"][0]["route"].endswith(f"; {registered} of a batch's buffers registered")


def test_threads_draw_the_same_random_offsets(bench):
    bench.run("-f data -w 2 -s 512K -i 4K -I 3")
    data = (bench.folder / "data").read_bytes()
    assert data[: 256 * KIB] == data[256 * KIB :]
    assert 0 < data.count(0) < len(data)


def test_cached_and_cold(bench):
    bench.run("-f data -s 8M -I 1")
    if bench.json("-f data")["machine"]["file_system"] not in ("ext4", "xfs"):
        pytest.skip("the temporary folder is not on ext4 or XFS")
    cached, cold = (bench.result(f"-f data --cache {state}") for state in ("cached", "cold"))
    assert ": in_page_cache" in cached["route"]
    assert "not_in_page_cache" in cold["route"]
    assert cached.get("storage_bytes", 0) < 8 * MIB <= cold.get("storage_bytes", 8 * MIB)


def test_a_cold_write_is_read_back_from_storage(bench):
    report = bench.json("-D . -w 2 -s 4M -I 1 -V --cache cold")
    if report["machine"]["file_system"] not in ("ext4", "xfs"):
        pytest.skip("the temporary folder is not on ext4 or XFS")
    read_back = report["runs"][0]["results"][0]["read_back"]
    assert "not_in_page_cache" in read_back["route"]
    assert read_back.get("storage_bytes", 8 * MIB) >= 8 * MIB


def test_a_race_gives_each_library_its_rounds(bench):
    bench.run("-f data -s 1M -I 1 -V")
    report = bench.json("-f data -V --rounds 2 --drop-in --variant HEADRACE_IO_URING=off --against", bench.drop_in)
    results = {result["name"]: result for result in report["runs"][0]["results"]}
    assert list(results) == ["headrace", "HEADRACE_IO_URING=off", "drop-in", "cufile", "tuned"]
    assert all(len(result["rounds"]) == 2 for result in results.values())
    assert "threads" in results["HEADRACE_IO_URING=off"]["route"]
    assert "max_io_threads 16" in results["tuned"]["library"]


def test_a_broken_rival_does_not_stop_the_race(bench):
    (bench.folder / "data").write_bytes(bytes(4096))
    ours, rival = bench.json("-f data --no-tuned --against data", status=1)["runs"][0]["results"]
    assert (ours["ok"], rival["ok"]) == (True, False)
    assert "ELF" in rival["failure"]


@pytest.mark.parametrize("transfer", [0, 3, 6])
def test_verification_gives_the_offset(bench, transfer):
    bench.run("-D . -w 2 -s 1M -I 1 -V")
    path = bench.folder / "gdsio.1"
    good, other = path.read_bytes(), (bench.folder / "gdsio.0").read_bytes()

    def failure(offset, damage):
        path.write_bytes(good[:offset] + damage + good[offset + len(damage) :])
        return bench.result(f"-D . -w 2 -i 64K -V -x {transfer}", status=1)["failure"]

    assert "gdsio.1 at byte 700001: 0x" in failure(700001, bytes([good[700001] ^ 4]))
    assert failure(8192, good[:4096]).endswith("at byte 8192: a misplaced block, which belongs at byte 0")
    assert failure(0, other[:4096]).endswith("at byte 0: a misplaced block, which belongs at byte 0 of gdsio.0")


def test_a_read_test_never_writes(bench):
    path = bench.folder / "data"
    path.write_bytes(bytes(range(256)) * 4096)
    before = path.stat()
    report = bench.json("-f data -I 2 -x 6 -w 4 -i 4K -R -F", limits=True)
    result = report["runs"][0]["results"][0]
    assert result["share_of_disk"] == result["bytes_per_second"] / report["limits"]["disk"]["bytes_per_second"]
    assert fields(bench.run("-f data -x 6 -w 4 -i 4K -I 2 -M 50").stdout.strip(), "io") == "RANDRW"
    assert "has 1048576 bytes, and the test needs 2097152" in bench.run("-f data -s 2M -V", status=1).stderr
    assert "missing does not exist" in bench.run("-f missing -s 1M", status=1).stderr
    assert "under test" in bench.run("-f data --sweep ./data", status=1).stderr
    assert list(bench.folder.iterdir()) == [path]
    assert (path.stat().st_mtime_ns, path.stat().st_ctime_ns) == (before.st_mtime_ns, before.st_ctime_ns)


def test_a_write_test_and_its_limit_stay_within_the_range(bench):
    path = bench.folder / "data"
    path.write_bytes(b"x" * 100_000)
    bench.run("-f data -I 1 -V -o 5000 -s 35000 -i 7000", limits=True)
    data = path.read_bytes()
    assert data[:5000] + data[35000:] == b"x" * 70_000
    bench.run("-f data -V -o 5000 -s 35000")


def test_a_wrong_numa_node_is_refused_before_the_target_is_touched(bench):
    path = bench.folder / "data"
    path.write_bytes(b"x" * MIB)
    assert "NUMA node 1023 has no CPU" in bench.run("-f data -I 1 -V -n 1023", status=2).stderr
    assert path.read_bytes() == b"x" * MIB


@pytest.mark.parametrize(("path", "status"), [("/dev/typo", 1), ("/dev/mapper/typo", 1), ("/dev/shm/data", 0)])
def test_a_mistyped_device_does_not_become_a_file(bench, path, status):
    script = 'mount -t tmpfs none /dev && mkdir /dev/mapper /dev/shm && mount -t tmpfs none /dev/shm && exec "$@"'
    with_own_dev = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if subprocess.run([*with_own_dev, "true"], check=False).returncode != 0:
        pytest.skip("cannot make a mount namespace")
    words = f"bench -f {path} -I 1 -s 4K -x 4 --device cpu --no-limits".split()
    outcome = subprocess.run([*with_own_dev, bench.program, *words], capture_output=True, text=True, check=False)
    assert outcome.returncode == status, outcome.stderr
    assert (f"there is no device {path}" in outcome.stderr) == (status == 1)


@pytest.fixture
def device(bench):
    image = bench.folder / "image"
    image.write_bytes(b"x" * 4 * MIB)
    losetup = shutil.which("losetup", path="/usr/sbin:/sbin:/usr/bin") or pytest.skip("there is no losetup")
    made = subprocess.run([losetup, "--find", "--show", image], capture_output=True, text=True, check=False)
    if made.returncode != 0:
        pytest.skip(f"cannot make a loop device: {made.stderr}")
    yield Path(made.stdout.strip())
    subprocess.run([losetup, "--detach", made.stdout.strip()], check=True)


def test_a_block_device_is_written_only_with_consent(bench, device):
    (bench.folder / "gdsio.0").symlink_to(device)
    for target in (f"-f {device}", "-D ."):
        assert "--overwrite-device" in bench.run(f"-f new {target} -s 1M -I 1", status=1).stderr
    assert bench.result(f"-f {device}")["bytes"] == 4 * MIB
    assert not (bench.folder / "new").exists()
    assert set(device.read_bytes()) == {ord("x")}
    with open(device, "rb", opener=lambda path, _: os.open(path, os.O_RDONLY | os.O_EXCL)):
        assert "in use" in bench.run(f"-f {device} -I 1 --overwrite-device", status=1).stderr
    assert bench.result(f"-f {device} -I 1 -V --overwrite-device")["read_back"]["bytes"] == 4 * MIB


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("", 2, "nothing to measure"),
        ("-f a -x 8", 2, "--transfer: '8' is none of"),
        ("-f a -i 4K:8K:1K:1K", 2, "neither SIZE nor MIN:MAX[:STEP]"),
        ("-f a -I 1 -s 1M -o 1M", 2, "-s is where the range ends"),
        ("-f a -x 6 -B 2", 2, "needs -b and -x 6 or 7"),
        ("-f a -b -B 2", 2, "needs -b and -x 6 or 7"),
        ("-f a -T soon", 2, "is not a time"),
        ("-P sockfs://127.0.0.1:1", 2, "s3://"),
        ("-f a -f b -f c -w 1 -w 2", 2, "-w is given 2 times for 3 jobs"),
        ("-f a -x 2 --drop-in", 2, "has no part in -x 1 to 4"),
        ("-f a --against nothing.so", 2, "there is no library at nothing.so"),
        ("-f s3://bucket/key -I 3 -s 1M", 2, "written whole"),
        ("--table . -w 4", 2, "takes no -w"),
        ("--table . --rows cashed", 2, "no row's name begins with 'cashed'"),
        ("-f a --variant fast", 2, "'fast' is not NAME=VALUE"),
        ("/dev/zero", 2, "put -f before it"),
        ("-f a -I 1", 1, "say how much to write"),
        ("-f a -I 1 -s 1M -w 4", 1, "too little for -w 4"),
        ("-f a -I 1 -s 1000000000G", 1, "is free"),
        ("-f . -s 1M", 1, "name it with -D"),
        ("-D absent -I 1 -s 1M", 1, "cannot make a file in"),
    ],
)
def test_a_bad_request_names_its_cause_and_makes_nothing(bench, words, status, cause):
    assert cause in bench.json(words, status=status)["error"]["message"]
    assert not any(bench.folder.iterdir())


def test_an_interrupt_ends_the_run_and_its_worker(bench):
    (bench.folder / "data").write_bytes(bytes(4096))
    bench.environment["TMPDIR"] = str(bench.folder)
    with bench.start("-f data -T 100") as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        while children.exists() and not children.read_text() and process.poll() is None:
            time.sleep(0.01)
        workers = children.read_text().split() if children.exists() else pytest.skip("the kernel lists no children")
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == 128 + signal.SIGINT
    assert not any(Path("/proc", worker).exists() for worker in workers)
    assert [path.name for path in bench.folder.iterdir()] == ["data"]

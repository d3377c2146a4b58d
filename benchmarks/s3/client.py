#!/usr/bin/env python3
"""Times the S3 client on loopback against s5cmd, and into GPU memory against host memory.

    benchmarks/s3/client.py build/release/bin/headrace --size-mib 2048
    benchmarks/s3/client.py build/release/bin/headrace --server minio

The contestants take turns, after one round that warms the server's page cache, and each figure is a median. Against
s5cmd the time is the whole process's, for both. Between devices it is the transfer's alone, without CUDA's start.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests/tools"))

import free_memory
import outside
import s3_servers

URL = "s3://bucket/object"
URL_WITHOUT_CRC = "s3://bucket/unverified"
MIB = 1 << 20

# Gives seconds, by the name of what they measure.
Contestant = Callable[[], dict[str, float]]


def ours(program: Path, server: s3_servers.Server, device: str, route: str, size: int, url: str) -> Contestant:
    def run() -> dict[str, float]:
        variables = os.environ | server.variables | {"HEADRACE_S3_RDMA": "off" if route == "http" else "require"}
        start = time.perf_counter()
        output = subprocess.check_output([program, "load", "--json", "--device", device, url], env=variables)
        seconds = time.perf_counter() - start
        (result,) = json.loads(output)["results"]
        if [(leg["route"], leg["bytes"]) for leg in result["legs"]] != [(route, size)] or result["verified"] != (
            url == URL
        ):
            raise RuntimeError(f"it went another way: {result}")
        if url == URL_WITHOUT_CRC:
            return {f"{route} to {device}, unverified": result["seconds"]}
        return {f"{route} to {device}, process": seconds, f"{route} to {device}, transfer": result["seconds"]}

    return run


def s5cmd(program: Path, server: s3_servers.Server, name: str, *arguments: str) -> Contestant:
    def run() -> dict[str, float]:
        command: list[str | Path] = [program, "--endpoint-url", server.url, *arguments]
        start = time.perf_counter()
        subprocess.run(command, env=os.environ | server.variables, stdout=subprocess.DEVNULL, check=True)
        return {name: time.perf_counter() - start}

    return run


def race(contestants: list[Contestant], rounds: int, size: int) -> dict[str, float]:
    times: dict[str, list[float]] = {}
    for _ in range(rounds + 1):
        for contestant in contestants:
            free_memory.warm(2 * size)
            for name, seconds in contestant().items():
                times.setdefault(name, []).append(seconds)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def upload(program: Path, server: s3_servers.Server, source: Path, size_mib: int) -> None:
    with source.open("wb") as file:
        file.writelines([os.urandom(MIB)] * size_mib)
    for url, checksum in (URL, "crc32"), (URL_WITHOUT_CRC, "md5"):
        command: list[str | Path] = [program, "copy", "--device", "cpu", source, url]
        variables = os.environ | server.variables | {"HEADRACE_S3_CHECKSUM": checksum}
        subprocess.run(command, env=variables, stdout=subprocess.DEVNULL, check=True)
    source.unlink()
    # headrace serve gives every upload a CRC, and drops it once the file has been changed from outside.
    os.utime(server.bucket_folder / "unverified", (0, 0))


def find_devices(program: Path) -> list[str]:
    with tempfile.NamedTemporaryFile() as empty:
        (result,) = json.loads(subprocess.check_output([program, "load", "--json", empty.name]))["results"]
    if result["device"] != "cpu":
        return ["cpu", result["device"]]
    print(f"no GPU: {result['no_gpu_reason']}")
    return ["cpu"]


def report(seconds: dict[str, float], size: int, routes: list[str], devices: list[str]) -> None:
    for name, value in seconds.items():
        print(f"{name:32} {size / value / (1 << 30):7.2f} GiB/s")
    rivals = [value for name, value in seconds.items() if name.startswith("s5cmd")]
    for route in routes:
        if rivals:
            usual, best = (rival / seconds[f"{route} to cpu, process"] for rival in (seconds["s5cmd cat"], min(rivals)))
            print(
                f"{route} into memory against s5cmd to /dev/null: {usual:.2f}x, or {best:.2f}x its best (target 1.5x)"
            )
        for device in devices:
            ratio = seconds[f"{route} to {device}, unverified"] / seconds[f"{route} to {device}, transfer"]
            print(f"{route} to {device}, verified against an object with no CRC: {ratio:.0%} (target 95%)")
        for gpu in devices[1:]:
            ratio = seconds[f"{route} to cpu, transfer"] / seconds[f"{route} to {gpu}, transfer"]
            print(f"{route} into the GPU against host memory: {ratio:.0%} (target 85%)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("headrace", type=Path)
    parser.add_argument("--server", choices=["headrace", "minio"], default="headrace")
    parser.add_argument("--size-mib", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-s5cmd", action="store_true", help="for a machine where it cannot be installed")
    parser.add_argument("--gpu-only", action="store_true", help="leaves out host memory, and so s5cmd")
    options = parser.parse_args()
    program, size = options.headrace.resolve(), options.size_mib * MIB
    routes = ["http", "tcp"] if options.server == "headrace" else ["http"]
    devices = find_devices(program)[1 if options.gpu_only else 0 :]

    with tempfile.TemporaryDirectory(prefix="headrace-") as name:
        folder = Path(name)
        with s3_servers.headrace(program, folder) if "tcp" in routes else s3_servers.minio(folder) as server:
            upload(program, server, folder / "source", options.size_mib)
            contestants = [
                ours(program, server, device, route, size, url)
                for route in routes
                for device in devices
                for url in (URL, URL_WITHOUT_CRC)
            ]
            if not (options.no_s5cmd or options.gpu_only):
                # Not cp, which would put a file of its own in the place of /dev/null.
                rival = outside.install("s5cmd") / "bin/s5cmd"
                contestants += [
                    s5cmd(rival, server, "s5cmd cat", "cat", URL),
                    s5cmd(rival, server, "s5cmd cat, 16 of 16 MiB", "cat", "-c", "16", "-p", "16", URL),
                    s5cmd(rival, server, "s5cmd cat, one at a time", "cat", "-c", "1", URL),
                ]
            report(race(contestants, options.rounds, size), size, routes, devices)


if __name__ == "__main__":
    main()

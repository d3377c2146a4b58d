"""Measures packed models against their targets.

    python3 benchmarks/python/packing.py --dir /mnt/data
    python3 benchmarks/python/packing.py --dir /var/tmp --device cpu --rows size logits decode

As in race.py, every sample has a fresh process, contestants take turns, and every tensor is checked. The rows are:

    size, logits, decode   on a real model: its ratio, its logits through transformers, and decoding on one core
    cached                 a dense model of 16 GB, plain and packed, beside the link; and the GPU memory that it takes
    pack, cold, s3         on a smaller one: `headrace pack` beside the disk, and loads from the disk and from a store
"""

from __future__ import annotations

import argparse
import ctypes
import dataclasses
import functools
import importlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import models
import race
import samples
import torch
from samples import Sample

import headrace

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests/tools"))

import s3_servers

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REAL_ROWS = ("size", "logits", "decode")
DISK_ROWS = ("pack", "cold", "s3")
ROWS = (*REAL_ROWS, "cached", *DISK_ROWS)

# Each row of values has a scale of its own. With this spread of the scales' logarithms, they pack as SmolLM2's do.
_ROW_VALUES = 512
_SCALE_SPREAD = 0.27
_BLOCK_BYTES = 4 << 20
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # Of mallopt.

Contestant = Callable[[], Sample]


@dataclasses.dataclass(frozen=True)
class Lifelike(models.Model):
    """Its values pack as real weights do."""

    prefix: str = ""  # If set, it is loaded from there and not from its folder.

    @property
    def files(self) -> list[str]:
        return [self.prefix + os.path.basename(file) if self.prefix else file for file in super().files]

    def draw(self, length: int, seeded: Any) -> Any:
        rows = -(-length // _ROW_VALUES)
        scales = torch.empty(rows, 1, device=seeded.device).log_normal_(0, _SCALE_SPREAD, generator=seeded)
        values = torch.empty(rows, _ROW_VALUES, device=seeded.device).normal_(std=0.02, generator=seeded)
        return values.mul_(scales).bfloat16().view(-1)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    shrinks = [1, 2, 4, 8, 16, 32]
    add("--dir", type=Path, required=True, help="has room for 28 GB, or 55 with --disk-shrink 1")
    add("--rows", nargs="+", default=list(ROWS), choices=ROWS)
    add("--device", default="cuda:0")
    add("--rounds", type=int, default=3)
    add("--shrink", type=int, default=1, choices=shrinks, help="divides each width of the model of the cached row")
    add("--disk-shrink", type=int, default=2, choices=shrinks, help="the same for pack, cold and s3; 2 gives 4 GB")
    add("--real-model", type=Path, metavar="DIR", help=f"with one model.safetensors; by default {REAL_MODEL}")
    add("--headrace", default=os.environ.get("HEADRACE_BIN", "headrace"), help="the command")
    add("--timeout", type=float, default=60, help="seconds for one sample")
    return parser.parse_args()


def link(device: str) -> Sample:
    """One copy from pinned memory, after one that warms it up."""
    pinned, on_gpu = torch.empty(1 << 28).pin_memory(), torch.empty(1 << 28, device=device)
    for _ in range(2):
        start = time.perf_counter()
        on_gpu.copy_(pinned)
        samples.settle(device)
    return Sample(pinned.nbytes, time.perf_counter() - start)


def write_to_disk(path: Path, nbytes: int) -> Sample:
    """The disk's limit: 16 threads write with O_DIRECT into space that is claimed first, and then it is synced."""
    buffers = samples.huge_buffers(16, _BLOCK_BYTES)
    for buffer in buffers:
        buffer[:] = os.urandom(_BLOCK_BYTES)
    offsets = iter(range(0, nbytes, _BLOCK_BYTES))
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
    path.unlink()
    start = time.perf_counter()
    os.posix_fallocate(descriptor, 0, nbytes + _BLOCK_BYTES)
    with ThreadPoolExecutor(len(buffers)) as pool:
        written = sum(pool.map(lambda buffer: sum(os.pwrite(descriptor, buffer, at) for at in offsets), buffers))
    os.fsync(descriptor)
    return Sample(written, time.perf_counter() - start)


def time_second_call(call: Callable[[], Any]) -> tuple[Any, float]:
    """By the process's CPU time, the kernel's included, so that other programs on its core do not count."""
    call()
    start = time.process_time()
    return call(), time.process_time() - start


def keep_to_one_core() -> None:
    """Freed memory is kept too, so that no contestant's second call is charged for fresh pages."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def decode_with_headrace(plain: Path, packed: Path) -> Sample:
    """A whole load from the page cache, checksums included."""
    keep_to_one_core()
    expected = headrace.load_safetensors(plain)
    tensors = {name: torch.zeros_like(tensor) for name, tensor in expected.items()}
    _, seconds = time_second_call(lambda: headrace.load_safetensors(packed, into=tensors))
    if not all(torch.equal(tensors[name], expected[name]) for name in expected):
        raise AssertionError("the tensors are not those that were packed")
    return Sample(sum(tensor.nbytes for tensor in tensors.values()), seconds)


def decode_with_zipnn(plain: Path, file: Path | None) -> Sample:
    """From the page cache too, or with no `file` from memory. It has no checksums."""
    keep_to_one_core()
    codec = importlib.import_module("zipnn").ZipNN(bytearray_dtype="bfloat16", threads=1)
    data = plain.read_bytes()
    compressed = codec.compress(bytearray(data))  # It reorders the bits of its argument.
    if file:
        file.write_bytes(compressed)
    decoded, seconds = time_second_call(lambda: codec.decompress(file.read_bytes() if file else compressed))
    if bytes(decoded) != data:
        raise AssertionError("the bytes are not those that were compressed")
    print(f"  ZipNN's ratio is {len(compressed) / len(data):.4f}", flush=True)
    return Sample(len(data), seconds)


def have_same_logits(plain: Path, packed: Path, device: str) -> bool:
    transformers: Any = importlib.import_module("transformers")

    def logits(folder: Path) -> Any:
        placement = {} if device == "cpu" else {"device_map": device}
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, **placement)
        with torch.no_grad():
            return model(torch.arange(100, 132, device=device)[None]).logits

    expected = logits(plain)
    with headrace.patch_transformers():
        return bool(torch.equal(logits(packed), expected))


def download_real_model() -> Path:
    hub: Any = importlib.import_module("huggingface_hub")
    return Path(hub.snapshot_download(REAL_MODEL, allow_patterns=["config.json", "model.safetensors"]))


def warm(model: models.Model) -> None:
    """The kernel moves a page to its active list at the second reading, which is slower than later ones."""
    for _ in range(3):
        samples.read_files(model.files, 16, _BLOCK_BYTES, 0)


def rate_of(taken: list[Sample]) -> float:
    return statistics.median(sample.nbytes / sample.seconds / 1e9 for sample in taken)


def compare(row: str, taken: Mapping[str, list[Sample]], ours: str, other: str, target: str) -> None:
    if ours not in taken or other not in taken:
        print(f"{row}: no ratio to {other}, since a side did not run", flush=True)
        return
    first, second = rate_of(taken[ours]), rate_of(taken[other])
    print(f"{row}: {first / second:.2f} of {other} ({first:.2f} and {second:.2f} GB/s), target {target}", flush=True)


class Benchmark:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.arguments = arguments
        self.folder = folder
        self.device: str = arguments.device

    def command(self, *words: str | Path) -> dict[str, Any]:
        done = subprocess.run([self.arguments.headrace, *words, "--json"], stdout=subprocess.PIPE, check=True)
        result: dict[str, Any] = json.loads(done.stdout)
        return result

    def pack(self, source: Path, destination: Path) -> dict[str, Any]:
        shutil.rmtree(destination, ignore_errors=True)
        return self.command("pack", "--device", self.device, source, destination)

    def take_turns(self, contestants: Mapping[str, Contestant]) -> dict[str, list[Sample]]:
        """The samples of those that ran in every round."""
        taken: dict[str, list[Sample]] = {name: [] for name in contestants}
        for _ in range(self.arguments.rounds):
            for name in list(taken):
                sample = race.in_fresh_process(contestants[name], self.arguments.timeout)
                if isinstance(sample, str):
                    print(f"  {name} did not run: {sample}", flush=True)
                    del taken[name]
                    continue
                taken[name].append(sample)
                # Tiles that a busy GPU leaves to the CPU show in its time.
                cpu = "" if sample.cpu_seconds is None else f", {sample.cpu_seconds:.2f} s of CPU"
                print(f"  {name}: {rate_of([sample]):.2f} GB/s in {sample.seconds:.3f} s{cpu}", flush=True)
        return taken

    def loader(self, model: models.Model, prepare: Callable[[], None] = lambda: None) -> Contestant:
        def load() -> Sample:
            prepare()
            return samples.load("headrace", model, models.SHARDS, self.device)

        return load

    def make(self, shrink: int) -> tuple[Lifelike, Lifelike]:
        """A model and its packed copy. Both are synced, so that the disk is idle afterwards."""
        start = time.monotonic()
        dense = models.dense(self.folder, shrink)
        plain = Lifelike(dense.folder, dense.shapes, dense.config)
        packed = dataclasses.replace(plain, folder=plain.folder.with_name(f"packed-{shrink}"))
        if failure := race.in_fresh_process(functools.partial(plain.make, self.device), 900):
            sys.exit(f"cannot make {plain.folder}: {failure}")
        samples.sync(plain.files)
        print(f"  made a model of {plain.nbytes / 1e9:.1f} GB in {time.monotonic() - start:.1f} s", flush=True)
        result = self.pack(plain.folder, packed.folder)
        speed = result["packed_bytes"] / result["seconds"] / 1e9
        print(
            f"  packed it to {result['ratio']:.4f} in {result['seconds']:.1f} s, writing {speed:.2f} GB/s", flush=True
        )
        return plain, packed

    def real_rows(self, rows: list[str]) -> None:
        plain = self.arguments.real_model or race.in_fresh_process(download_real_model, 600)
        if isinstance(plain, str):
            print(f"{', '.join(rows)}: not run, for want of --real-model: {plain}", flush=True)
            return
        packed = self.folder / "real"
        result = self.pack(plain, packed)
        if "size" in rows:
            print(f"size: {result['ratio']:.4f} of {result['original_bytes']} bytes, target 0.71", flush=True)
        if "logits" in rows:
            same = race.in_fresh_process(functools.partial(have_same_logits, plain, packed, self.device), 600)
            print(f"logits: the same through transformers: {same}", flush=True)
        if "decode" in rows:
            self.decode(plain / "model.safetensors", packed / "model.safetensors")

    def decode(self, plain: Path, packed: Path) -> None:
        samples.read_files([str(plain), str(packed)], 1, _BLOCK_BYTES, 0)
        taken = self.take_turns(
            {
                "packed": lambda: decode_with_headrace(plain, packed),
                "ZipNN": lambda: decode_with_zipnn(plain, self.folder / "zipnn"),
                "ZipNN from memory": lambda: decode_with_zipnn(plain, None),
            }
        )
        if "packed" in taken:
            print(f"decode: {rate_of(taken['packed']):.2f} GB/s on one core, target 2", flush=True)
        compare("decode", taken, "packed", "ZipNN", "over 1")
        compare("decode", taken, "packed", "ZipNN from memory", "none")

    def cached(self, plain: Lifelike, packed: Lifelike) -> None:
        warm(plain)
        warm(packed)
        contestants = {"plain": self.loader(plain), "packed": self.loader(packed)}
        if self.device != "cpu":
            contestants["the link"] = functools.partial(link, self.device)
        taken = self.take_turns(contestants)
        compare("cached", taken, "packed", "plain", "1.3")
        if self.device == "cpu":
            return
        compare("cached", taken, "packed", "the link", "over 1")
        if "plain" in taken and "packed" in taken:
            usual, ours = (max(one.extra_gpu_bytes or 0 for one in taken[name]) >> 20 for name in ("plain", "packed"))
            print(f"scratch: {ours - usual} MiB ({ours} and {usual} beyond the model), target 128", flush=True)

    def pack_row(self, plain: Lifelike, packed: Lifelike) -> None:
        """Its speed is of the bytes written, sync included. The rows that follow load what it wrote."""

        def pack() -> Sample:
            result = self.pack(plain.folder, packed.folder)
            return Sample(result["packed_bytes"], result["seconds"])

        warm(plain)
        nbytes = sum(map(os.path.getsize, packed.files))
        taken = self.take_turns({"pack": pack, "the disk": lambda: write_to_disk(self.folder / "limit", nbytes)})
        compare("pack", taken, "pack", "the disk", "about 1")

    def cold(self, plain: Lifelike, packed: Lifelike) -> None:
        both = {"plain": plain, "packed": packed}
        loaders = {name: self.loader(one, functools.partial(samples.evict, one.files)) for name, one in both.items()}
        compare("cold", self.take_turns(loaders), "packed", "plain", "1.35")

    def s3(self, plain: Lifelike, packed: Lifelike) -> None:
        """By HTTP from `headrace serve` on loopback, which has the objects in its page cache and their checksums."""
        with s3_servers.headrace(self.arguments.headrace, self.folder / "store") as server:
            os.environ.update(server.variables | {"HEADRACE_S3_RDMA": "off"})
            loaders = {}
            for name, model in {"plain": plain, "packed": packed}.items():
                prefix = f"s3://bucket/{name}/"
                self.command("copy", "-r", f"{model.folder}/", prefix)
                warm(dataclasses.replace(model, folder=server.bucket_folder / name))
                loaders[name] = self.loader(dataclasses.replace(model, prefix=prefix))
            compare("s3", self.take_turns(loaders), "packed", "plain", "1.35")

    def run(self) -> None:
        rows = self.arguments.rows
        if real := [row for row in REAL_ROWS if row in rows]:
            self.real_rows(real)
        steps = {"cached": self.cached, "pack": self.pack_row, "cold": self.cold, "s3": self.s3}
        shrinks = dict.fromkeys(DISK_ROWS, self.arguments.disk_shrink) | {"cached": self.arguments.shrink}
        for shrink in sorted({shrinks[row] for row in steps if row in rows}):
            both = self.make(shrink)
            for row, step in steps.items():
                if row in rows and shrinks[row] == shrink:
                    step(*both)
            for model in both:
                shutil.rmtree(model.folder)


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory(dir=arguments.dir) as folder:
        Benchmark(arguments, Path(folder)).run()


if __name__ == "__main__":
    main()

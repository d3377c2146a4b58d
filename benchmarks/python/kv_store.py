"""Measures the KV store, each row against its yardstick in the same run, and checks the bytes.

    python3 benchmarks/python/kv_store.py --dir /mnt/nvme --device cuda:0
    python3 benchmarks/python/kv_store.py --dir /var/tmp --device cpu --shrink 4 --rows load save
    python3 benchmarks/python/kv_store.py --dir /var/tmp --rows scale

The prefix is 32,768 tokens of an 8B model: 4.3 GB in pieces of 64 KiB. Checksums are on. It needs PyTorch. Rows whose
target is a share of the link are judged only on a GPU.
"""

from __future__ import annotations

import argparse
import hashlib
import mmap
import os
import random
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from pages import KIB, LAYERS, MIB, require

import headrace


def keys_of(numbers: range | list[int]) -> list[bytes]:
    return [hashlib.sha256(number.to_bytes(8, "little")).digest() for number in numbers]


def judge(work: str, figure: float, target: float, *, at_most: bool = False) -> None:
    is_met = figure <= target if at_most else figure >= target
    print(f"  {work}: {figure:.3f}; target {target:g}: {'met' if is_met else 'MISSED'}", flush=True)


def drop_from_page_cache(paths: list[str]) -> None:
    os.sync()
    for path in paths:
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_directly(path: Path, nbytes: int, threads: int = 16, request_bytes: int = 4 * MIB) -> None:
    def read_share(first: int) -> None:
        with open(os.open(path, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
            memory = mmap.mmap(-1, request_bytes, mmap.MAP_PRIVATE)
            memory.madvise(mmap.MADV_HUGEPAGE)
            for offset in range(first * request_bytes, nbytes, threads * request_bytes):
                os.preadv(file.fileno(), [memory], offset)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read_share, range(threads)))


class Prefix:
    """A KV cache that one prefix fills, in shuffled blocks, and a store for it."""

    def __init__(self, root: Path, nbytes: int, piece_bytes: int, device: str) -> None:
        count = nbytes // (LAYERS * piece_bytes)
        self.root, self.keys, self.ids = root, keys_of(range(count)), torch.randperm(count)
        self.layers = [torch.empty(count, piece_bytes // 8, dtype=torch.int64, device=device) for _ in range(LAYERS)]
        self.sums = [layer.random_().sum(1) for layer in self.layers]
        self.store = headrace.KVStore(root, headrace.Pages(self.layers), namespace="benchmark", capacity=2 * nbytes)

    def save(self) -> None:
        self.store.start_save(self.keys, self.ids).result()

    def load(self) -> None:
        self.store.start_load(self.keys, self.ids).result()

    def clear(self) -> None:
        for layer in self.layers:
            layer.zero_()

    def check(self) -> None:
        require(all(torch.equal(a.sum(1), b) for a, b in zip(self.layers, self.sums, strict=True)), "the pages")


class Bench:
    def __init__(self, folder: Path, arguments: argparse.Namespace) -> None:
        self.folder, self.device, self.rounds = folder, arguments.device, arguments.rounds
        self.shrink, self.nbytes = arguments.shrink, 4096 * MIB // arguments.shrink
        self.on_gpu = self.device != "cpu"

    def seconds(self, call: Callable[[], object], before: Callable[[], object] = lambda: None) -> float:
        samples = []
        for _ in range(self.rounds + 1):
            before()
            if self.on_gpu:
                torch.cuda.synchronize(self.device)
            began = time.perf_counter()
            call()
            samples.append(time.perf_counter() - began)
        return statistics.median(samples[1:])  # The first warms up.

    def speed(self, work: str, call: Callable[[], object], before: Callable[[], object] = lambda: None) -> float:
        speed: float = self.nbytes / self.seconds(call, before)
        print(f"{work}: {speed / 1e9:.2f} GB/s", flush=True)
        return speed

    def prefix(self, piece_bytes: int = 64 * KIB) -> Prefix:
        shutil.rmtree(self.folder / "kv", ignore_errors=True)
        prefix = Prefix(self.folder / "kv", self.nbytes, piece_bytes, self.device)
        prefix.save()
        return prefix

    def link(self, to_gpu: bool) -> float:
        host = torch.empty(self.nbytes, dtype=torch.uint8, pin_memory=True)
        gpu = torch.empty_like(host, device=self.device)
        return self.speed("The link", lambda: gpu.copy_(host) if to_gpu else host.copy_(gpu))

    def contiguous_read(self, cache: Any) -> float:
        """Around the cache, it is the better of ours and a bare one into host memory."""
        path, buffer = self.folder / "plain", torch.empty(self.nbytes, dtype=torch.uint8, device=self.device).random_()
        headrace.write(path, buffer, cache=cache)
        os.sync()
        speed = self.speed(f"One contiguous read, cache={cache}", lambda: headrace.read(path, buffer, cache=cache))
        if cache == "bypass":
            speed = max(speed, self.speed("Bare O_DIRECT reads", lambda: read_directly(path, self.nbytes)))
        path.unlink()
        return speed

    def cached_load(self, piece_bytes: int) -> float:
        prefix = self.prefix(piece_bytes)
        os.sync()
        speed = self.speed(f"Load from the page cache, pieces of {piece_bytes // KIB} KiB", prefix.load, prefix.clear)
        prefix.check()
        return speed

    def load(self) -> None:
        small, large = self.cached_load(8 * KIB), self.cached_load(64 * KIB)
        judge("8 KiB to 64 KiB", small / large, 0.6)
        judge("64 KiB to the contiguous read, for a busy host", large / self.contiguous_read("keep"), 0.85)
        if self.on_gpu:
            judge("64 KiB to the link", large / self.link(to_gpu=True), 0.75)

    def cold(self) -> None:
        prefix = self.prefix()
        paths = list(map(prefix.store.name_of, prefix.keys))

        def make_cold() -> None:
            prefix.clear()
            drop_from_page_cache(paths)

        speed = self.speed("Load cold", prefix.load, make_cold)
        prefix.check()
        judge("To the disk", speed / self.contiguous_read("bypass"), 0.9)

    def save(self) -> None:
        prefix = self.prefix()
        speed = self.speed("Save to the page cache", prefix.save, lambda: shutil.rmtree(prefix.root))
        prefix.clear()
        prefix.load()
        prefix.check()
        if self.on_gpu:
            judge("To the link", speed / self.link(to_gpu=False), 0.35)

    def caller(self) -> None:
        prefix = self.prefix()
        for name, start in [("start_load", prefix.store.start_load), ("start_save", prefix.store.start_save)]:
            samples = []
            for _ in range(self.rounds + 1):
                began = time.thread_time()
                transfer = start(prefix.keys, prefix.ids)
                samples.append(time.thread_time() - began)
                transfer.result()
            judge(f"{name} of {len(prefix.keys)} keys, ms of CPU", statistics.median(samples) * 1e3, 2, at_most=True)
        print(f"  Their lookup: {self.seconds(lambda: prefix.store.lookup(prefix.keys)) * 1e3:.1f} ms")

    def products(self) -> None:
        if not self.on_gpu:
            print("Matrix products beside a load: skipped, since it needs a GPU")
            return
        prefix, stream = self.prefix(), torch.cuda.Stream(self.device)
        matrix = torch.randn(4096, 4096, dtype=torch.bfloat16, device=self.device)

        def multiply() -> None:
            with torch.cuda.stream(stream):
                for _ in range(500):
                    matrix @ matrix

        def milliseconds(beside_loads: bool, before: Callable[[], object]) -> float:
            before()
            began, ended = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            loads = [prefix.store.start_load(prefix.keys, prefix.ids) for _ in range(4 * self.shrink * beside_loads)]
            began.record(stream)
            multiply()
            ended.record(stream)
            ended.synchronize()
            if loads and loads[-1].done():
                raise SystemExit("the loads ended before the products did")
            for load in loads:
                load.result()
            return float(began.elapsed_time(ended))

        # A GPU slows down by a tenth after some 60 ms of products, so both sides must have the same past.
        for past, before in [("other products", multiply), ("a rest", lambda: time.sleep(0.3))]:
            shares = [milliseconds(False, before) / milliseconds(True, before) for _ in range(self.rounds + 1)]
            judge(f"What matrix products keep beside loads, after {past}", statistics.median(shares[1:]), 0.95)
        prefix.check()

    def costs_at(self, count: int) -> tuple[float, float]:
        """Of a lookup, and of a save that evicts, for each entry. The saves replace them all, so scans count too."""
        call_keys, root = 1000, self.folder / f"scale-{count}"
        pages = headrace.Pages(torch.zeros(call_keys, 1024, dtype=torch.uint8))
        store = headrace.KVStore(root, pages, namespace="benchmark", capacity=4096 + count * (4096 + 512))

        def save(numbers: range) -> float:
            total = 0.0
            for first in numbers[::call_keys]:
                keys = keys_of(range(first, first + call_keys))
                began = time.perf_counter()
                store.start_save(keys, range(call_keys)).result()
                total += time.perf_counter() - began
            return total / len(numbers)

        save(range(count))
        keys = keys_of(random.Random(0).sample(range(count), 50_000))
        require(store.lookup(keys) == len(keys), "the full store")
        looking = self.seconds(lambda: store.lookup(keys)) / len(keys)
        evicting = save(range(count, 2 * count))
        require(store.stats()[-2:] == (0, count), "the count of evictions")
        print(f"{count:,} entries: a lookup takes {looking * 1e6:.2f} us, a save that evicts {evicting * 1e6:.1f} us")
        shutil.rmtree(root)
        return looking, evicting

    def scale(self) -> None:
        few, many = self.costs_at(100_000), self.costs_at(1_000_000)
        judge("Lookup, ten times the entries", many[0] / few[0], 2, at_most=True)
        judge("Eviction, ten times the entries", many[1] / few[1], 2, at_most=True)


def main() -> None:
    rows = ["load", "cold", "save", "caller", "products", "scale"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--dir", type=Path, required=True, help="a folder on the disk to measure")
    parser.add_argument("--device", default="cuda:0" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--rows", nargs="+", choices=rows, default=rows)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--shrink", type=int, default=1, help="divides the prefix's length")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.dir) as folder:
        bench = Bench(Path(folder), arguments)
        for row in arguments.rows:
            getattr(bench, row)()


if __name__ == "__main__":
    main()

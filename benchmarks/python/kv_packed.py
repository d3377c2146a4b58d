"""Races packed KV entries against plain ones on a GPU, alone and beside matrix products, and checks the bytes.

    python3 benchmarks/python/kv_packed.py --dir /mnt/nvme

The prefix is that of kv_store.py, in bfloat16. Its values are normal, with a scale for each channel.
"""

from __future__ import annotations

import argparse
import functools
import os
import shutil
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from kv_store import keys_of
from pages import KIB, LAYERS, MIB, require

import headrace

PIECE_VALUES = 64 * KIB // 2
CHANNELS = 1024
PRODUCTS = 3000  # Some 0.6 s of them.
QUEUED_PRODUCTS = 50


class Race:
    def __init__(self, folder: Path, nbytes: int, rounds: int) -> None:
        count = nbytes // (LAYERS * 2 * PIECE_VALUES)
        scales = torch.empty(CHANNELS, device="cuda").log_normal_(0, 0.3).repeat(PIECE_VALUES // CHANNELS)
        self.expected = [(torch.randn(count, PIECE_VALUES, device="cuda") * scales).bfloat16() for _ in range(LAYERS)]
        self.layers = [layer.clone() for layer in self.expected]
        self.folder, self.nbytes, self.rounds = folder, nbytes, rounds
        self.keys, self.ids = keys_of(range(count)), torch.randperm(count)
        self.stores = {
            name: headrace.KVStore(folder / name, headrace.Pages(self.layers), "benchmark", 2 * nbytes, pack=pack)
            for name, pack in {"plain": False, "packed": True}.items()
        }
        self.matrix = torch.randn(4096, 4096, dtype=torch.bfloat16, device="cuda")
        self.stream = torch.cuda.Stream()

    def save(self, name: str) -> None:
        self.stores[name].start_save(self.keys, self.ids).result()

    def load(self, name: str) -> None:
        self.stores[name].start_load(self.keys, self.ids).result()

    def remove(self, name: str) -> None:
        shutil.rmtree(self.folder / name, ignore_errors=True)

    def clear(self, _name: str) -> None:
        for layer in self.layers:
            layer.zero_()

    def multiply(self, products: int, under_way: threading.Event) -> float:
        """The seconds that they take. Only a few are queued at a time, as a model's are."""
        with torch.cuda.stream(self.stream):
            marks = [self.stream.record_event(torch.cuda.Event(enable_timing=True))]
            for _ in range(products // QUEUED_PRODUCTS):
                for _ in range(QUEUED_PRODUCTS):
                    self.matrix @ self.matrix
                marks.append(self.stream.record_event(torch.cuda.Event(enable_timing=True, blocking=True)))
                marks[-2].synchronize()
                under_way.set()
        marks[-1].synchronize()
        under_way.set()
        return float(marks[0].elapsed_time(marks[-1])) / 1e3

    def timed(self, call: Callable[[], None], products: int) -> tuple[float, float]:
        """The seconds that the call takes, and those that so many products beside it do."""
        torch.cuda.synchronize()
        with ThreadPoolExecutor(1) as pool:
            multiplying = pool.submit(self.multiply, products, under_way := threading.Event())
            under_way.wait()
            start = time.perf_counter()
            call()
            seconds = time.perf_counter() - start
            if products and multiplying.done():
                print("  The products ended before the transfer did, which flatters it")
        return seconds, multiplying.result()

    def row(self, work: str, call: Callable[[str], None], before: Callable[[str], None], products: int) -> None:
        taken: dict[str, list[tuple[float, float]]] = {name: [] for name in self.stores}
        for _ in range(self.rounds + 1):
            for name, samples in taken.items():
                before(name)
                self.timed(lambda: None, products // 3)  # A GPU slows down as it works, so both get the same past.
                _, alone = self.timed(lambda: None, products)
                seconds, beside = self.timed(functools.partial(call, name), products)
                samples.append((self.nbytes / seconds / 1e9, (beside - alone) * 1e3))
                require(all(map(torch.equal, self.layers, self.expected)), "the pages")
        for name, samples in taken.items():
            speed, lost = map(statistics.median, zip(*samples[1:], strict=True))
            print(f"{work}, {name}: {speed:.1f} GB/s" + f", and the products lose {lost:.0f} ms" * bool(products))

    def run(self) -> None:
        self.row("Save", self.save, self.remove, 0)
        self.row("Save beside products", self.save, self.remove, PRODUCTS)
        sizes = [sum(os.path.getsize(store.name_of(key)) for key in self.keys) for store in self.stores.values()]
        print(f"Packed entries take {sizes[1] / sizes[0]:.3f}: {sizes[0] / sizes[1]:.2f} times the tokens; target 1.4")
        os.sync()
        self.row("Cached load", self.load, self.clear, 0)
        self.row("Cached load beside products", self.load, self.clear, PRODUCTS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--dir", type=Path, required=True, help="a folder on the disk to measure")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.dir) as folder:
        Race(Path(folder), 4096 * MIB, arguments.rounds).run()


if __name__ == "__main__":
    main()

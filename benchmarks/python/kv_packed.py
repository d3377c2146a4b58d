"""Races packed KV entries against plain ones on a GPU, alone and beside matrix products, and checks the bytes.

    python3 benchmarks/python/kv_packed.py --dir /mnt/nvme

The prefix is that of kv_store.py, in bfloat16. Its values are normal, with a scale for each channel.
"""

from __future__ import annotations

import argparse
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from kv_store import keys_of
from pages import KIB, LAYERS, MIB, require

import headrace

PIECE_VALUES = 64 * KIB // 2
CHANNELS = 1024
PRODUCTS = 3000  # Some 0.6 s of them.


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

    def timed(self, call: Callable[[], None], products: int) -> tuple[float, float]:
        """The seconds that the call takes, and those that so many products beside it do."""
        torch.cuda.synchronize()
        began, ended = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        with torch.cuda.stream(self.stream):
            graph = torch.cuda.CUDAGraph()  # So that this thread is free while they run.
            with torch.cuda.graph(graph, stream=self.stream):
                for _ in range(max(products // 10, 1)):
                    self.matrix @ self.matrix
            began.record()
            for _ in range(10 if products else 0):
                graph.replay()
            ended.record()
        start = time.perf_counter()
        call()
        seconds = time.perf_counter() - start
        if products and ended.query():
            print("  The products ended before the transfer did")
        ended.synchronize()
        return seconds, float(began.elapsed_time(ended)) / 1e3

    def row(self, work: str, call: Callable[[str], None], before: Callable[[str], None], products: int) -> None:
        taken: dict[str, list[tuple[float, float]]] = {name: [] for name in self.stores}
        for _ in range(self.rounds + 1):
            for name, samples in taken.items():
                _, alone = self.timed(lambda: None, products)
                before(name)
                seconds, beside = self.timed(lambda name=name: call(name), products)  # type: ignore[misc]
                samples.append((self.nbytes / seconds / 1e9, (beside - alone) * 1e3))
                require(all(map(torch.equal, self.layers, self.expected)), "the pages")
        for name, samples in taken.items():
            speed, lost = map(statistics.median, zip(*samples[1:], strict=True))
            print(f"{work}, {name}: {speed:.1f} GB/s" + f", and the products lose {lost:.0f} ms" * bool(products))

    def run(self) -> None:
        self.matrix @ self.matrix  # cuBLAS cannot start inside a capture.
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

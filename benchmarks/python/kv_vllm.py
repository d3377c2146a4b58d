"""Races the KV back end for vLLM against vLLM's own `gds` worker, through vLLM's classes, and checks the bytes.

    python3 benchmarks/python/kv_vllm.py --dir /dev/shm

The prefix is that of kv_store.py. vLLM's worker refuses libcufile's compatibility mode, so that refusal is lifted. It
opens its files with O_DIRECT, so only on tmpfs do both read from memory. It needs vLLM 0.36.
"""

from __future__ import annotations

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch
from kv_store import judge, keys_of
from pages import KIB, LAYERS, MIB, require
from vllm.v1.kv_offload import base
from vllm.v1.kv_offload.file_mapper import FileMapper
from vllm.v1.kv_offload.fs.common import FSLoadStoreSpec
from vllm.v1.kv_offload.fs.factory import FSWorkerFactory
from vllm.v1.kv_offload.fs.gds import worker as gds
from vllm.v1.kv_offload.pointer_utils import resolve_device_pointers

PIECE_BYTES = 64 * KIB
BACKENDS = {
    "headrace": {"fs_backend": "HeadraceWorker", "fs_backend_module_path": "headrace.vllm_kv", "capacity": "16GiB"},
    "gds": {"fs_backend": "gds"},
}


class Sample(NamedTuple):
    seconds: float
    caller_cpu_seconds: float


class Cache:
    """A KV cache that one prefix fills, in shuffled blocks."""

    def __init__(self, nbytes: int, device: str) -> None:
        count = nbytes // (LAYERS * PIECE_BYTES)
        self.nbytes = nbytes
        self.layers = [torch.empty(count, PIECE_BYTES // 8, dtype=torch.int64, device=device) for _ in range(LAYERS)]
        self.sums = [layer.random_().sum(1) for layer in self.layers]
        self.canonical = base.CanonicalKVCaches(
            [base.CanonicalKVCacheTensor(layer.view(torch.int8), PIECE_BYTES) for layer in self.layers],
            [[base.CanonicalKVCacheRef(layer, PIECE_BYTES) for layer in range(LAYERS)]],
        )
        blocks = base.GPULoadStoreSpec(torch.randperm(count).tolist(), [count], [0])
        self.pointers = resolve_device_pointers(blocks, self.canonical)
        self.files = FSLoadStoreSpec([base.make_offload_key(key, 0) for key in keys_of(range(count))])

    def worker(self, backend: str, root: Path) -> Any:
        mapper = FileMapper(str(root), "benchmark", 16, 1, 1, 1, 1, 1, 0, "bfloat16")
        with mock.patch.object(gds, "cuFileSetParameterBool"):  # With which it turns compatibility mode off.
            return FSWorkerFactory.create_worker(
                BACKENDS[backend], mapper, 1, self.layers[0].device, self.canonical, str(root)
            )

    def run(self, worker: Any, saves: bool) -> Sample:
        if self.layers[0].is_cuda:
            torch.cuda.synchronize(self.layers[0].device)
        began, cpu_began = time.perf_counter(), time.thread_time()
        worker.submit_store(0, self.pointers, self.files) if saves else worker.submit_load(0, self.files, self.pointers)
        cpu_seconds = time.thread_time() - cpu_began
        worker.wait({0})
        seconds = time.perf_counter() - began
        require(worker.get_finished()[0].success, "the job")
        return Sample(seconds, cpu_seconds)

    def load(self, worker: Any) -> Sample:
        for layer in self.layers:
            layer.zero_()
        sample = self.run(worker, saves=False)
        require(all(torch.equal(a.sum(1), b) for a, b in zip(self.layers, self.sums, strict=True)), "the pages")
        return sample

    def report(self, work: str, sample: Sample) -> None:
        speed, milliseconds = self.nbytes / sample.seconds / 1e9, sample.caller_cpu_seconds * 1e3
        print(f"{work}: {speed:.2f} GB/s, and {milliseconds:.2f} ms of CPU on the calling thread", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--dir", type=Path, required=True, help="has room for 9 GB")
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--backends", nargs="+", choices=list(BACKENDS), default=list(BACKENDS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--shrink", type=int, default=1, help="divides the prefix's length")
    arguments = parser.parse_args()
    cache = Cache(4096 * MIB // arguments.shrink, arguments.device)
    with tempfile.TemporaryDirectory(dir=arguments.dir) as folder:
        workers = {name: cache.worker(name, Path(folder, name)) for name in arguments.backends}
        for name, worker in workers.items():
            cache.report(f"{name}, its one save", cache.run(worker, saves=True))
        rounds = [[cache.load(worker) for worker in workers.values()] for _ in range(arguments.rounds + 1)]
        loads = {}
        for (name, worker), samples in zip(workers.items(), zip(*rounds[1:], strict=True), strict=True):
            loads[name] = Sample(*map(statistics.median, zip(*samples, strict=True)))
            cache.report(f"{name}, a load", loads[name])
            worker.shutdown()
    if loads.keys() == BACKENDS.keys():
        judge("To vLLM's own worker", loads["gds"].seconds / loads["headrace"].seconds, 3)


if __name__ == "__main__":
    main()

"""What one sample does, in a process of its own."""

from __future__ import annotations

import ctypes
import dataclasses
import mmap
import os
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import torch
from contestants import LOADERS, SAVERS
from models import Model

import headrace

_HUGE_PAGE_BYTES = 2 << 20


@dataclasses.dataclass
class Sample:
    nbytes: int
    seconds: float
    extra_gpu_bytes: int | None = None  # Beyond the tensors: at PyTorch's peak, or as the driver sees it in the end.
    cpu_seconds: float | None = None  # Of all threads.


def make_context(device: str) -> None:
    torch.zeros(1, device=device).item()


def settle(device: str) -> None:
    if device != "cpu":
        torch.cuda.synchronize(device)


def load(contestant: str, model: Model, shards: int, device: str) -> Sample:
    call = LOADERS[contestant]()
    make_context(device)
    free_bytes = torch.cuda.mem_get_info(device)[0] if device != "cpu" else 0
    cpu_start, start = time.process_time(), time.perf_counter()
    tensors = call(model.files[:shards], device)
    settle(device)
    sample = Sample(0, time.perf_counter() - start, cpu_seconds=time.process_time() - cpu_start)

    sample.nbytes = sum(tensor.nbytes for tensor in tensors.values())
    if device != "cpu":
        taken_bytes = max(torch.cuda.max_memory_reserved(device), free_bytes - torch.cuda.mem_get_info(device)[0])
        sample.extra_gpu_bytes = taken_bytes - sample.nbytes
    model.check(tensors, {name: shape for shard in model.shards()[:shards] for name, shape in shard.items()}, device)
    return sample


def save(contestant: str, model: Model, shards: int, device: str) -> Sample:
    call = SAVERS[contestant]()
    names = {name: shape for shard in model.shards()[:shards] for name, shape in shard.items()}
    tensors = {name: view.clone() for name, view in model.weights(device).items() if name in names}
    path = model.folder.parent / "saved.safetensors"
    settle(device)
    try:
        start = time.perf_counter()
        call(tensors, str(path))
        seconds = time.perf_counter() - start
        model.check(headrace.load_safetensors(path, device), names, device)
    finally:
        path.unlink(missing_ok=True)
    return Sample(sum(tensor.nbytes for tensor in tensors.values()), seconds)


def huge_buffers(count: int, nbytes: int) -> list[memoryview]:
    """On small pages a virtual disk can be a third slower, and would pass for a lower limit than it is."""
    mapping = mmap.mmap(-1, count * nbytes + _HUGE_PAGE_BYTES, mmap.MAP_PRIVATE)
    mapping.madvise(mmap.MADV_HUGEPAGE)
    mapping.write(bytes(len(mapping)))
    start = -ctypes.addressof(ctypes.c_char.from_buffer(mapping)) % _HUGE_PAGE_BYTES
    return [memoryview(mapping)[start + i * nbytes :][:nbytes] for i in range(count)]


def read_files(files: Iterable[str], threads: int, block_bytes: int, flags: int) -> Sample:
    """Plain reads into host memory, with nothing of Headrace's."""
    descriptors = [os.open(file, os.O_RDONLY | flags) for file in files]
    blocks = [(file, at) for file in descriptors for at in range(0, os.fstat(file).st_size, block_bytes)]
    queue = iter(blocks)

    def read(buffer: memoryview) -> int:
        return sum(os.preadv(file, [buffer], at) for file, at in queue)

    buffers = huge_buffers(threads, block_bytes)
    start = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        sample = Sample(sum(pool.map(read, buffers)), time.perf_counter() - start)
    for descriptor in descriptors:
        os.close(descriptor)
    return sample


def disk(contestant: str, model: Model, shards: int, device: str) -> Sample:
    """The disk's limit. "disk-16x4" is 16 threads that each read 4 MiB at a time with O_DIRECT."""
    threads, mebibytes = map(int, contestant.removeprefix("disk-").split("x"))
    return read_files(model.files[:shards], threads, mebibytes << 20, os.O_DIRECT)


def sync(files: Iterable[str]) -> None:
    for path in files:
        with open(path, "rb") as file:
            os.fsync(file.fileno())


def evict(files: Iterable[str]) -> None:
    for path in files:
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

"""Times the lazy tensors of the vLLM loader against the other ways to fill a model's parameters, and checks the bytes.

    python3 benchmarks/python/lazy_loading.py --dir /mnt/data

The model is the dense one of race.py, in the page cache. Each tensor is narrowed and copied into a parameter that
exists, as vLLM's layers do. It needs PyTorch, and no vLLM.
"""

from __future__ import annotations

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import models
import torch
from pages import MIB, require

import headrace
from headrace._lazy_tensor import LazyTensor, loading_into
from headrace._model import Model
from headrace._selection import Part
from headrace._slice_reader import SliceReader

Parameters = dict[str, Any]


def share_of(name: str, tensor: Any, ranks: int) -> Any:
    """The last rank's."""
    if tensor.ndim == 1:
        return tensor
    dim = 1 if "o_proj" in name or "down_proj" in name else 0
    length = tensor.shape[dim] // ranks
    return tensor.narrow(dim, length * (ranks - 1), length)


def copy_all(weights: Iterable[tuple[str, Any]], parameters: Parameters, ranks: int) -> None:
    for name, tensor in weights:
        parameters[name].copy_(share_of(name, tensor, ranks))


def lazy_weights(files: list[str]) -> Iterator[tuple[str, Any]]:
    opened = [Model(file, None) for file in files]
    tensors = [(one, Part(info)) for one in opened for info in sorted(one.tensors, key=lambda info: info.name)]
    reader = SliceReader(tensors)
    for index, (_, part) in enumerate(tensors):
        yield part.name, LazyTensor.of(reader, index)


class Rank:
    def __init__(self, model: models.Model, ranks: int, device: str) -> None:
        self.model, self.ranks, self.device = model, ranks, device
        self.expected = {name: share_of(name, tensor, ranks) for name, tensor in model.weights(device).items()}
        self.parameters = {name: one.new_empty(one.shape) for name, one in self.expected.items()}

    def lazily(self) -> None:
        with loading_into(torch.nn.Module()):
            copy_all(lazy_weights(self.model.files), self.parameters, self.ranks)

    def streamed(self) -> None:
        copy_all(headrace.stream_safetensors(self.model.folder, device=self.device), self.parameters, self.ranks)

    def at_once(self) -> None:
        headrace.load_safetensors(self.model.folder, into=self.parameters)

    def sample(self, fill: Callable[[], None]) -> tuple[float, int]:
        """Seconds, and the peak of GPU memory beyond the parameters."""
        for parameter in self.parameters.values():
            parameter.zero_()
        on_gpu = self.device != "cpu"
        if on_gpu:
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        held_bytes, began = torch.cuda.memory_allocated() if on_gpu else 0, time.perf_counter()
        fill()
        if on_gpu:
            torch.cuda.synchronize()
        seconds, peak_bytes = time.perf_counter() - began, torch.cuda.max_memory_allocated() if on_gpu else 0
        require(all(map(torch.equal, self.parameters.values(), self.expected.values())), "the parameters")
        return seconds, peak_bytes - held_bytes

    def race(self, rounds: int) -> None:
        ways = {"lazy tensors": self.lazily, "stream_safetensors": self.streamed}
        if self.ranks == 1:
            ways["load_safetensors"] = self.at_once
        samples = [[self.sample(fill) for fill in ways.values()] for _ in range(rounds + 1)]
        for way, own in zip(ways, zip(*samples[1:], strict=True), strict=True):
            seconds, extra_bytes = map(statistics.median, zip(*own, strict=True))
            print(f"One rank of {self.ranks}, {way}: {seconds:.3f} s, and {extra_bytes / MIB:.0f} MiB more", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--dir", type=Path, required=True, help="has room for 17 GB")
    parser.add_argument("--device", default="cuda:0" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--shrink", type=int, default=1, choices=[1, 2, 4, 8, 16, 32], help="divides each width")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.dir) as folder:
        model = models.dense(Path(folder), arguments.shrink)
        model.make(arguments.device)
        os.sync()
        print(f"The model has {model.nbytes / 1e9:.1f} GB")
        for ranks in (1, 8):
            Rank(model, ranks, arguments.device).race(arguments.rounds)


if __name__ == "__main__":
    main()

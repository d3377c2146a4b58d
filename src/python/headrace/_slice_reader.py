"""Reads the slices of a checkpoint's tensors that a program asks for one at a time, and reads ahead of it.

A copy has to be complete when it returns, so thousands of small ones would each wait for the storage. But a program
treats all layers alike. The slices that it took of one layer's tensor are read of the next layers' in batches, into
scratch memory. A wrong guess costs only the read.
"""

from __future__ import annotations

import itertools
import re
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from . import _arrays
from ._frameworks import Torch
from ._model import Model, Target
from ._native import ModelRead
from ._selection import Part, Slice
from ._streams import Fence

# A larger slice is a long transfer by itself. It is never read ahead, and so goes straight to its destination.
_SMALL_BYTES = 128 << 20
_MOST_AHEAD_BYTES = 256 << 20
# What is read ahead and what was guessed wrongly stay within this share of the bytes that were asked for.
_AHEAD_DIVISOR = 8
# Scratch memory of more than this share of the GPU's free memory is taken on the host. Asking how much is free takes
# too long for each of many short slices.
_SCRATCH_DIVISOR = 4
_UNCHECKED_BYTES = 32 << 20


class _Request(NamedTuple):
    cut: Slice | None
    device: Any


class _Scratch(NamedTuple):
    target: Target
    transfer: ModelRead


class SliceReader:
    """Tensors are named by their index in `tensors`, the order in which they are likely to be used. Thread-safe."""

    def __init__(self, tensors: Sequence[tuple[Model, Part]]) -> None:
        self.tensors = tensors
        # Tensors are of one kind if they differ only in their first number, which is the layer's.
        self._kinds = [(re.sub(r"\d+", "", part.name, count=1), part.shape, part.dtype) for _, part in tensors]
        self._guesses: dict[object, list[_Request]] = {}  # For each kind, what was asked of its latest tensor.
        self._lock = threading.RLock()
        self._current = -1  # The tensor that was last asked for.
        self._held: dict[_Request, Any] = {}  # Slices of that one in scratch memory.
        self._ahead: dict[int, dict[_Request, _Scratch]] = {}
        self._next_ahead = 0  # The first tensor that has not been considered for reading ahead.
        self._ahead_bytes = self._asked_bytes = self._wasted_bytes = 0

    def read_into(self, index: int, part: Part, destination: Any) -> None:
        """Fills a contiguous tensor of the part's size with its bytes."""
        with self._lock:
            scratch = self._take(index, part, _Request(_cut_of(part), destination.device))
            if scratch is not None:
                destination.as_strided([destination.numel()], [1]).view(torch.uint8).copy_(scratch)
            else:
                self._read(index, part, destination)

    def read(self, index: int, part: Part, device: Any, *, hold: bool) -> Any:
        """The part's bytes, which must not be changed. With `hold`, they are kept until another tensor is asked for."""
        request = _Request(_cut_of(part), device)
        with self._lock:
            scratch = self._take(index, part, request)
            if scratch is None:
                scratch = torch.empty(part.nbytes, dtype=torch.uint8, device=_place_for(part.nbytes, device))
                self._read(index, part, scratch)
            if hold:
                self._held[request] = scratch
            return scratch

    def release(self) -> None:
        """Frees the scratch memory, and reads ahead no more."""
        with self._lock:
            for scratches in self._ahead.values():
                for scratch in scratches.values():
                    scratch.transfer.abandon()
            self._ahead.clear()
            self._held.clear()
            self._next_ahead = len(self.tensors)

    def _read(self, index: int, part: Part, destination: Any) -> None:
        fence = Fence()
        memory = _arrays.borrow(destination, fence, to_fill=True)
        self.tensors[index][0].read([Target(part, destination, memory)], fence)

    def _take(self, index: int, part: Part, request: _Request) -> Any:
        """Notes the request, and gives its bytes if they have been read already."""
        if index != self._current:
            self._move_to(index)
        if request in self._held:
            return self._held[request]
        self._asked_bytes += part.nbytes
        guesses = self._guesses[self._kinds[index]]
        if part.nbytes <= _SMALL_BYTES and request not in guesses:
            guesses.append(request)
        scratch = self._ahead.get(index, {}).pop(request, None)
        if scratch is not None:
            self._ahead_bytes -= part.nbytes
        self._read_ahead()
        if scratch is None:
            return None
        scratch.transfer.finish()
        if scratch.target.owner.is_cuda:  # It may have been allocated on another stream than the one that will copy it.
            scratch.target.owner.record_stream(torch.cuda.current_stream(request.device))
        return scratch.target.owner

    def _move_to(self, index: int) -> None:
        for passed in range(max(self._current, 0), index):
            if passed != self._current:
                self._guesses[self._kinds[passed]] = []
            for scratch in self._ahead.pop(passed, {}).values():
                self._ahead_bytes -= scratch.target.part.nbytes
                self._wasted_bytes += scratch.target.part.nbytes
        self._current = index
        self._guesses[self._kinds[index]] = []
        self._held.clear()

    def _read_ahead(self) -> None:
        """Waits until half of the window is free, so that transfers are few and one runs while another is used."""
        window = min(self._asked_bytes // _AHEAD_DIVISOR - self._wasted_bytes, _MOST_AHEAD_BYTES)
        if self._ahead_bytes > window // 2:
            return
        room = window - self._ahead_bytes
        batch: list[tuple[int, _Request, Part]] = []
        self._next_ahead = max(self._next_ahead, self._current + 1)
        while self._next_ahead < len(self.tensors) and self._kinds[self._next_ahead] in self._guesses:
            index = self._next_ahead
            info = self.tensors[index][1].info
            wanted = [(index, request, Part(info, request.cut)) for request in self._guesses[self._kinds[index]]]
            room -= sum(part.nbytes for _, _, part in wanted)
            if room < 0:
                break
            batch += wanted
            self._next_ahead += 1
        for model, of_file in itertools.groupby(batch, lambda entry: self.tensors[entry[0]][0]):
            self._start(model, list(of_file))

    def _start(self, model: Model, batch: Sequence[tuple[int, _Request, Part]]) -> None:
        fence, targets = Fence(), []
        try:
            for _, request, part in batch:
                scratch = torch.empty(part.nbytes, dtype=torch.uint8, device=request.device)
                targets.append(Target(part, scratch, _arrays.borrow(scratch, fence, to_fill=True)))
        except torch.cuda.OutOfMemoryError:  # They will be read when they are asked for.
            return
        transfer = model.start(targets, fence)
        for (index, request, part), target in zip(batch, targets, strict=True):
            self._ahead.setdefault(index, {})[request] = _Scratch(target, transfer)
            self._ahead_bytes += part.nbytes


def _place_for(nbytes: int, device: Any) -> Any:
    fits = nbytes <= _UNCHECKED_BYTES or nbytes <= Torch(device).free_gpu_bytes() // _SCRATCH_DIVISOR
    return device if fits else "cpu"


def _cut_of(part: Part) -> Slice | None:
    """In the array's elements, of which one holds two of the header's in F4."""
    if part.cut is None:
        return None
    dim, start, stop = part.cut
    scale = (stop - start) // part.shape[dim]
    return Slice(dim, start // scale, stop // scale)

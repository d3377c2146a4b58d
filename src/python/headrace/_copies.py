"""Copies the values of a state dict into tensors that exist, straight from their files wherever that can be done."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from . import _arrays
from ._frameworks import Torch, torch_dtype
from ._load import stream_parts
from ._model import Model, Target
from ._selection import Part, Slice
from ._shards import Box, is_dtensor, local_boxes
from ._spans import overlapping_groups, span_of
from ._stored import is_unread, value_of
from ._streams import Fence

# What must be converted passes through scratch memory on its device, in pieces of this size, of which at most four are
# alive: three that are being read, and one that is being converted.
_PIECE_BYTES = 128 << 20


class _Piece(NamedTuple):
    """`destination.copy_(part[within])`."""

    part: Part
    within: tuple[slice, ...]
    destination: Any


class _Round:
    """Copies whose destinations do not overlap, so that they can run in any order."""

    def __init__(self) -> None:
        self.fence = Fence()
        self.direct: list[Target] = []
        self.converted: dict[Any, list[_Piece]] = collections.defaultdict(list)  # By the device of their scratch.
        self.in_memory: list[tuple[Any, Any]] = []

    def add(self, value: Any, box: Box, view: Any) -> None:
        if not is_unread(value):
            value = value_of(value)
            self.in_memory.append((value if value.shape == view.shape else value[_index_of(box)], view))
            return
        whole = value.part
        narrowed = [dim for dim, run in enumerate(box) if len(run) != whole.shape[dim]]
        if len(narrowed) <= 1 and view.dtype == torch_dtype(whole) and _is_plain(view) and view.is_contiguous():
            part = _narrow(whole, narrowed[0], box[narrowed[0]]) if narrowed else whole
            self.direct.append(Target(part, view, _arrays.borrow(view, self.fence, to_fill=True)))
        else:
            self.converted[view.device if view.is_cuda else "cpu"] += _pieces(whole, box, narrowed, view)

    @property
    def nbytes(self) -> int:
        converted = sum(piece.part.nbytes for pieces in self.converted.values() for piece in pieces)
        return converted + sum(target.part.nbytes for target in self.direct)

    def run(self, model: Model) -> None:
        model.read(sorted(self.direct, key=_place_in_files), self.fence)
        for device, pieces in self.converted.items():
            pieces.sort(key=_place_in_files)
            stream = stream_parts(model, [piece.part for piece in pieces], Torch(device), 3 * _PIECE_BYTES)
            with contextlib.closing(stream):
                for _, within, destination in pieces:
                    _copy(next(stream)[1][within], destination)
        for source, destination in self.in_memory:
            _copy(source, destination)


class Copies:
    """Is made of pairs of a value and a tensor that `check` has passed. Nothing changes until `run`.

    Where destinations share memory, the later one wins, as in `load_state_dict`.
    """

    def __init__(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        copies = [copy for value, tensor in pairs for copy in _local_copies(value, tensor) if copy[2].numel() != 0]
        self._gpus = {view.device for _, _, view in copies if view.is_cuda}
        self._rounds: dict[int, _Round] = collections.defaultdict(_Round)
        for number, copy in zip(_round_numbers([view for _, _, view in copies]), copies, strict=True):
            self._rounds[number].add(*copy)

    @property
    def nbytes(self) -> int:
        """To be read."""
        return sum(each.nbytes for each in self._rounds.values())

    def run(self, model: Model) -> None:
        for number in sorted(self._rounds):
            self._rounds[number].run(model)
        for gpu in self._gpus:  # As after any transfer, the data is there for every stream.
            torch.cuda.current_stream(gpu).synchronize()


def check(value: Any, tensor: Any) -> None:
    """Raises a ValueError with the reason, unless the value can be copied into the tensor."""
    if not isinstance(value, torch.Tensor):
        raise ValueError(f"a hook has made it a {type(value).__name__}")
    shape, dtype = (value.part.shape, torch_dtype(value.part)) if is_unread(value) else (value.shape, value.dtype)
    if shape != tensor.shape and (shape, tensor.shape) != ((1,), ()):  # Old checkpoints have no scalars.
        raise ValueError(f"size mismatch: it is {list(shape)} in the checkpoint and {list(tensor.shape)} in the module")
    if dtype != tensor.dtype and not _converts(dtype, tensor.dtype):
        raise ValueError(f"PyTorch cannot convert {dtype} to {tensor.dtype}")
    for _, view in local_boxes(tensor):
        if not _is_plain(view) or view.numel() == 0:
            continue
        if any(stride == 0 and length > 1 for stride, length in zip(view.stride(), view.shape, strict=True)):
            raise ValueError("several elements of the module's tensor are the same memory")
        if view.untyped_storage().nbytes() == 0:
            raise ValueError("the storage of the module's tensor has been freed")


@functools.cache
def _converts(source: Any, destination: Any) -> bool:
    try:
        torch.empty(1, dtype=source, device="cpu").to(destination)
    except RuntimeError:
        return False
    return True


def _local_copies(value: Any, tensor: Any) -> list[tuple[Any, Box, Any]]:
    if is_dtensor(value):
        return [(value, (), tensor.detach())]
    if tensor.dim() == 0:
        value = value if value.dim() == 0 else value[0]
    return [(value, box, view) for box, view in local_boxes(tensor)]


def _is_plain(tensor: Any) -> bool:
    """Whether its values lie in memory that the engine can reach, as its strides say."""
    is_strided = type(tensor) is torch.Tensor and tensor.layout == torch.strided and not tensor.is_quantized
    return is_strided and (tensor.is_cpu or tensor.is_cuda) and not (tensor.is_conj() or tensor.is_neg())


def _round_numbers(views: Sequence[Any]) -> list[int]:
    """Views whose spans of addresses overlap get rounds of their own, in their order. All others are in round 0."""
    spans = {index: span_of(view) for index, view in enumerate(views) if _is_plain(view)}
    numbers = [0] * len(views)
    for group in overlapping_groups(spans):
        for number, index in enumerate(sorted(group)):
            numbers[index] = number
    return numbers


def _pieces(whole: Part, box: Box, narrowed: Sequence[int], view: Any) -> Iterator[_Piece]:
    """A read narrows one dimension, so the others are narrowed in scratch memory."""
    if not box or not _is_plain(view):  # A subclass, such as a quantized weight, may need all values at once.
        yield _Piece(whole, _index_of(box), view)
        return
    fitting = (dim for dim, length in enumerate(whole.shape) if whole.nbytes // length <= _PIECE_BYTES)
    dim = narrowed[0] if narrowed else next(fitting, whole.shape.index(max(whole.shape)))
    step = max(_PIECE_BYTES * whole.shape[dim] // whole.nbytes, 1)
    for start in range(0, len(box[dim]), step):
        run = box[dim][start : start + step]
        within = _index_of((*box[:dim], range(len(run)), *box[dim + 1 :]))
        yield _Piece(_narrow(whole, dim, run), within, view.narrow(dim, start, len(run)))


def _narrow(whole: Part, dim: int, run: range) -> Part:
    return Part(whole.info, Slice(dim, run.start, run.stop))


def _index_of(box: Box) -> tuple[slice, ...]:
    return tuple(slice(run.start, run.stop) for run in box)


def _place_in_files(copy: Target | _Piece) -> tuple[int, int]:
    return copy.part.info.shard, copy.part.info.offset


def _copy(source: Any, destination: Any) -> None:
    with torch.inference_mode() if destination.is_inference() else torch.no_grad():
        destination.copy_(source)

"""Finds the memory of any kind of array. No framework is imported here: whoever has its arrays has imported it."""

import math
import sys
from typing import Any, NamedTuple

from ._native import Loan
from ._streams import LEGACY_DEFAULT_STREAM, Fence, require_gpu

_DLPACK_CPU, _DLPACK_CUDA, _DLPACK_CUDA_HOST, _DLPACK_CUDA_MANAGED = 1, 2, 3, 13


class Memory(NamedTuple):
    address: int
    nbytes: int
    owner: object  # The memory is valid while this lives.


def borrow(array: Any, fence: Fence, *, to_fill: bool) -> Memory:
    """Checks the array, and adds to the fence whatever GPU work may still touch it."""
    torch: Any = sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor):
        return _borrow_tensor(torch, array, fence, to_fill)
    if getattr(getattr(array, "dtype", None), "hasobject", False):
        raise TypeError("an array of Python objects holds pointers, which no file can give or take")
    if hasattr(array, "__cuda_array_interface__"):
        return _borrow_cuda_array(array, fence, to_fill)
    try:
        loan = Loan.of_buffer(array)
    except (TypeError, BufferError):
        if not hasattr(array, "__dlpack__"):
            raise TypeError(
                f"a {type(array).__name__} has neither the buffer protocol, DLPack nor the CUDA array interface"
            ) from None
        loan = Loan.of_capsule(_export_dlpack(array, fence))
    _check(loan.contiguous, loan.writable, to_fill)
    return Memory(loan.address, loan.nbytes, loan)


def _check(contiguous: bool, writable: bool, to_fill: bool) -> None:
    if to_fill and not writable:
        raise ValueError("cannot read into an array that is read-only")
    if not contiguous:
        raise ValueError("the array is not contiguous in row-major order")


def _borrow_tensor(torch: Any, tensor: Any, fence: Fence, to_fill: bool) -> Memory:
    if not (tensor.is_cpu or tensor.is_cuda):
        raise ValueError(f"a tensor on {tensor.device} is neither in host nor in CUDA memory")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_conj() or tensor.is_neg():
        raise ValueError("a sparse, nested or lazily conjugated tensor does not hold its values in order")
    _check(tensor.is_contiguous(), True, to_fill)
    address, nbytes = tensor.data_ptr(), tensor.nbytes
    if address == 0 and nbytes != 0:
        raise ValueError(f"this {type(tensor).__name__} has no memory of its own; of a DTensor, pass to_local()")
    storage = tensor.untyped_storage()
    if nbytes != 0 and tensor.storage_offset() * tensor.itemsize + nbytes > storage.nbytes():
        raise ValueError("the tensor reaches beyond its storage, which was freed or packs values into bytes")

    if tensor.is_cuda:
        fence.follow_torch(tensor.get_device())
    elif torch.cuda.is_initialized() and tensor.is_pinned():  # A non-blocking copy may be on its way.
        fence.follow_torch(torch.cuda.current_device())
    if to_fill and not tensor.is_inference():
        torch.autograd.graph.increment_version(tensor)
    return Memory(address, nbytes, storage)  # Not the tensor, whose .data may be replaced meanwhile.


def _borrow_cuda_array(array: Any, fence: Fence, to_fill: bool) -> Memory:
    interface = array.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise ValueError("a masked array does not hold just its values")
    address, read_only = interface["data"]
    shape, item_bytes = interface["shape"], int(interface["typestr"][2:].partition("[")[0])
    _check(_is_row_major(shape, interface.get("strides"), item_bytes), not read_only, to_fill)

    require_gpu()
    cupy: Any = sys.modules.get("cupy")
    if cupy is not None and isinstance(array, cupy.ndarray):
        fence.follow_cupy(array.device.id)
    else:
        fence.follow_handle(interface.get("stream") or LEGACY_DEFAULT_STREAM)
    return Memory(address or 0, math.prod(shape) * item_bytes, array)


def _is_row_major(shape: tuple[int, ...], strides: tuple[int, ...] | None, item_bytes: int) -> bool:
    if strides is None or 0 in shape:
        return True
    return all(
        length == 1 or stride == math.prod(shape[dimension + 1 :]) * item_bytes
        for dimension, (length, stride) in enumerate(zip(shape, strides, strict=True))
    )


def _export_dlpack(array: Any, fence: Fence) -> object:
    kind, _ = array.__dlpack_device__()
    if kind in (_DLPACK_CUDA, _DLPACK_CUDA_MANAGED):
        # The producer makes the stream that we name wait for its own.
        require_gpu()
        fence.follow_handle(LEGACY_DEFAULT_STREAM)
        stream = {"stream": LEGACY_DEFAULT_STREAM}
    elif kind in (_DLPACK_CPU, _DLPACK_CUDA_HOST):
        stream = {}
    else:
        raise ValueError(f"an array on DLPack device type {kind} is neither in host nor in CUDA memory")
    try:
        return array.__dlpack__(**stream, max_version=(1, 0), copy=False)
    except TypeError:  # A producer from before DLPack 1.0.
        return array.__dlpack__(**stream)

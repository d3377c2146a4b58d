"""What PyTorch's CUDA allocator is set to, and the one setting that a load may borrow."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

# Before this, an allocation in a MemPool, on any thread, may raise while expandable segments are on.
_FIRST_TO_EXPAND = "2.11"

# The settings belong to the process, and no load may take another's for the program's own.
_borrowed = threading.Lock()


def _environment() -> str:
    return os.environ.get("PYTORCH_CUDA_ALLOC_CONF", os.environ.get("PYTORCH_ALLOC_CONF", ""))


def splits_blocks(torch: Any) -> bool:
    """Whether a free block of any size is cut up for later tensors."""
    settings = getattr(torch._C, "_accelerator_getAllocatorSettings", _environment)()
    return torch.cuda.get_allocator_backend() == "native" and "max_split_size_mb" not in settings


class Expansion:
    """Turns expandable segments on for a moment.

    Tensors of up to 1 MiB then lie end to end in one range of addresses, which grows by pages. Otherwise each block of
    2 MiB costs a cudaMalloc, and wastes its end. Either way, each tensor is an allocation of its own.
    """

    def __init__(self, torch: Any, settings: str) -> None:
        self._set = torch._C._accelerator_setAllocatorSettings
        self._settings = settings
        # Some settings go back to their defaults whenever a text leaves them out.
        others = settings.rstrip(", ")
        self._on, self._off = (",".join(filter(None, [others, f"expandable_segments:{on}"])) for on in (True, False))

    @classmethod
    def offered_by(cls, torch: Any) -> Expansion | None:
        """Nothing if the program has made its own choice, for or against."""
        if torch.__version__ < _FIRST_TO_EXPAND or torch.cuda.get_allocator_backend() != "native":
            return None
        torch.cuda.init()
        with _borrowed:
            state = torch.cuda.memory._snapshot().get("allocator_settings", {})
        # The text is only the last that was set, while this setting outlasts the text that made it.
        settings = state.get("PYTORCH_CUDA_ALLOC_CONF", "")
        if state.get("expandable_segments", True) or "expandable_segments" in settings + _environment():
            return None
        return cls(torch, settings)

    def during(self, work: Callable[[], T]) -> T:
        with _borrowed:
            try:
                self._set(self._on)
                return work()
            finally:
                # Python raises KeyboardInterrupt on entering its own functions, so none may come before this call.
                self._set(self._off)
                self._set(self._settings)  # For those who read the text back.

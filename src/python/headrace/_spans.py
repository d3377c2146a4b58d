"""Finds the tensors that may share memory, by the addresses between their first and last bytes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

Key = TypeVar("Key")
Span = tuple[int, int]  # The address of the first byte, and the one after the last.


def span_of(tensor: Any) -> Span:
    last = sum((length - 1) * stride for length, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.itemsize


def overlapping_groups(spans: Mapping[Key, Span]) -> list[list[Key]]:
    """Spans that overlap, even by way of others, are in one group. Any other is alone in its own."""
    groups: list[list[Key]] = []
    reach = 0
    for key, (start, end) in sorted(spans.items(), key=lambda entry: entry[1]):
        if start >= reach:
            groups.append([])
        groups[-1].append(key)
        reach = max(reach, end)
    return groups

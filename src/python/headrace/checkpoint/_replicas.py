"""Lets the ranks of a host read from storage once between them.

A file is shared through the page cache. An object has none, so one rank reads it and sends it to the others.
"""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.distributed.checkpoint.metadata import Metadata, MetadataIndex
from torch.distributed.checkpoint.planner import LoadItemType, LoadPlan, LoadPlanner, ReadItem

from .._spans import Span, overlapping_groups, span_of
from . import _loading
from ._records import is_plain


class Box(NamedTuple):
    """The part of a record that an item wants."""

    record: MetadataIndex
    offsets: torch.Size
    lengths: torch.Size

    @classmethod
    def of(cls, item: ReadItem) -> Box:
        return cls(item.storage_index, item.storage_offsets, item.lengths)


class Share(NamedTuple):
    box: Box
    reader: int
    receivers: list[int]


def shared_records(hosts: Sequence[str], plans: Sequence[LoadPlan]) -> list[set[MetadataIndex]]:
    """For each rank, the records that another rank of its host reads too."""
    wanted = [{item.storage_index for item in plan.items} for plan in plans]
    readers = collections.Counter((host, key) for host, keys in zip(hosts, wanted, strict=True) for key in keys)
    return [{key for key in keys if readers[host, key] > 1} for host, keys in zip(hosts, wanted, strict=True)]


def deal(hosts: Sequence[str], plans: Sequence[LoadPlan]) -> list[list[Share]]:
    """For each rank, the boxes that it reads for others or gets from them. All ranks have them in one order."""
    wanting = collections.defaultdict[tuple[str, Box], list[int]](list)
    for rank, plan in enumerate(plans):
        for box in dict.fromkeys(Box.of(item) for item in plan.items if item.type == LoadItemType.TENSOR):
            wanting[hosts[rank], box].append(rank)
    shares: list[list[Share]] = [[] for _ in plans]
    loads = [0] * len(plans)
    for (_, box), ranks in wanting.items():
        if len(ranks) > 1 and 0 not in box.lengths:
            reader = min(ranks, key=loads.__getitem__)
            loads[reader] += math.prod(box.lengths)
            share = Share(box, reader, [rank for rank in ranks if rank != reader])
            for rank in ranks:
                shares[rank].append(share)
    return shares


def can_send(group: Any) -> bool:
    return "cpu:" in torch.distributed.get_backend_config(group)


class Exchange:
    """One rank's part. Whatever fails, it goes through all of its shares, so that no other rank waits for ever."""

    def __init__(self, group: Any, metadata: Metadata, planner: LoadPlanner, shares: Sequence[Share]) -> None:
        self._group, self._metadata, self._planner, self._shares = group, metadata, planner, shares
        self._rank = torch.distributed.get_rank(group)
        self._items = collections.defaultdict[Box, list[ReadItem]](list)
        self._error: Exception | None = None

    def load(self, items: Sequence[ReadItem], read: Callable[[Sequence[ReadItem]], None]) -> None:
        for item in items:
            self._items[Box.of(item)].append(item)
        expected = {share.box for share in self._shares if share.reader != self._rank}
        self._attempt(read, [item for item in items if Box.of(item) not in expected])
        unsent: list[ReadItem] = []
        for share in self._shares:
            if share.reader == self._rank:
                self._send(share)
            elif not self._receive(share):
                unsent += self._items[share.box]
        if self._error is not None:
            raise self._error
        read(unsent)

    def _attempt(self, step: Callable[..., Any], *arguments: object) -> Any:
        """Does nothing once a step has failed."""
        try:
            return None if self._error is not None else step(*arguments)
        except Exception as error:
            self._error = error
            return None

    def _dtype_of(self, box: Box) -> torch.dtype:
        return self._metadata.state_dict_metadata[box.record.fqn].properties.dtype

    @functools.cached_property
    def _tied(self) -> set[MetadataIndex]:
        """The tensors of the state that share memory with another, whose record may have overwritten theirs."""
        spans: dict[MetadataIndex, Span] = {}
        for item in itertools.chain(*self._items.values()):
            tensor = _loading.target_of(self._planner, item) if item.type == LoadItemType.TENSOR else None
            if tensor is not None and is_plain(tensor) and tensor.numel() > 0:
                start, end = span_of(tensor)
                known_start, known_end = spans.get(item.dest_index, (start, end))
                spans[item.dest_index] = min(start, known_start), max(end, known_end)
        return {index for group in overlapping_groups(spans) if len(group) > 1 for index in group}

    def _bytes_of(self, box: Box) -> torch.Tensor | None:
        """None unless this rank has them as they were saved."""
        if not self._items[box] or not _loading.resolves_in_batches(self._planner):
            return None
        item = self._items[box][0]
        if item.dest_index in self._tied:
            return None
        tensor = _loading.target_of(self._planner, item)
        if tensor.dtype != self._dtype_of(box) or not is_plain(tensor):
            return None
        return tensor.cpu().contiguous().as_strided((tensor.numel(),), (1,)).view(torch.uint8)

    def _send(self, share: Share) -> None:
        payload = self._attempt(self._bytes_of, share.box)
        size = torch.tensor([0 if payload is None else payload.numel()], device="cpu")
        for message in [size] if payload is None else [size, payload]:
            for sending in [
                torch.distributed.isend(message, group=self._group, group_dst=to) for to in share.receivers
            ]:
                sending.wait()

    def _receive(self, share: Share) -> bool:
        size = torch.zeros(1, dtype=torch.int64, device="cpu")
        torch.distributed.recv(size, group=self._group, group_src=share.reader)
        if size.item() == 0:
            return False
        payload = torch.empty(size.item(), dtype=torch.uint8, device="cpu")
        torch.distributed.recv(payload, group=self._group, group_src=share.reader)
        self._attempt(self._deliver, share.box, payload)
        return True

    def _deliver(self, box: Box, payload: torch.Tensor) -> None:
        for item in self._items[box]:
            _loading.deliver(self._planner, item, payload.view(self._dtype_of(box)).view(box.lengths))

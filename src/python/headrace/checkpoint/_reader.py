"""The storage reader, which DCP calls step by step."""

from __future__ import annotations

import dataclasses
import errno
import functools
import math
import socket
import uuid
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch.distributed.checkpoint.metadata import Metadata, MetadataIndex, StorageMeta
from torch.distributed.checkpoint.planner import LoadPlan, LoadPlanner, ReadItem
from torch.distributed.checkpoint.storage import StorageReader

from .. import _native, _paths, _ranks
from .._calls import Cache
from .._client import S3Client
from .._progress import progress
from . import _metadata, _pytorch, _replicas, _stager, _stored
from ._folder import Folder, is_supported
from ._loading import Loading


class _Origin(NamedTuple):
    """What a rank tells the coordinator about the metadata that it has read."""

    host: str
    folder: str
    metadata_name: str
    save_id: str | None  # Older versions of PyTorch write none.


class _LookAgain:
    """The coordinator's answer if ranks have found different saves at one path.

    That is right if each has a disk of its own. If a commit came between their reads, those that were early now see it.
    """


class _Sharing(NamedTuple):
    """What the coordinator tells a rank about the others of its host."""

    cached: Collection[MetadataIndex] = ()
    shares: Sequence[_replicas.Share] = ()


class _Unreadable:
    """Stands in for the metadata, and raises the reason that there is none at its first use.

    If `read_metadata` itself raises, `dcp.load` reports only that "metadata is None".
    """

    def __init__(self, error: Exception) -> None:
        self.error = error

    def __getattr__(self, name: str) -> Any:
        raise self.error


class Reader(StorageReader):  # type: ignore[misc]
    """Loads from a folder or an s3:// prefix what `Writer` or PyTorch's own writers saved, and verifies it.

    Args:
        path: It may be left to DCP's `checkpoint_id`.
        client: The S3Client for a URL, in place of the one that the environment names.
        cache: What to do about the page cache: "auto", "keep" or "bypass".
    """

    __module__ = "headrace.checkpoint"

    def __init__(
        self, path: _paths.PathLike | None = None, *, client: S3Client | None = None, cache: Cache = None
    ) -> None:
        _native.Options(cache)  # Checks it.
        self._client, self._cache = client, cache
        self._given = None if path is None else Folder(path, client)
        self._metadata: Any = None
        self._metadata_name = _metadata.SHARED_NAME

    @property
    def checkpoint_id(self) -> str | None:
        return None if self._given is None else self._given.name

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: _paths.PathLike) -> bool:
        return is_supported(checkpoint_id)

    def reset(self, checkpoint_id: _paths.PathLike | None = None) -> None:
        if checkpoint_id:
            self._given = Folder(checkpoint_id, self._client)

    def read_metadata(self, *args: Any, **kwargs: Any) -> Metadata:
        _stager.wait_for_other_save()  # It may be about to replace this checkpoint.
        load = _pytorch.LOAD.variables()
        self._metadata_name = _metadata.name_of(kwargs.get("rank"))
        try:
            metadata = self._read_metadata()
        except (OSError, ValueError) as error:
            if not load:
                raise
            if isinstance(error, FileNotFoundError) and self._has_own_metadata(load["distW"].rank):
                return None  # DCP then asks for the rank's own.
            return _Unreadable(error)
        saved = getattr(metadata, "storage_meta", None) or StorageMeta()
        metadata.storage_meta = dataclasses.replace(saved, load_id=str(uuid.uuid4()))
        return metadata

    def set_up_storage_reader(self, metadata: Metadata, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        if isinstance(metadata, _Unreadable):
            raise metadata.error
        self._metadata = metadata

    def prepare_local_plan(self, plan: LoadPlan) -> LoadPlan:
        origin = _Origin(socket.gethostname(), self._folder.name, self._metadata_name, _save_id_of(self._metadata))
        return dataclasses.replace(plan, storage_data=origin)

    def prepare_global_plan(self, plans: list[LoadPlan]) -> list[LoadPlan]:
        origins = [plan.storage_data or _Origin("", str(rank), "", None) for rank, plan in enumerate(plans)]
        # DCP takes other collectives for a rank's own metadata, so such ranks would wait for the others for ever.
        if _differ((each.folder, each.metadata_name == _metadata.SHARED_NAME) for each in origins):
            raise self._replaced()
        # Ranks that have metadata of their own count as being on different hosts.
        hosts = [f"{each.host}:{each.folder}/{each.metadata_name}" for each in origins]
        are_identified = all(each.save_id for each in origins)  # Or ranks may have one URL on different stores.
        if len(plans) == 1:
            sharing: Sequence[_Sharing | _LookAgain | None] = [None]
        elif _differ(((each.folder, each.metadata_name), each.save_id) for each in origins):
            sharing = [_LookAgain()] * len(plans)
        elif not self._folder.is_remote:
            sharing = [_Sharing(cached=keys) for keys in _replicas.shared_records(hosts, plans)]
        elif are_identified and (load := _pytorch.LOAD.variables()) and _replicas.can_send(load["distW"].group):
            sharing = [_Sharing(shares=shares) for shares in _replicas.deal(hosts, plans)]
        else:
            sharing = [None] * len(plans)
        return [dataclasses.replace(plan, storage_data=each) for plan, each in zip(plans, sharing, strict=True)]

    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> torch.futures.Future[None]:
        looks_again = isinstance(plan.storage_data, _LookAgain)
        if looks_again and _save_id_of(self._read_metadata()) != _save_id_of(self._metadata):
            raise self._replaced()
        sharing = plan.storage_data if isinstance(plan.storage_data, _Sharing) else None
        read = functools.partial(self._read, planner, sharing)
        if sharing is not None and sharing.shares:
            group = _pytorch.LOAD.variables()["distW"].group
            _replicas.Exchange(group, self._metadata, planner, sharing.shares).load(plan.items, read)
        else:
            read(plan.items)
        done: torch.futures.Future[None] = torch.futures.Future()
        done.set_result(None)
        return done

    @property
    def _folder(self) -> Folder:
        if self._given is None:
            raise ValueError("give the Reader a path, or give DCP a checkpoint_id")
        return self._given

    def _read_metadata(self) -> Metadata:
        name = self._metadata_name
        try:
            return _metadata.read(self._folder, name)
        except FileNotFoundError:
            cause = "there is no checkpoint here, or its save never finished"
            raise FileNotFoundError(errno.ENOENT, cause, self._folder.path(name)) from None

    def _replaced(self) -> OSError:
        cause = "the checkpoint was replaced while the ranks were opening it; load it again"
        return OSError(errno.ESTALE, cause, self._folder.name)

    def _has_own_metadata(self, rank: int) -> bool:
        try:
            return _metadata.name_of(rank) in self._folder.names()
        except OSError:
            return False

    def _read(self, planner: LoadPlanner, sharing: _Sharing | None, items: Sequence[ReadItem]) -> None:
        records = _stored.locate(self._folder, self._metadata, items)
        if sharing is None:  # Other ranks may each be loading the same by themselves.
            groups = [(_ranks.cache_policy(self._cache), records)]
        else:
            for_all: Cache = "keep" if (self._cache or _native.cache_policy()) == "auto" else self._cache
            shared = [record for record in records if record.items[0].storage_index in sharing.cached]
            own = [record for record in records if record.items[0].storage_index not in sharing.cached]
            groups = [(for_all, shared), (self._cache, own)]
        with progress("Loading", sum(map(_bytes_wanted, records))):
            for cache, group in groups:
                Loading(self._folder, planner, cache).load(group)


def _differ(pairs: Iterable[tuple[object, object]]) -> bool:
    """Whether any key comes with two different values."""
    distinct = set(pairs)
    return len(distinct) > len(dict(distinct))


def _save_id_of(metadata: Metadata) -> str | None:
    return getattr(getattr(metadata, "storage_meta", None), "save_id", None)


def _bytes_wanted(record: _stored.Stored) -> int:
    if record.layout is None:
        return record.length
    return int(sum(math.prod(item.lengths) for item in record.items) * record.layout.dtype.itemsize)

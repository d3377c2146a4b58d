"""A back end for vLLM's FSOffloadingSpec, which keeps the KV cache in a `headrace.KVStore`.

vLLM's scheduler takes a file that exists for a hit, so the store gives its entries vLLM's names. The rest is the
store's: the size limit, the checksums and the transfers.
"""

from __future__ import annotations

import errno
import itertools
import os
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from vllm.config import get_current_vllm_config_or_none
from vllm.logger import init_logger
from vllm.v1.kv_offload.base import TransferResult, make_offload_key
from vllm.v1.kv_offload.fs.worker import FSOffloadingWorker
from vllm.v1.kv_offload.pointer_utils import iter_pointer_groups

from . import _paths
from ._future import Transfer
from ._kv_store import KVStore
from ._native import Receipt
from ._pages import Pages
from ._vllm_namespace import namespace_for

__all__ = ["HeadraceWorker"]

_logger = init_logger(f"vllm.{__name__}")  # Only loggers under vLLM's own get its handler.

_REMEMBERED_PREFIXES = 256
_GUESSED_HEADS = 4
_NULL_BLOCK = 0  # vLLM's placeholder, for a block that has left a sliding window.


class _GroupStore(KVStore):
    """For one group of layers, whose blocks are its pages.

    A stage of a pipeline may have no layer of the group. The scheduler wants a file from every rank all the same, so
    then each block is one byte of nothing.
    """

    _raw = True

    def __init__(
        self,
        folder: str,
        arrays: Sequence[Any],
        namespace: str,
        capacity: int | str | None,
        blocks_per_file: int,
        pack: bool | str,
    ) -> None:
        root, name = os.path.split(folder)
        self._vllm_folder = os.fsencode(name)
        pages = Pages(arrays or np.zeros((1, 1), np.int8))
        super().__init__(root, pages, namespace, capacity, pages_per_entry=blocks_per_file, pack=pack)
        self._arrays = arrays
        self._blocks_per_file = blocks_per_file
        self._prefixes: deque[list[bytes]] = deque(maxlen=_REMEMBERED_PREFIXES)  # The latest first.

    def start(self, saves: bool, keys: list[bytes], pointers: Any, first_block: int, count: int) -> Transfer[Receipt]:
        """`pointers` begin with those of the blocks in the first array. `first_block` is their place in the request."""
        first_file, skipped = divmod(first_block, self._blocks_per_file)
        head = self._guess_head(first_file, keys)
        no_page = len(self._pages)
        ids = np.full((len(head) + len(keys)) * self._blocks_per_file, no_page, dtype=np.uint64)
        blocks = ids[len(head) * self._blocks_per_file + skipped :][:count]
        if self._arrays:
            first = self._arrays[0]
            blocks[:] = (pointers[:count] - np.uint64(first.data_ptr())) // np.uint64(first.stride(0))
        elif saves:
            blocks[:] = 0
        if saves:
            return self.start_save(head + keys, ids)
        blocks[np.flatnonzero(blocks == _NULL_BLOCK)[1:]] = no_page  # A page cannot be filled twice.
        return self.start_load(head + keys, ids)

    def _guess_head(self, first_file: int, keys: list[bytes]) -> list[bytes]:
        """The keys that probably come before these, to be marked as used so that they outlast them.

        A job has only the blocks that are new, and does not name its request. So this gives the heads of several recent
        jobs that got as far, with the likeliest last: the latest that ended just there.
        """
        heads: dict[bytes, list[bytes]] = {}  # By their last keys.
        reaching = [prefix for prefix in self._prefixes if len(prefix) >= first_file > 0]
        for prefix in sorted(reaching, key=lambda prefix: len(prefix) != first_file):
            if len(heads) < _GUESSED_HEADS and prefix[first_file - 1] not in heads:
                heads[prefix[first_file - 1]] = prefix[:first_file]
        if heads or first_file == 0:
            self._prefixes.appendleft(next(iter(heads.values()), []) + keys)
        return list(itertools.chain.from_iterable(reversed(heads.values())))


@dataclass
class _Job:
    saves: bool
    transfers: list[Transfer[Receipt]]
    started_at: float


class HeadraceWorker(FSOffloadingWorker):  # type: ignore[misc]
    """Takes `capacity`, `namespace` and `pack` from `kv_connector_extra_config`."""

    extra_config_keys = frozenset({"capacity", "namespace", "pack"})

    def __init__(
        self,
        file_mapper: Any,
        blocks_per_file: int,
        device: object,
        kv_caches: Any,
        root_dir: str,
        extra_config: Mapping[str, Any],
    ) -> None:
        super().__init__(file_mapper, blocks_per_file)
        config = get_current_vllm_config_or_none()
        _check_settings(root_dir, extra_config, config)
        namespace = namespace_for(file_mapper, config, str(extra_config.get("namespace", "")))
        folder = f"{file_mapper.base_path}_r{file_mapper.rank}"
        capacity, pack = extra_config.get("capacity"), _dtype_to_pack(extra_config.get("pack", False), config)
        self._stores: list[_GroupStore] = []
        for group, references in enumerate(kv_caches.group_data_refs):
            arrays = [kv_caches.tensors[one.tensor_idx].tensor[:, : one.page_size_bytes] for one in references]
            self._stores.append(_GroupStore(folder, arrays, namespace, capacity, blocks_per_file, pack))
            _check_names(self._stores[group], file_mapper, group)
        self._blocks_in_file = blocks_per_file
        self._jobs: dict[int, _Job] = {}

    def submit_store(self, job_id: int, device_ptrs: Any, dst_spec: Any) -> bool:
        return self._submit(job_id, True, dst_spec.keys, device_ptrs)

    def submit_load(self, job_id: int, src_spec: Any, device_ptrs: Any, expedited: bool = False) -> bool:
        return self._submit(job_id, False, src_spec.keys, device_ptrs)

    def submit_io(self, file_ops: object, is_store: bool, ready_event: object) -> NoReturn:
        """The base would list every piece for this, which takes longer than moving them."""
        raise TypeError("this worker takes pointer arrays, in submit_store and submit_load")

    def get_finished(self) -> list[Any]:
        ended = [number for number, job in self._jobs.items() if all(each.done() for each in job.transfers)]
        return [_result_of(number, self._jobs.pop(number)) for number in ended]

    def wait(self, job_ids: set[int]) -> None:
        """A failure is no reason to stop the engine, and get_finished reports it."""
        for number in job_ids & self._jobs.keys():
            for transfer in self._jobs[number].transfers:
                transfer.exception()

    def shutdown(self) -> None:
        self.wait(set(self._jobs))
        self._jobs.clear()
        self._stores.clear()

    def _submit(self, job_id: int, saves: bool, keys: list[bytes], pointers: Any) -> bool:
        job = self._jobs[job_id] = _Job(saves, [], time.perf_counter())
        taken = 0
        for group in iter_pointer_groups(pointers, self._blocks_in_file):
            own_keys, taken = keys[taken : taken + group.n_chunks], taken + group.n_chunks
            store, first_block = self._stores[group.group_idx], pointers.block_indices[group.group_idx]
            own_pointers = pointers.ptrs[group.dev_ptr_offset :]
            job.transfers.append(store.start(saves, own_keys, own_pointers, first_block, group.group_size))
        return True


def _result_of(number: int, job: _Job) -> Any:
    errors = [error for transfer in job.transfers if (error := transfer.exception()) is not None]
    if not errors:
        size = sum(transfer.result().nbytes for transfer in job.transfers)
        return TransferResult(number, True, transfer_size=size, transfer_time=time.perf_counter() - job.started_at)
    is_routine = getattr(errors[0], "errno", None) in (errno.ENOENT, errno.ENOSPC, errno.EDQUOT)
    log = _logger.debug if is_routine else _logger.warning
    log("A KV %s failed: %s", "save" if job.saves else "load", errors[0])
    return TransferResult(number, False)


def _check_settings(root_dir: str, extra_config: Mapping[str, Any], config: Any) -> None:
    if _paths.is_url(os.fsencode(root_dir)):
        raise ValueError("root_dir must be a folder, since vLLM's scheduler looks for entries as files")
    if int(extra_config.get("sync_load_budget_bytes", 0)) != 0:
        raise ValueError("remove sync_load_budget_bytes: vLLM stops if such a load fails, and entries can be evicted")
    if config is not None and config.kv_transfer_config.kv_load_failure_policy != "recompute":
        _logger.warning('A request will fail if its entries are evicted. Set "kv_load_failure_policy": "recompute".')


def _dtype_to_pack(setting: object, config: Any) -> bool | str:
    """vLLM hands the cache over as bytes, so only its configuration tells what they hold."""
    if not isinstance(setting, bool):
        raise ValueError(f"pack must be true or false, not {setting!r}")
    if not setting:
        return False
    name = str(config.cache_config.cache_dtype)
    if name == "auto":
        return str(config.model_config.dtype).removeprefix("torch.")
    return {"fp8": "float8_e4m3fn", "fp8_e4m3": "float8_e4m3fn", "fp8_e5m2": "float8_e5m2"}.get(name, name)


def _check_names(store: KVStore, file_mapper: Any, group: int) -> None:
    key = make_offload_key(bytes(range(32)), group)
    ours, theirs = store.name_of(key), file_mapper.get_file_name(key)
    if os.path.abspath(ours) != os.path.abspath(theirs):
        raise RuntimeError(f"this vLLM names KV files in a way that Headrace does not know: {theirs}")

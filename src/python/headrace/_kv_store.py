"""A store of KV-cache pages, which outlives the process."""

from __future__ import annotations

import itertools
import operator
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from . import _future, _native, _paths
from ._calls import Cache
from ._client import S3Client, store_of
from ._future import Transfer
from ._native import Receipt
from ._pages import Integers, Pages, on_host
from ._streams import Fence

# The numbers of headrace::Element.
_ELEMENTS = {
    "bfloat16": 1,
    "float16": 2,
    "float32": 3,
    "float8_e4m3fn": 4,
    "float8_e4m3fnuz": 4,
    "float8_e5m2": 5,
    "float8_e5m2fnuz": 5,
}


class KVStats(NamedTuple):
    """What one store has done in this process. All but the bytes count entries."""

    hits: int
    misses: int
    loaded: int
    bytes_loaded: int
    saved: int
    bytes_saved: int
    lost: int
    dropped: int
    evictions: int


class KVStore:
    """Keeps pages under keys, in a folder or under an s3:// prefix that any number of processes may share.

    A key is bytes that stand for the whole prefix up to its page, as a chained hash does. Give a call's keys in the
    prefix's order: later ones are evicted first. Any thread may use a store, and so may a forked child.

    Args:
        namespace: Names the model and the rank. Two fine-tunes have the same layout and the same keys, so only this
            keeps their entries apart.
        capacity: The most that all entries under a folder may take, as bytes or as text such as "200GiB". By default
            they take no more of the disk than they leave free. A bucket's size is left to its lifecycle rules.
        pages_per_entry: Each key then takes so many ids.
        verify: Whether loads compare each page with its checksum.
        pack: Whether saves shrink the pages with no loss, to about 0.7 for bfloat16. For arrays of bytes, give the name
            of the dtype that they hold. Every store loads packed entries.
    """

    __module__ = "headrace"

    # For the vLLM back end, which overrides them. See KVOptions::vllm_folder and _native.KVStore.start.
    _vllm_folder = b""
    _raw = False

    def __init__(
        self,
        root: _paths.PathLike,
        pages: Pages,
        namespace: str | bytes = "",
        capacity: int | str | None = None,
        *,
        pages_per_entry: int = 1,
        verify: bool = True,
        pack: bool | str = False,
        client: S3Client | None = None,
    ) -> None:
        if not isinstance(pages, Pages):
            raise TypeError(f"pages must be a headrace.Pages, not a {type(pages).__name__}")
        if not isinstance(namespace, (str, bytes)):
            raise TypeError(f"the namespace must be a str or bytes, not a {type(namespace).__name__}")
        if not 0 < operator.index(pages_per_entry) < 2**32:
            raise ValueError(f"an entry cannot have {pages_per_entry} pages")
        self._root = _paths.absolute(_paths.encode(root))
        self._pages = pages
        dtype = ",".join(name for name, _ in itertools.groupby(map(_dtype_name, pages._arrays)))
        self._options = (
            namespace.encode(errors="surrogatepass") if isinstance(namespace, str) else namespace,
            dtype,
            _bytes_of(capacity),
            operator.index(pages_per_entry),
            bool(verify),
            _element_of(pack if isinstance(pack, str) else dtype) if pack else 0,
            self._vllm_folder,
            store_of(client),
        )
        self._earlier = KVStats(*[0] * len(KVStats._fields))
        self._open = self._open_on(pages._borrow(Fence(), to_fill=False))

    def __repr__(self) -> str:
        return f"<headrace.KVStore at {_paths.printable(self._root)}>"

    def lookup(self, keys: Iterable[bytes], *, timeout: float | None = None) -> int:
        """How many of the leading keys it holds. Any may be evicted before it is loaded."""
        return self._open.store.lookup(keys, _native.Options(timeout=timeout))

    def start_load(
        self,
        keys: Iterable[bytes],
        ids: Integers,
        *,
        cache: Cache = None,
        timeout: float | None = None,
        after: object = None,
    ) -> Transfer[Receipt]:
        """Fills page `ids[i]` from the entry of `keys[i]`, ahead of any saves that are queued.

        An entry that has gone gives FileNotFoundError. One that is damaged gives DamagedFileError, and is a miss from
        then on. After either, treat all of the call's pages as unfilled.
        """
        transfer = self._start(False, keys, ids, cache, timeout, after)
        self._pages._tell_autograd()
        return transfer

    def start_save(
        self,
        keys: Iterable[bytes],
        ids: Integers,
        *,
        cache: Cache = None,
        timeout: float | None = None,
        after: object = None,
    ) -> Transfer[Receipt]:
        """Saves page `ids[i]` under `keys[i]`, as it is after the work that the current stream has now.

        Leave the pages alone until it is done. A key that is held already is only marked as used. Entries for which
        there is no room are left out, which is no error: the receipt has the bytes that were written.
        """
        return self._start(True, keys, ids, cache, timeout, after)

    def name_of(self, key: bytes) -> str:
        """The path or URL that the key's entry has, whether or not it exists."""
        return os.fsdecode(self._open.store.name_of(key))

    def stats(self) -> KVStats:
        return KVStats(*map(operator.add, self._earlier, self._open.store.stats()))

    def _open_on(self, layout: _native.PageLayout) -> _Open:
        return _Open(layout, _native.KVStore(self._root, layout, *self._options))

    def _start(
        self, saves: bool, keys: Iterable[bytes], ids: Integers, cache: Cache, timeout: float | None, after: object
    ) -> Transfer[Receipt]:
        fence = Fence()
        layout = self._pages._borrow(fence, to_fill=not saves)
        if layout is not self._open.layout:  # A tensor's storage has moved.
            self._earlier, self._open = self.stats(), self._open_on(layout)
        options = fence.options(cache, timeout, after=after)
        return _future.track(self._open.store.start(saves, keys, on_host(ids), options, self._raw), summed=True)


class _Open(NamedTuple):
    layout: _native.PageLayout
    store: _native.KVStore


def _dtype_name(array: Any) -> str:
    """As NumPy and PyTorch both spell it, so that their entries are the same."""
    if hasattr(array, "dtype"):
        return str(array.dtype).removeprefix("torch.")
    if hasattr(array, "__cuda_array_interface__"):
        return str(array.__cuda_array_interface__["typestr"])
    try:
        return memoryview(array).format
    except TypeError:
        raise TypeError(f"a {type(array).__name__} does not tell its dtype, to which entries are tied") from None


def _element_of(dtype: str) -> int:
    if dtype not in _ELEMENTS:
        raise ValueError(f"cannot pack pages of {dtype}: give pack= one of {', '.join(_ELEMENTS)}")
    return _ELEMENTS[dtype]


def _bytes_of(capacity: int | str | None) -> int | None:
    if capacity is None:
        return None
    if isinstance(capacity, str):
        return _native.parse_size(capacity)
    if isinstance(capacity, bool) or not 0 <= capacity < 2**63:
        raise ValueError(f"a capacity is a number of bytes, or text such as '200GiB', and not {capacity!r}")
    return int(capacity)

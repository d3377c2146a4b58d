from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, final, overload

_Slice: TypeAlias = tuple[int, int, int] | None
_Request: TypeAlias = tuple[str, _Slice, int, int | Array]
_Entry: TypeAlias = tuple[str, str, Sequence[int], Array]
_Place: TypeAlias = File | bytes
_Where: TypeAlias = int | tuple[int, int, int, int] | None

def version() -> str: ...
def printable(name: bytes, /) -> bytes: ...
def stats() -> list[tuple[str, str, int, int, int, int]]: ...
def cache_policy() -> str: ...
def require_gpu() -> None: ...

@final
class Options:
    def __init__(
        self,
        cache: str | None = None,
        timeout: float | None = None,
        partial: bool = False,
        after_default_stream: bool = False,
        after_events: Sequence[int] = (),
        event_owners: object = None,
        checksum: bool = False,
    ) -> None: ...

@final
class ByteCounter:
    def watch(self, options: Options, /) -> None: ...
    @property
    def nbytes(self) -> int: ...

@final
class Store: ...

@final
class Receipt:
    """What became of one range, or of one call's pages."""

    @property
    def nbytes(self) -> int:
        """How many bytes moved."""

    @property
    def legs(self) -> list[tuple[str, str, int]]:
        """Route, reason and bytes of each way that they took, the largest first."""

    @property
    def device(self) -> str:
        """'cpu' or 'cuda:N'."""

    @property
    def verified(self) -> bool:
        """Whether the checksum that a store keeps vouches for the bytes."""

    @property
    def crc32(self) -> int | None:
        """The CRC-32 of the bytes, if the call asked for it."""

@final
class Array:
    def __init__(
        self, address: int, item_bytes: int, shape: Sequence[int], strides_bytes: Sequence[int], owner: object, /
    ) -> None: ...
    @staticmethod
    def of_buffer(array: object, /) -> Array: ...
    @staticmethod
    def of_dlpack(capsule: object, /) -> Array: ...
    @property
    def address(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def run_bytes(self) -> int: ...
    @property
    def strides(self) -> tuple[tuple[int, int], ...]:
        """The count and the stride in bytes of each dimension outside a run."""

    @property
    def writable(self) -> bool: ...

@final
class PageLayout:
    def __init__(self, arrays: tuple[Array, ...], dimension: int, /) -> None: ...
    @property
    def page_count(self) -> int: ...
    @property
    def page_nbytes(self) -> int: ...

def check_no_overlap(arrays: Sequence[Array], /) -> None: ...
def spare_host_bytes() -> int:
    """How much more host memory the machine and the cgroups leave this process. Page cache counts as spare."""

@final
class File:
    @staticmethod
    def open(path: bytes, writable: bool, emptied: bool, direct: bool, store: Store | None) -> File: ...
    def size(self) -> int: ...
    def resize(self, size: int, /) -> None: ...
    def sync(self) -> None: ...
    def wait_for_writes(self) -> None: ...

@final
class Draft:
    """A file that appears under its name only when it is whole and synced. It replaces a symbolic link."""

    def __init__(self, path: bytes) -> None: ...
    @property
    def file(self) -> File: ...
    @property
    def sequential(self) -> bool:
        """Whether its mount takes writes only in order."""

    def publish(self) -> None: ...
    def drop(self) -> None:
        """Leaves nothing. It does nothing after publish()."""

def wait_for_writes(path: bytes, store: Store | None) -> None: ...

@final
class Batch:
    @overload
    def __init__(
        self,
        writes: bool,
        requests: Sequence[tuple[_Place | None, Array, _Where]],
        store: Store | None,
        replace: bool = False,
    ) -> None: ...
    @overload
    def __init__(
        self,
        writes: bool,
        pages: PageLayout,
        places: _Place | list[_Place],
        ids: object,
        offsets: object,
        store: Store | None,
    ) -> None: ...
    def run(self, options: Options, summed: bool) -> Any: ...
    @property
    def crc32s(self) -> memoryview:
        """Once it has ended: the CRC-32 of each range, and 0 for one that failed. Empty if no range has one."""

    @property
    def first_failed(self) -> int | None:
        """Once it has ended: the index of the first range that failed."""

@final
class Operation:
    def __init__(self, batch: Batch, options: Options, stream: int | None) -> None: ...
    @property
    def number(self) -> int: ...
    @property
    def withdrawn(self) -> bool: ...
    def done(self) -> bool: ...
    def wait(self, timeout: float | None) -> bool: ...
    def stop(self) -> None: ...
    def give_up(self) -> None: ...
    def withdraw(self) -> bool: ...
    def take_outcome(self, summed: bool, /) -> Any: ...

def take_completions(seconds: float, /) -> list[int]: ...

@final
class KVStore:
    def __init__(
        self,
        root: bytes,
        pages: PageLayout,
        namespace: bytes,
        dtype: str,
        capacity: int | None,
        pages_per_entry: int,
        verify: bool,
        packing: int,
        vllm_folder: bytes,
        store: Store | None,
    ) -> None: ...
    def lookup(self, keys: Iterable[bytes], options: Options) -> int: ...
    def start(self, saves: bool, keys: Iterable[bytes], ids: Any, options: Options, raw: bool) -> Operation:
        """With `raw`, an id equal to the count of pages stands for no page, and a dropped entry is an error."""
    def name_of(self, key: bytes) -> bytes: ...
    def stats(self) -> tuple[int, ...]: ...

def parse_size(text: str, /) -> int: ...

@final
class TensorInfo:
    """A tensor as its file's header has it."""

    @property
    def name(self) -> str: ...
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def offset(self) -> int: ...
    @property
    def shard(self) -> int: ...

@final
class Model:
    @staticmethod
    def open(paths: Sequence[bytes], store: Store | None, options: Options) -> Model: ...
    def tensors(self) -> list[TensorInfo]: ...
    def versions(self) -> list[tuple[bytes, bytes]]: ...
    def metadata(self) -> dict[str, str] | None: ...
    def read(self, requests: Iterable[_Request], options: Options, /) -> None: ...

@final
class ModelRead:
    def __init__(self, model: Model, requests: Iterable[_Request], options: Options, arrays: object, /) -> None: ...
    def done(self) -> bool: ...
    def finish(self) -> None: ...
    def abandon(self) -> None: ...

def slice_bytes(tensor: TensorInfo, slice: _Slice) -> int: ...
def save(
    path: bytes, entries: Sequence[_Entry], metadata: Mapping[str, str] | None, store: Store | None, options: Options
) -> None: ...

"""Where a checkpoint is: a folder, or a prefix in an object store."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import shutil
from collections.abc import Iterable
from typing import NamedTuple

from .. import _native, _paths
from .._client import S3Client, store_of
from .._file import File
from .._streams import Fence
from .._transfers import read
from . import _engine

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://|s3:/", re.IGNORECASE)


def is_supported(path: _paths.PathLike) -> bool:
    name = os.fsdecode(path)
    return name.lower().startswith("s3://") or (bool(name) and not _SCHEME.match(name))


class Permissions(NamedTuple):
    """The permission bits that some files have in common, and the most private of those files with its group."""

    mode: int
    path: str
    group: int


class Folder:
    """It stays with the working directory and the store that there were when it was made."""

    def __init__(self, path: _paths.PathLike, client: S3Client | None) -> None:
        encoded = _paths.encode(path)
        if not is_supported(path):
            hint = "; pathlib drops a slash of a URL, so pass a str" if re.match(b"s3:/[^/]", encoded) else ""
            raise ValueError(f"{_paths.printable(encoded)!r} is neither a folder nor an s3:// prefix{hint}")
        self.is_remote = _paths.is_url(encoded)
        self.name = os.fsdecode(_paths.absolute(encoded))
        self._prefix = self.name.rstrip("/") + "/"
        store_of(client)  # Checks its type.
        self._client = (client or S3Client._of_environment()) if self.is_remote else None

    @property
    def store(self) -> _native.Store | None:
        return store_of(self._client)

    def path(self, name: str) -> str:
        return self._prefix + name

    def names(self) -> set[str]:
        if self._client is None:
            return set(os.listdir(self.name))
        return {entry.url.rpartition("/")[2] for entry in self._client.list(self._prefix, recursive=False)} - {""}

    def has(self, name: str) -> bool:
        """Asks by opening it, which no cached listing answers."""
        try:
            with File(self.path(name), client=self._client) as file:
                return file.size >= 0
        except FileNotFoundError:
            return False

    def permissions_of(self, names: Iterable[str]) -> Permissions | None:
        """Of local files. None if they are all gone."""
        found, common = [], 0o666
        for path in map(self.path, names):
            with contextlib.suppress(FileNotFoundError):
                status = os.stat(path)
                found.append(Permissions(status.st_mode & 0o666, path, status.st_gid))
                common &= status.st_mode
        return min(found)._replace(mode=common) if found else None

    def create_empty(self, name: str, like: Permissions) -> None:
        """The file that replaces it inherits its permissions, and is private until then."""
        path = self.path(name)
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        with contextlib.suppress(OSError):  # It stays private, unless the file system has one mode for all files.
            try:
                os.chown(path, -1, like.group)
            except PermissionError:  # Another group gets only what everyone had.
                os.chmod(path, 0o600 | (like.mode & like.mode >> 3 & 0o6) * 0o11)
            else:
                shutil.copystat(like.path, path)  # For its ACL.
                os.chmod(path, 0o600 | like.mode)

    def read(self, name: str) -> bytearray:
        try:
            return self._read_once(name)
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
        return self._read_once(name)  # It was replaced after it was opened, as by the late commit of a killed save.

    def _read_once(self, name: str) -> bytearray:
        with File(self.path(name), client=self._client) as file:
            data = bytearray(file.size)
            read(file, data)
        return data

    def replace(self, name: str, data: bytes) -> None:
        """In one step, and durably. A link is not followed, since it may lead into another checkpoint."""
        request = (os.fsencode(self.path(name)), _native.Array.of_buffer(data), 0)
        _engine.run(_native.Batch(True, [request], self.store, replace=True), Fence())

    def commit(self, name: str, data: bytes) -> None:
        """Replaces a file, so that no earlier commit of it can land afterwards."""
        if self._client is None:
            self.replace(name, data)
        else:
            self._client._write_fenced(self.path(name), data)

    def remove(self, name: str) -> None:
        if self._client is not None:
            self._client.remove(self.path(name))
            return
        with contextlib.suppress(FileNotFoundError):
            os.remove(self.path(name))

    def create(self) -> None:
        """With its parents, durably."""
        if not self.is_remote:
            _make_folder(self.name)

    def sync(self) -> None:
        if not self.is_remote:
            _sync_folder(self.name)


def _make_folder(path: str) -> None:
    if os.path.isdir(path):
        return
    parent = os.path.dirname(path.rstrip("/"))
    _make_folder(parent)
    os.makedirs(path, exist_ok=True)  # Other ranks are making it too.
    _sync_folder(parent)


def _sync_folder(path: str) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except PermissionError:  # One may be allowed to write in a folder and not to read it.
        os.sync()
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):  # Some file systems have nothing to sync.
            raise OSError(error.errno, error.strerror, path) from None
    finally:
        os.close(descriptor)

"""Local folders that stand for models under `s3://` prefixes, for libraries that can only look in a folder.

A mirror holds the configuration and the tokenizer. Of each safetensors file it holds only the header, so a library can
choose its files as usual, and fails if it reads one without us. A file's path says which object it stands for:

    ~/.cache/headrace/mirrors/DIGEST/BUCKET/KEY

The digest is of the store and the listing, so a model that changes gets a new mirror, and none is ever changed.
"""

from __future__ import annotations

import concurrent.futures
import errno
import hashlib
import os
import tempfile
from pathlib import Path

from . import _packed
from ._client import S3Client, S3Entry
from ._errors import DamagedFileError
from ._transfers import read_many, write_many

_SCHEME = "s3://"
_WEIGHTS = ".safetensors"
_SMALL_FILES = (".jinja", ".json", ".model", ".py", ".tiktoken", ".txt", ".yaml")
_LENGTH_BYTES = 8  # A safetensors file begins with the length of its header.
_MOST_HEADER_BYTES = 100_000_000
_HEADERS_AT_ONCE = 16


def is_prefix(name: object) -> bool:
    return isinstance(name, str) and name.lower().startswith(_SCHEME)


def mirror(url: str) -> str:
    """The folder for this prefix, which is made unless it is there already."""
    prefix = url[len(_SCHEME) :].rstrip("/")
    client = S3Client._of_environment()
    entries = [entry for entry in client.list(f"{_SCHEME}{prefix}/") if entry.url.endswith((_WEIGHTS, *_SMALL_FILES))]
    if not entries:
        raise FileNotFoundError(errno.ENOENT, "there is no model under this prefix", url)
    folder = _root() / hashlib.sha256(repr((client.endpoint, entries)).encode()).hexdigest()[:32]
    if not folder.exists():
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
            draft = Path(temporary, "draft")
            _download(entries, draft)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.exists():  # Otherwise another process has just made it.
                    raise
    return str(folder / prefix)


def original(path: str | os.PathLike[str]) -> str:
    """The URL that a path in a mirror stands for. Any other path is given back."""
    absolute, root = Path(os.path.abspath(path)), _root()
    if not absolute.is_relative_to(root):
        return os.fspath(path)
    return _SCHEME + "/".join(absolute.relative_to(root).parts[1:])


def _root() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.path.abspath(cache), "headrace", "mirrors")


def _download(entries: list[S3Entry], folder: Path) -> None:
    paths = {entry: _place_in(folder, entry) for entry in entries}
    lengths = {entry: bytearray(min(_LENGTH_BYTES, entry.size)) for entry in entries if entry.url.endswith(_WEIGHTS)}
    read_many([(entry.url, length) for entry, length in lengths.items()])
    packed = [entry for entry, length in lengths.items() if length.startswith(_packed.MAGIC)]
    contents = {
        entry: bytearray(_header_bytes(entry, lengths[entry]) if entry in lengths else entry.size)
        for entry in entries
        if entry not in packed
    }
    read_many([(entry.url, data) for entry, data in contents.items()])
    # Importing the class fails once Python has begun to exit, and an atexit function may import this package.
    with concurrent.futures.ThreadPoolExecutor(_HEADERS_AT_ONCE) as pool:
        headers = pool.map(_packed.plain_header_of, [entry.url for entry in packed])
        contents.update(zip(packed, map(bytearray, headers), strict=True))
    for path in paths.values():
        path.parent.mkdir(parents=True, exist_ok=True)
    # They are synced, since a mirror that exists is trusted.
    write_many([(paths[entry], data) for entry, data in contents.items()])


def _place_in(folder: Path, entry: S3Entry) -> Path:
    names = entry.url[len(_SCHEME) :].split("/")
    if {"", ".", ".."} & set(names):
        raise OSError(errno.EINVAL, "a folder cannot hold a file of this name", entry.url)
    return folder.joinpath(*names)


def _header_bytes(entry: S3Entry, length: bytearray) -> int:
    nbytes = _LENGTH_BYTES + int.from_bytes(length, "little")
    if nbytes > min(entry.size, _MOST_HEADER_BYTES):
        raise DamagedFileError(f"cannot load {entry.url}: it does not begin with a safetensors header")
    return nbytes

"""Makes a save all or nothing.

Data files have names that no other save uses, so the old checkpoint stays whole until its metadata is replaced. That
one step is the commit. Only files that no metadata names are ever removed.

A store may carry out a commit long after its sender was killed or gave up. So there a marker stands while a commit is
in doubt, and names the same files as its metadata. The next commit ends the doubt, because the store refuses the late
one from then on.
"""

from __future__ import annotations

import errno
import itertools
import logging
import os
import re
import secrets
import threading
from collections.abc import Iterator

from torch.distributed.checkpoint.metadata import Metadata

from . import _metadata
from ._folder import Folder

_DATA_NAME = re.compile(r"__(\d+)_\d+\.headrace-[0-9a-f]{16}\.distcp")
_MARKER_NAME = re.compile(r"((?:__\d+)?\.metadata)\.headrace-[0-9a-f]{16}\.pending")

_log = logging.getLogger("headrace")
_lock = threading.RLock()  # A signal handler may save.
# The folder that each thread of this process last began to save to, until that save has been committed.
_saving: dict[threading.Thread, str] = {}


def _reset_in_child() -> None:
    global _lock  # noqa: PLW0603
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_reset_in_child)


def data_names(rank: int) -> Iterator[str]:
    token = secrets.token_hex(8)
    return (f"__{rank}_{number}.headrace-{token}.distcp" for number in itertools.count())


def forget_failed_save() -> None:
    """For a thread that is about to have another thread save. Any save of its own has ended."""
    with _lock:
        _saving.pop(threading.current_thread(), None)


class Commit:
    """The coordinator's part of one save. Make it before any rank writes.

    Args:
        rank: Only for a save without collectives, in which each rank commits its own files.
    """

    def __init__(self, folder: Folder, rank: int | None) -> None:
        self._folder, self._rank = folder, rank
        self._name = _metadata.name_of(rank)
        with _lock:
            _saving[threading.current_thread()] = folder.path("")
            names = folder.names()
            if rank is not None:
                self._refuse_shared_checkpoint(names)
            # Or what killed saves have left could fill the disk, so that no save got as far as to remove it.
            self._remove_unnamed(self._leftovers(names), self._metadata_among(names) | self._markers(names))

    def finish(self, metadata: Metadata) -> None:
        encoded, files = _metadata.encode(metadata), _files_of(metadata)
        with _lock:
            names = self._folder.names()
            for name in sorted(files - names):
                if self._folder.has(name):  # On NFS, a listing can lack what another host has just made.
                    continue
                cause = "a rank wrote it, and it is gone. Is another job saving to this folder, or is that not shared?"
                raise FileNotFoundError(errno.ENOENT, cause, self._folder.path(name))
            replaced = (self._named_by(self._name) if self._name in names else None) or set()
            if self._folder.is_remote:
                marker = f"{self._name}.headrace-{secrets.token_hex(8)}.pending"
                self._folder.replace(marker, "\n".join(sorted(files)).encode())
                names.add(marker)
            self._folder.commit(self._name, encoded)
            _saving.pop(threading.current_thread(), None)
            old_files = {name for name in names & replaced if name.endswith(".distcp")}
            unused = (old_files | self._leftovers(names) | self._markers(names)) - files
            self._remove_unnamed(unused, self._metadata_among(names) - {self._name})

    def _refuse_shared_checkpoint(self, names: set[str]) -> None:
        if _metadata.SHARED_NAME in names:
            cause = "it would be loaded in place of a save with use_collectives=False"
            raise FileExistsError(errno.EEXIST, cause, self._folder.path(_metadata.SHARED_NAME))
        for name in filter(_MARKER_NAME.fullmatch, names):
            if name.startswith(_metadata.SHARED_NAME):
                cause = "its save may yet commit, and would be loaded in place of one with use_collectives=False"
                raise FileExistsError(errno.EEXIST, cause, self._folder.path(name))

    def _leftovers(self, names: set[str]) -> set[str]:
        """The data files that are ours, unless some may belong to a save that another thread is writing."""
        for thread in [thread for thread in _saving if not thread.is_alive()]:
            del _saving[thread]
        if self._folder.path("") in (path for each, path in _saving.items() if each is not threading.current_thread()):
            return set()
        matches = filter(None, map(_DATA_NAME.fullmatch, names))
        return {match[0] for match in matches if self._rank in (None, int(match[1]))}

    def _markers(self, names: set[str]) -> set[str]:
        """Those of the commits that ours supersedes. A load prefers the shared metadata to any rank's own."""
        matches = filter(None, map(_MARKER_NAME.fullmatch, names))
        return {match[0] for match in matches if self._rank is None or match[1] == self._name}

    def _metadata_among(self, names: set[str]) -> set[str]:
        """Those that can name a file that this commit might remove."""
        of_ranks = filter(_metadata.RANK_NAME.fullmatch, names) if self._rank is None else ()
        return (names & {self._name}).union(of_ranks)

    def _named_by(self, metadata_name: str) -> set[str] | None:
        try:
            if _MARKER_NAME.fullmatch(metadata_name):
                return set(os.fsdecode(bytes(self._folder.read(metadata_name))).splitlines())
            return _files_of(_metadata.read(self._folder, metadata_name))
        except OSError:
            return None

    def _remove_unnamed(self, candidates: set[str], metadata_names: set[str]) -> None:
        for metadata_name in metadata_names:
            named = self._named_by(metadata_name) if candidates else None
            candidates = set() if named is None else candidates - named
        if not candidates:
            return
        try:
            self._folder.sync()  # A save that was killed may have replaced the metadata, and not yet synced that.
            for name in sorted(candidates):
                self._folder.remove(name)
        except OSError as error:
            _log.warning("headrace: the files of an earlier save stay in %s: %s", self._folder.name, error)


def _files_of(metadata: Metadata) -> set[str]:
    return {os.path.normpath(info.relative_path) for info in metadata.storage_data.values()}

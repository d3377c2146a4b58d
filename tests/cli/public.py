"""Folders that other users can enter, for tests that change user."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path


@contextlib.contextmanager
def public_folder(parent=None):
    """Unlike pytest's own folders, open to other users and removed at once: the files here are large."""
    with tempfile.TemporaryDirectory(prefix="headrace-", dir=parent) as name:
        os.chmod(name, 0o755)
        yield Path(name)


@contextlib.contextmanager
def public_copy(build, part):
    """A copy of `part` of a build tree, with the tree's libraries, since the tree may be closed to other users."""
    with public_folder() as path:
        subprocess.run(["cp", "--recursive", "--dereference", "--parents", part, path], cwd=build, check=True)
        shutil.copytree(build / "lib", path / "lib", symlinks=True)
        subprocess.run(["chmod", "-R", "a+rX", path], check=True)
        yield path / part

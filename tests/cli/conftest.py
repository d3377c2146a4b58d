"""HEADRACE_BIN names the program under test. HEADRACE_BUILD_DIR, its build tree, adds the tests of the examples."""

import os
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("program")

import mounts
from program import Program
from public import public_copy, public_folder

os.environ["PATH"] += ":/usr/sbin:/sbin"


@pytest.fixture
def folder():
    with public_folder() as path:
        yield path


@pytest.fixture(scope="module")
def module_folder():
    with public_folder() as path:
        yield path


@pytest.fixture(scope="session")
def program():
    """headrace, with no option given."""
    if "HEADRACE_BIN" not in os.environ:
        pytest.exit("set HEADRACE_BIN to the headrace program, or run ctest", returncode=2)
    return Program(Path(os.environ["HEADRACE_BIN"]).resolve(strict=True))


@pytest.fixture(scope="session")
def no_gpu_reason(program):
    with tempfile.NamedTemporaryFile() as empty:
        return program.load(empty.name).get("no_gpu_reason")


@pytest.fixture(params=["cpu", "cuda:0"])
def device(request, no_gpu_reason):
    if request.param != "cpu" and no_gpu_reason:
        pytest.skip(no_gpu_reason)
    return request.param


@pytest.fixture
def headrace(program, device):
    """headrace on each kind of device in turn."""
    return program.on(device)


@pytest.fixture(scope="module")
def ext4(module_folder):
    with mounts.disk(module_folder, "ext4") as point:
        yield point


@pytest.fixture(scope="session")
def nobody(program):
    """headrace run by a user with no rights."""
    if os.geteuid() != 0:
        pytest.skip("changing user needs root")
    setpriv = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
    mounts.set_up(*setpriv, "true")
    build = program.path.parent.parent
    with public_copy(build, program.path.relative_to(build)) as copy:
        yield Program(copy).under(*setpriv)


@pytest.fixture(scope="session")
def build_dir():
    if "HEADRACE_BUILD_DIR" not in os.environ:
        pytest.skip("HEADRACE_BUILD_DIR is not set")
    return Path(os.environ["HEADRACE_BUILD_DIR"]).resolve(strict=True)

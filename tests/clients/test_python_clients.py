"""PyTorch, cuda-python, KvikIO, LMCache and NIXL. Each program in programs/ carries the file "source" through GPU
memory to the file "copy", with one read and one write of it by cuFile."""

import importlib.util
import random
import sys
from pathlib import Path

import pytest
from runner import MIB, run

PROGRAMS = Path(__file__).parent / "programs"

# More than two of KvikIO's tasks, and not a whole number of pages.
SIZE = 9 * MIB + 1024


def need(*modules):
    for module in modules:
        if not all(importlib.util.find_spec(name) for name in (module.partition(".")[0], module)):
            pytest.skip(f"{module} is not installed")


def check_round_trip(folder, program, *arguments, env=None):
    data = random.randbytes(SIZE)
    (folder / "source").write_bytes(data)
    outcome = run(sys.executable, PROGRAMS / program, *arguments, cwd=folder, env=env)
    assert outcome.moved == {"read": SIZE, "written": SIZE}
    assert outcome.devices == {"cuda:0"}
    same = (folder / "copy").read_bytes() == data  # pytest would take minutes to show the difference.
    assert same


@pytest.mark.parametrize(
    ("way", "expandable"), [("registered", False), ("unregistered", False), ("unregistered", True)]
)
def test_pytorch(tmp_path, way, expandable):
    need("torch")
    env = {"PYTORCH_CUDA_ALLOC_CONF": f"expandable_segments:{expandable}"}
    check_round_trip(tmp_path, "on_pytorch.py", way, env=env)


@pytest.mark.parametrize("way", ["blocking", "batch", "stream", "parameters", "stats", "bar_size"])
def test_cuda_python(tmp_path, way):
    need("cuda.bindings", "numpy")
    check_round_trip(tmp_path, "on_cuda_python.py", way)


@pytest.mark.parametrize("way", ["parallel", "raw", "stream"])
def test_kvikio(tmp_path, way):
    need("kvikio", "cupy")
    (tmp_path / "cufile.json").write_text("{}")  # KvikIO refuses streams unless there is one.
    env = {"KVIKIO_COMPAT_MODE": "OFF", "KVIKIO_NTHREADS": "4", "CUFILE_ENV_PATH_JSON": str(tmp_path / "cufile.json")}
    check_round_trip(tmp_path, "on_kvikio.py", way, env=env)


@pytest.mark.parametrize("way", ["files", "slab"])
def test_lmcache(tmp_path, way):
    need("lmcache", "cufile")
    check_round_trip(tmp_path, "on_lmcache.py", way, env={"LMCACHE_TRACK_USAGE": "false", "DO_NOT_TRACK": "1"})


@pytest.mark.parametrize("backend", ["GDS", "GDS_MT"])
def test_nixl(tmp_path, backend):
    need("nixl_cu13", "torch")
    check_round_trip(tmp_path, "on_nixl.py", backend)

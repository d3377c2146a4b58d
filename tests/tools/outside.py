"""Other people's programs and packages, at pinned versions, for tests to run against.

    minio = outside.program("minio")           # A path.
    python = outside.python("boto3")           # An interpreter that can import it.
    boto3 = outside.module("boto3")            # Or imported into this one.

Each is installed on first use into $HEADRACE_TEST_CACHE, by default ~/.cache/headrace-tests, which all build folders
share. Where that cannot be done, a test is skipped with the reason, or fails if HEADRACE_TEST_STRICT is set, as in CI.
To install some or all ahead of time:

    python3 tests/tools/outside.py [minio s5cmd boto3 torch vllm]
"""

import fcntl
import importlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
import zlib
from pathlib import Path

# The conda-forge package that holds each program or library.
CONDA_FORGE = {
    "cuobjclient": "libcuobjclient-dev=1.1.0.44",
    "gcc-11-runtime": "libstdcxx-ng=11.4.0",
    "minio": "minio-server=2025.01.20.14.49.07",
    "opentelemetry": "libopentelemetry-cpp-headers=1.27.0",
    "rclone": "rclone=1.73.3",
    "s5cmd": "s5cmd=2.3.0",
}
# The PyPI package that holds each program or module. Each has an environment of its own.
PYPI = {
    "aws": "awscli==1.46.3",
    "boto3": "boto3==1.45.8",
    "cufile": "nvidia-cufile==1.20.1.14",
    "cufile-1.18": "nvidia-cufile==1.18.1.6",
    "nanobind": "nanobind==3.1.0",
    "rattler": "py-rattler==0.28.0",
    "s3torchconnector": "s3torchconnector==1.5.0 s3torchconnectorclient==1.5.0 --no-deps",  # For torch_python().
}
# For torch_python(). PyPI's PyTorch brings gigabytes of CUDA libraries, and conda-forge's generic build none.
TORCH = "pytorch=2.10.0=cpu_generic*"
BESIDE_TORCH = ("transformers==5.27.1", "safetensors==0.8.0", "numpy==2.3.5", "ml_dtypes==0.5.4", "pytest==8.4.2")
# Imported once after installing, which compiles the modules that the tests use and no others. Where the tests may write
# no bytecode, each of their interpreters would otherwise compile those again.
COMPILE_TORCH = """
import sys
sys.dont_write_bytecode = False
import ml_dtypes, numpy.random, numpy.testing, pytest, safetensors.torch, torch._dynamo, torch.distributed.fsdp
import torch.distributed.checkpoint.state_dict
from transformers import AutoModelForCausalLM, GPT2LMHeadModel, LlamaForCausalLM
"""
# For lightning(), which adds them to that interpreter's path. It has all else that they need.
LIGHTNING = ("lightning==2.6.6", "lightning-utilities==0.15.2", "torchmetrics==1.8.2")
# For vllm_python(). Of what vLLM requires, only what an engine on the CPU imports. It needs a newer PyTorch.
VLLM = "vllm==0.36.0"
VLLM_TORCH = "pytorch=2.13.0=cpu_generic*"
BESIDE_VLLM = """
    aiohappyeyeballs==2.7.1 aiohttp==3.14.5 aiosignal==1.4.0 annotated-doc==0.0.7 annotated-types==0.9.0 anyio==4.17.0
    apache-tvm-ffi==0.1.11 attrs==26.1.0 cachetools==8.0.5 cbor2==6.3.0 certifi==2026.10.19.post1
    charset-normalizer==3.5.3 cloudpickle==3.1.3 compressed-tensors==0.20.1 einops==0.8.2 fastapi==0.170.4
    frozenlist==1.8.0 h11==0.16.0 httpcore2==2.18.4 httpx2==2.18.4 huggingface-hub==2.8.0 idna==3.22 iniconfig==2.3.1
    jiter==0.21.0 llguidance==1.7.6 loguru==0.8.0 msgspec==0.23.0 multidict==7.3.0 openai==3.76.1
    opentelemetry-api==1.46.2 oss-harmony==0.0.12 partial-json-parser==0.2.1.1.post7 pillow==13.0.0 pluggy==1.7.0
    prometheus-client==0.27.0 propcache==0.5.4 psutil==7.2.2 py-cpuinfo==9.0.0 pybase64==1.6.0 pydantic==2.14.4
    pydantic-core==2.50.5 pygments==2.21.1 pytest==8.4.2 pyyaml==6.0.5 pyzmq==27.3.0 regex==2026.12.32
    requests==2.34.2 safetensors==0.8.0 sniffio==1.3.1 starlette==1.11.2 tokenizers==0.23.3 tqdm==4.70.2
    transformers==5.27.1 truststore==0.10.5 typing-inspection==0.4.5 urllib3==2.8.1 uvloop==0.24.0 xgrammar==0.2.9
    yarl==1.25.1
"""

# Neither Debian 12 nor PyPI has micromamba. But PyPI has conda's own library, rattler, which can fetch conda-forge's.
MICROMAMBA = "micromamba=2.9.0"
INSTALL_WITH_RATTLER = """
import asyncio, os, sys, rattler

async def install(package, prefix):
    records = await rattler.solve(["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)

asyncio.run(install(*sys.argv[1:]))
os._exit(0)  # Its threads may still call into the interpreter while that shuts down.
"""

INTERPRETER = f"python={sys.version_info.major}.{sys.version_info.minor}"
INSTALL_SECONDS = 240
STRICT = bool(os.environ.get("HEADRACE_TEST_STRICT"))


class Unavailable(Exception):
    pass


def cache():
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "headrace-tests"
    return Path(os.environ.get("HEADRACE_TEST_CACHE") or default)


# Taken now, since tests go on to change HOME and the like.
_CACHE = cache()
_ENVIRONMENT = dict(os.environ)


def _run(*command):
    try:
        done = subprocess.run(
            command, env=_ENVIRONMENT, capture_output=True, text=True, timeout=INSTALL_SECONDS, check=False
        )
    except FileNotFoundError:
        raise Unavailable(f"there is no {command[0]}") from None
    except subprocess.TimeoutExpired:
        raise Unavailable(f"{command[0]} took more than {INSTALL_SECONDS} s") from None
    if done.returncode != 0:
        lines = (done.stderr.strip() or done.stdout.strip()).splitlines()
        # The cause comes last, except that micromamba follows it with general advice.
        start = next((at for at, line in enumerate(lines) if line.startswith("critical")), -2)
        raise Unavailable(f"{command[0]} failed: {' '.join(map(str.strip, lines[start:][:3]))}")


def _micromamba():
    def fetch(package, prefix):
        _run(install("rattler") / "bin/python", "-c", INSTALL_WITH_RATTLER, package, prefix)

    found = shutil.which("micromamba", path=_ENVIRONMENT.get("PATH"))
    return found or _fetch_once(MICROMAMBA, _CACHE / MICROMAMBA.replace("=", "-"), fetch) / "bin/micromamba"


def _create(prefix, *arguments):
    channel = ("--override-channels", "-c", "conda-forge")
    _run(_micromamba(), "create", "--yes", "-p", prefix, *channel, *arguments)


def _from_conda_forge(package, prefix):
    _create(prefix, *package.split())


def _from_pypi(package, prefix):
    _run(sys.executable, "-m", "venv", prefix)
    _run(prefix / "bin/pip", "install", "--quiet", "--disable-pip-version-check", *package.split())


def install(name, package=None):
    """Gives the folder that holds it. `package` names conda-forge packages that the table above lacks."""
    if package is None and name in PYPI:
        package, fetch, suffix = PYPI[name], _from_pypi, f"-{sys.implementation.cache_tag}"
    else:
        package, fetch, suffix = package or CONDA_FORGE[name], _from_conda_forge, ""
    return _fetch_once(package, _CACHE / (re.sub("[= ]+", "-", package) + suffix), fetch)


def torch_python():
    """An interpreter of this one's version, with PyTorch for the CPU and BESIDE_TORCH."""

    def fetch(package, prefix):
        _create(prefix, "--no-pyc", INTERPRETER, "pip", package)
        _run(prefix / "bin/pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile", *BESIDE_TORCH)
        _run(prefix / "bin/python", "-c", COMPILE_TORCH)

    pins = zlib.crc32(repr((INTERPRETER, TORCH, BESIDE_TORCH)).encode())
    return _fetch_once(TORCH, _CACHE / f"torch-{pins:08x}", fetch) / "bin/python"


def vllm_python():
    """An interpreter of this one's version, with PyTorch for the CPU and the Python half of vLLM's official wheel."""

    def fetch(package, prefix):
        _create(prefix, "--no-pyc", INTERPRETER, "pip", VLLM_TORCH)
        options = ("--quiet", "--disable-pip-version-check", "--no-deps", "--only-binary=:all:")
        _run(prefix / "bin/pip", "install", *options, "--no-compile", *BESIDE_VLLM.split())
        with tempfile.TemporaryDirectory() as folder:
            _run(prefix / "bin/pip", "download", *options, "--no-cache-dir", "--dest", folder, package)
            with zipfile.ZipFile(next(Path(folder).iterdir())) as wheel:  # Most of its bytes are CUDA kernels.
                names = [name for name in wheel.namelist() if name.endswith((".py", ".json", "/METADATA"))]
                wheel.extractall(next(prefix.glob("lib/python*/site-packages")), names)

    pins = zlib.crc32(repr((INTERPRETER, VLLM, VLLM_TORCH, BESIDE_VLLM.split())).encode())
    return _fetch_once(VLLM, _CACHE / f"vllm-{pins:08x}", fetch) / "bin/python"


def lightning():
    """A folder for the `sys.path` of an interpreter that has PyTorch."""

    def fetch(packages, prefix):
        options = ("--quiet", "--disable-pip-version-check", "--no-compile", "--no-deps", "--target", prefix)
        _run(torch_python(), "-m", "pip", "install", *options, *packages)

    return _fetch_once(LIGHTNING, _CACHE / f"lightning-{zlib.crc32(repr(LIGHTNING).encode()):08x}", fetch)


def _fetch_once(package, prefix, fetch):
    complete = prefix / ".complete"
    _CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            fetch(package, prefix)
            complete.touch()
    return prefix


def skip_or_fail(reason):
    """Ends a test that lacks something which had to be downloaded."""
    pytest = importlib.import_module("pytest")
    if STRICT:
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def _install_or_skip(name, package=None):
    try:
        return install(name, package)
    except Unavailable as cause:
        skip_or_fail(f"cannot install {name}: {cause}")


def prefix_of(name):
    return _install_or_skip(name)


def program(name, package=None):
    return _install_or_skip(name, package) / "bin" / name


def python(name):
    return _install_or_skip(name) / "bin/python"


def module(name):
    folder = str(next(_install_or_skip(name).glob("lib/python*/site-packages")))
    if folder not in sys.path:
        sys.path.insert(0, folder)
    return importlib.import_module(name)


if __name__ == "__main__":
    for wanted in sys.argv[1:] or [*CONDA_FORGE, *PYPI, "torch", "lightning", "vllm"]:
        try:
            if wanted == "lightning":
                print(lightning())
            elif wanted == "vllm":
                print(vllm_python().parents[1])
            else:
                print(torch_python().parents[1] if wanted == "torch" else install(wanted))
        except Unavailable as error:
            sys.exit(f"cannot install {wanted}: {error}")

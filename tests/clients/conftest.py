"""Real clients of cuFile, unmodified, under `headrace run`. A case passes only if the client finds its data right and
the summary shows that data going through the drop-in.

    HEADRACE_BIN=build/release/bin/headrace python3 -m pytest tests/clients -n 8

NVIDIA's tools are looked for on PATH, and packages in the Python that runs pytest. Files go under TMPDIR, whose file
system must take O_DIRECT.
"""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import tempfile

import pytest

pytest.register_assert_rewrite("runner")

from runner import TIMEOUT_SECONDS, headrace

TOOLS = ("gdsio", "gdsio_verify", "gdscp")
PACKAGES = ("torch", "cuda-bindings", "cuda-pathfinder", "kvikio", "kvikio-cu12", "kvikio-cu13", "lmcache", "nixl-cu13")


def pytest_configure():
    if "HEADRACE_BIN" not in os.environ:
        raise pytest.UsageError("set HEADRACE_BIN to the headrace program, or run ctest")


def ask_headrace(*arguments):
    done = subprocess.run(
        [headrace(), *arguments], capture_output=True, errors="replace", timeout=TIMEOUT_SECONDS, check=False
    )
    return done.stdout or done.stderr


@pytest.fixture(scope="session", autouse=True)
def gpu():
    with tempfile.NamedTemporaryFile() as empty:
        (result,) = json.loads(ask_headrace("load", "--json", empty.name))["results"]
    if "no_gpu_reason" in result:
        pytest.skip(result["no_gpu_reason"])


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("versions")
    terminalreporter.line(ask_headrace("--version").strip())
    for tool in filter(shutil.which, TOOLS):
        version = re.search(r"version ?: ?(\S+)", ask_headrace("run", "--", tool, "-v"))
        terminalreporter.line(f"{tool} {version[1] if version else 'does not tell its version'}")
    for package in PACKAGES:
        for found in importlib.metadata.distributions(name=package):
            terminalreporter.line(f"{package} {found.version}")

"""The scripts that run the checks, in a copy of the project where the programs that they call are stand-ins."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# Writes its call to $CALLS, and fails if that is $FAILING.
STAND_IN = """#!/bin/bash
call="${0##*/} $*"
echo "${call% }" >>"$CALLS"
[[ -z $FAILING || $call != *$FAILING* ]] || exit 1
"""


class Copy:
    def __init__(self, folder):
        self.root, self.bin, self.log = folder / "project", folder / "bin", folder / "calls"
        for name in "scripts", ".ci":
            shutil.copytree(ROOT / name, self.root / name)
        self.bin.mkdir()
        for name in "cmake", "ctest", "python3":
            self.stand_in(self.bin / name)
        (self.bin / "dpkg-query").write_text("#!/bin/sh\necho installed\n")
        (self.bin / "dpkg-query").chmod(0o755)

    def stand_in(self, path, then=""):
        path.write_text(f"{STAND_IN}{then}\n")
        path.chmod(0o755)

    def run(self, script, *arguments, failing="", **variables):
        env = {"PATH": f"{self.bin}:{os.defpath}", "CALLS": str(self.log), "FAILING": failing} | variables
        command = [self.root / script, *arguments]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120, check=False)

    def calls(self):
        return self.log.read_text().splitlines()


@pytest.fixture
def copy(tmp_path):
    return Copy(tmp_path)


@pytest.fixture
def ci(copy):
    for name in "lint", "test-packages":
        copy.stand_in(copy.root / "scripts" / name)
    copy.stand_in(copy.root / "scripts/test", then="[[ -n $HEADRACE_TEST_STRICT ]]")
    copy.stand_in(copy.root / "scripts/quickstart", then='sha256sum "$1"')
    return copy


def test_ci_lints_first_and_tests_every_preset_strictly(ci):
    done = ci.run(".ci/run")
    assert done.returncode == 0, done.stderr
    steps = [call for call in ci.calls() if call.startswith(("lint", "test")) and "--build-only" not in call]
    assert steps == ["lint", "test --label-exclude sanitized", "test-packages", "test asan", "test tsan"]


@pytest.mark.parametrize(
    "failing", ["outside.py", "--build --preset release", "asan --build-only", "tsan --build-only"]
)
def test_ci_fails_with_what_it_runs_in_the_background(ci, failing):
    done = ci.run(".ci/run", failing=failing)
    assert done.returncode == 1
    assert done.stderr.endswith(" failed\n")


def test_a_strict_build_does_not_go_without_a_download(copy):
    assert copy.run("scripts/test", failing="outside.py").returncode == 0
    assert copy.run("scripts/test", failing="outside.py", HEADRACE_TEST_STRICT="1").returncode == 1


def test_the_samples_are_used_where_they_are(copy, tmp_path):
    copy.stand_in(copy.bin / "ctest", then='echo "samples=$HEADRACE_TEST_SAMPLES"')
    assert copy.run("scripts/test").stdout == "samples=\n"
    (tmp_path / "shared/samples").mkdir(parents=True)
    assert copy.run("scripts/test").stdout == f"samples={tmp_path}/shared/samples\n"


@pytest.mark.parametrize(("preset", "sanitizer"), [("asan", "address"), ("tsan", "thread")])
def test_a_report_fails_the_run_though_no_test_noticed(copy, tmp_path, preset, sanitizer):
    source = "#include <stdlib.h>\nint main(void) { char* volatile bytes = malloc(1); free(bytes); return bytes[0]; }"
    program = tmp_path / "use-after-free"
    subprocess.run(
        ["cc", f"-fsanitize={sanitizer}", "-x", "c", "-", "-o", program], input=source, text=True, check=True
    )
    copy.stand_in(copy.bin / "ctest", then=f"setarch -R {program} 2>/dev/null || true")
    done = copy.run("scripts/test", preset)
    assert done.returncode == 1
    assert "heap-use-after-free" in done.stderr


@pytest.mark.parametrize(
    ("suffix", "tools"),
    [
        (".c", {"clang-format", "clang-tidy"}),
        (".cpp", {"clang-format", "clang-tidy"}),
        (".pyi", {"ruff", "mypy"}),
        (".sh", {"shellcheck"}),
    ],
)
def test_each_kind_of_source_is_linted(copy, suffix, tools):
    (copy.root / f"source{suffix}").touch()
    listed = copy.run("scripts/lint", "--list", copy.root / f"source{suffix}").stdout
    assert {line.split()[0] for line in listed.splitlines()} == tools

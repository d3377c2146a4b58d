"""The doctor on enough bundles to start its threads. Unlike its other tests, these run under ThreadSanitizer too."""

import json

import pytest

BUNDLES = 12


def save(path, host, minute, state):
    things = [
        {"kind": "host", "name": "host", "identities": {"name": f"node{host:02}"}},
        {"kind": "lnet", "name": f"10.0.0.{host + 1}@o2ib", "settings": {"status": "up"}},
        {"kind": "lustre-target", "name": "fs-OST0007", "settings": {"state": state}},
    ]
    taken = f"2026-01-05T00:{minute:02}:00.000Z"
    path.write_text(json.dumps({"_headrace_doctor_bundle": 1, "taken": taken, "interval_s": 1, "things": things}))
    return path


def causes(outcome):
    return [finding["cause"] for finding in outcome.json["findings"] if finding["severity"] != "note"]


@pytest.mark.parametrize("masks", [False, True])
def test_every_host_is_judged(program, folder, masks):
    bundles = [save(folder / f"{at}.json", at, 0, "FULL" if at % 3 else "DISCONN") for at in range(BUNDLES)]
    (folder / "key").write_text("0123456789abcdef")
    options = ["--mask-key", folder / "key"] if masks else []
    (cause,) = causes(program.run("doctor", "--json", *options, "--from", *bundles))
    assert cause.startswith(f"{BUNDLES // 3} of {BUNDLES} hosts")


def test_every_bundle_of_a_series_is_judged(program, folder):
    bundles = [save(folder / f"{at}.json", 0, at, "DISCONN" if at == 5 else "FULL") for at in range(BUNDLES)]
    (cause,) = causes(program.run("doctor", "--json", "--from", *bundles))
    assert "fs-OST0007" in cause

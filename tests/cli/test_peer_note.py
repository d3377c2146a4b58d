"""What load and copy say when NVIDIA's library was to move the bytes and did not."""

import pytest
import s3_servers

from program import MIB

MISSING = {"HEADRACE_PEER": "force", "HEADRACE_CACHE": "bypass", "HEADRACE_VENDOR_CUFILE": "/nowhere/libcufile.so.0"}


@pytest.fixture
def source(folder):
    (folder / "source").write_bytes(b"\x07" * MIB)
    return folder / "source"


def test_load_gives_the_cause_only_where_there_was_a_refusal(headrace, device, source):
    result = headrace.load(source, env=MISSING)
    refused = "peer_refused" in {leg["reason"] for leg in result["legs"]}
    assert refused == (device != "cpu")
    assert ("/nowhere/libcufile.so.0" in result.get("no_peer_reason", "")) == refused
    assert ("no peer-to-peer DMA: " in headrace.run("load", source, env=MISSING).stdout) == refused
    assert "no_peer_reason" not in headrace.load(source, env=MISSING | {"HEADRACE_PEER": "off"})


def test_copy_gives_it_for_each_side(headrace, device, source, folder):
    report = headrace.run("copy", "--json", source, folder / "copy", env=MISSING).json
    assert (folder / "copy").read_bytes() == source.read_bytes()
    for key in ("read_no_peer_reason", "write_no_peer_reason"):
        assert ("/nowhere/libcufile.so.0" in report.get(key, "")) == (device != "cpu")


def test_a_copy_of_an_object_gives_it_for_the_file(program, headrace, device, source, folder):
    with s3_servers.headrace(program.path, folder / "store") as server:
        env = MISSING | server.variables
        sent = headrace.copy(source, "s3://bucket/key", env=env)
        fetched = headrace.copy("s3://bucket/key", folder / "copy", env=env)
    assert (folder / "copy").read_bytes() == source.read_bytes()
    for report, key in (sent, "read_no_peer_reason"), (fetched, "write_no_peer_reason"):
        assert ("/nowhere/libcufile.so.0" in report.get(key, "")) == (device != "cpu")

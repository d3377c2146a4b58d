"""headrace pack and unpack."""

import json
import random
import signal
import stat
import struct

import pytest
import s3_servers

import bucket_mount
import scripted_file
from program import MIB, deliver, finish, names
from trees import make_tree, read_tree

MAGIC = b"\x89HRPACK\n"


def safetensors_file(count):
    """So many bf16 values, with four exponents among them."""
    data = bytearray(random.Random(count).randbytes(2 * count))
    data[1::2] = data[1::2].translate(bytes(0x3C | byte & 0x81 for byte in range(256)))
    text = json.dumps({f"w{count}": {"dtype": "BF16", "shape": [count], "data_offsets": [0, len(data)]}}).encode()
    return struct.pack("<Q", len(text)) + text + data


WEIGHTS = safetensors_file(100_001)
MODEL = {
    "config.json": b'{"model_type": "llama"}',
    "empty": b"",
    "._model.safetensors": b"what macOS leaves beside a file",
    "model.safetensors": WEIGHTS,
    "vae/模型 a+b.safetensors": safetensors_file(20_000),
}


def convert(program, command, source, destination, *arguments, status=0, **options):
    outcome = program.run(command, "--json", *arguments, source, destination, **options)
    assert (outcome.status, outcome.json["ok"]) == (status, status == 0), outcome.stderr
    return outcome.json


@pytest.fixture
def model(folder):
    return make_tree(folder / "model", MODEL)


@pytest.fixture
def weights(model):
    return model / "model.safetensors"


def test_a_file_comes_back_byte_for_byte(headrace, device, weights, folder):
    weights.chmod(0o600)
    result = convert(headrace, "pack", weights, folder / "packed")
    packed = (folder / "packed").read_bytes()
    assert (result["original_bytes"], result["packed_bytes"], result["device"]) == (len(WEIGHTS), len(packed), device)
    assert result["ratio"] == len(packed) / len(WEIGHTS) < 0.72
    assert stat.S_IMODE((folder / "packed").stat().st_mode) == 0o600
    assert f"{result['ratio']:.3f}" in headrace.run("unpack", folder / "packed", folder / "back").stdout
    assert (folder / "back").read_bytes() == WEIGHTS


def test_a_folder_keeps_its_names_and_its_other_files(headrace, model, folder):
    result = convert(headrace, "pack", model, folder / "packed")
    packed = read_tree(folder / "packed")
    changed = {name for name in MODEL if packed[name] != MODEL[name]}
    assert changed == {"model.safetensors", "vae/模型 a+b.safetensors"}
    assert (result["packed"], result["copied"]) == (2, 3)
    assert result["packed_bytes"] == sum(len(packed[name]) for name in changed)
    assert convert(headrace, "unpack", folder / "packed", folder / "back")["unpacked"] == 2
    assert read_tree(folder / "back") == MODEL


def test_doing_either_twice_changes_nothing(program, model, folder):
    convert(program, "pack", model, folder / "once")
    convert(program, "pack", folder / "once", folder / "twice")
    assert read_tree(folder / "twice") == read_tree(folder / "once")
    convert(program, "unpack", model, folder / "plain")
    assert read_tree(folder / "plain") == MODEL


def test_a_packed_file_is_unpacked_whatever_its_name(program, weights, folder):
    convert(program, "pack", weights, make_tree(folder / "packed", {}) / "weights.bin")
    convert(program, "unpack", folder / "packed", folder / "back")
    assert read_tree(folder / "back") == {"weights.bin": WEIGHTS}


def test_links_are_followed_in_src_and_replaced_in_dst(program, weights, folder):
    """As in two snapshots of a Hugging Face cache, which share a blob."""
    for snapshot in "old", "new":
        (make_tree(folder / snapshot, {}) / "model.safetensors").symlink_to(weights)
    convert(program, "pack", folder / "old", folder / "new")
    assert read_tree(folder / "new")["model.safetensors"].startswith(MAGIC)
    assert weights.read_bytes() == WEIGHTS


@pytest.mark.parametrize("command", ["pack", "unpack"])
def test_src_is_never_written(program, model, weights, command):
    for source, destination in (weights, weights), (weights, model), (model, model), (model, model / "inside"):
        assert "choose another" in convert(program, command, source, destination, status=1)["error"]["message"]
    assert read_tree(model) == MODEL


@pytest.mark.parametrize("kept_in", ["real", "blobs"])
def test_a_link_in_src_to_a_file_that_would_be_replaced_is_refused(program, folder, kept_in):
    destination = make_tree(folder / "real", {"config.json": b"{}"})
    weights = make_tree(folder / kept_in, {"a.safetensors": WEIGHTS}) / "a.safetensors"
    if kept_in == "blobs":
        (destination / "a.safetensors").symlink_to(weights)
    source = make_tree(folder / "links", {})
    for name in "a.safetensors", "config.json":
        (source / name).symlink_to(destination / name)
    result = convert(program, "pack", source, destination, status=1)
    assert result["failed"] == 1
    assert "same file" in json.dumps(result)
    (source / "a.safetensors").rename(source / "z.safetensors")
    (source / "a.safetensors").write_bytes(safetensors_file(99))
    assert "z.safetensors leads there" in json.dumps(convert(program, "pack", source, destination, status=1))
    assert (source / "z.safetensors").read_bytes() == WEIGHTS


def test_an_index_is_no_source(program, folder):
    result = convert(program, "pack", folder / "model.safetensors.index.json", folder / "packed", status=1)
    assert "name the folder" in result["error"]["message"]


def test_a_broken_file_fails_and_the_others_go_on(program, model, folder):
    (model / "pointer.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    result = convert(program, "pack", model, folder / "packed", status=1)
    assert ("git lfs pull" in result["error"]["message"], result["packed"], result["failed"]) == (True, 2, 1)

    for place in 0, 50_000:
        s3_servers.flip_a_bit(folder / "packed/model.safetensors", place)
        assert convert(program, "unpack", folder / "packed", folder / "back", status=1)["failed"] == 1
        assert "model.safetensors" not in names(folder / "back")
        s3_servers.flip_a_bit(folder / "packed/model.safetensors", place)


def test_objects_on_either_side(headrace, model, folder):
    (model / "parts.safetensors").write_bytes(safetensors_file(8 * MIB + 1))
    convert(headrace, "pack", model, folder / "packed")
    with s3_servers.headrace(headrace.path, folder / "served") as server:
        env = server.variables | {"HEADRACE_S3_PART_SIZE": "5300001", "HEADRACE_S3_CONNECTIONS": "2"}
        convert(headrace, "pack", model, "s3://bucket/packed/", env=env)
        convert(headrace, "unpack", "s3://bucket/packed", "s3://bucket/plain", env=env)
        convert(headrace, "pack", "s3://bucket/plain/parts.safetensors", folder, env=env)
        convert(headrace, "copy", "s3://bucket/packed/", folder / "fetched", "-r", env=env)
        convert(headrace, "copy", "s3://bucket/plain/", folder / "back", "-r", env=env)
    assert read_tree(folder / "fetched") == read_tree(folder / "packed")
    assert read_tree(folder / "back") == read_tree(model)
    assert (folder / "parts.safetensors").read_bytes() == (folder / "packed/parts.safetensors").read_bytes()


def test_onto_a_mount_that_takes_writes_only_in_order(program, weights, folder):
    convert(program, "pack", weights, folder / "packed")
    with bucket_mount.mounted(folder / "bucket", "mountpoint-s3") as bucket:
        convert(program, "pack", weights, bucket.path / "packed")
        assert bucket.objects == {"packed": (folder / "packed").read_bytes()}


@pytest.mark.parametrize(("event", "status", "code"), [("signal", 130, "cancelled"), ("write", 1, "truncated")])
def test_an_old_dst_outlasts_ctrl_c_and_a_src_that_changes(program, folder, event, status, code):
    out = make_tree(folder / "out", {"old": b"old"})
    with scripted_file.mounted(folder / "scripted", safetensors_file(2 * MIB)) as source:
        with source.held_halfway(program.start("pack", "--json", source.path, out / "old")) as (process, release):
            if event == "signal":
                deliver(process, signal.SIGINT)
            else:
                source.modified += 1
            release()
            outcome = finish(process)
        assert (outcome.status, outcome.error["code"]) == (status, code)
    assert read_tree(out) == {"old": b"old"}

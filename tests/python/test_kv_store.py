"""The Python face of the KV store, on a folder and on a bucket. tests/kv has eviction, damage and processes."""

import gc
import uuid
from pathlib import Path

import numpy as np
import pytest
import s3_servers
import torch
from samples import bits, random_tensor

import headrace

KEYS = [bytes([number]) * 32 for number in range(40)]


@pytest.fixture(params=["folder", "bucket"])
def root(request, tmp_path):
    if request.param == "folder":
        return tmp_path / "kv"
    request.getfixturevalue("bucket")
    return f"s3://bucket/kv-{uuid.uuid4()}"


@pytest.fixture
def file_of(request):
    def file_of(store, key):
        name = store.name_of(key)
        is_object = name.startswith("s3://")
        return request.getfixturevalue("bucket") / name.removeprefix("s3://bucket/") if is_object else Path(name)

    return file_of


def layers_on(device, dtype=torch.bfloat16):
    return [random_tensor((2, 100, 16, 24), dtype, seed).to(device) for seed in range(3)]


def store_on(root, layers, namespace="model/rank0", **options):
    return headrace.KVStore(root, headrace.Pages(layers, dim=1), namespace=namespace, **options)


@pytest.mark.parametrize("each", [1, 2])
def test_a_second_store_restores_the_prefix(root, device, each):
    saved, keys = layers_on(device), KEYS[: 40 // each]
    first = store_on(root, saved, capacity="1GiB", pages_per_entry=each)
    assert first.lookup(keys) == 0
    assert first.start_save(keys[:-1], range(40 - each)).result().nbytes == (40 - each) * 4608
    assert first.start_save(keys[:-1], range(40 - each)).result().nbytes == 0

    filled = [torch.zeros_like(layer) for layer in saved]
    second = store_on(root, filled, pages_per_entry=each)
    assert second.lookup(keys) == len(keys) - 1
    receipt = second.start_load(keys[:-1], torch.arange(50, 90 - each)).result()
    assert (receipt.nbytes, receipt.verified, receipt.device) == ((40 - each) * 4608, True, device)
    for old, new in zip(saved, filled, strict=True):
        expected = torch.zeros_like(old)
        expected[:, 50 : 90 - each] = old[:, : 40 - each]
        assert bits(new) == bits(expected)
    assert second.stats()[:4] == (len(keys) - 1, 1, len(keys) - 1, receipt.nbytes)


def test_another_model_or_dtype_finds_nothing(root):
    store_on(root, layers_on("cpu", torch.float16)).start_save(KEYS[:2], [0, 1]).result()
    assert store_on(root, [layer.numpy() for layer in layers_on("cpu", torch.float16)]).lookup(KEYS) == 2
    assert store_on(root, layers_on("cpu", torch.float16), "fine-tune/rank0").lookup(KEYS) == 0
    assert store_on(root, layers_on("cpu", torch.bfloat16)).lookup(KEYS) == 0


def test_a_lost_entry_fails_its_load_and_is_a_miss_until_it_is_saved_again(root, file_of):
    store = store_on(root, layers_on("cpu"))
    store.start_save(KEYS[:4], range(4)).result()
    s3_servers.flip_a_bit(file_of(store, KEYS[2]), 100)
    with pytest.raises(headrace.DamagedFileError, match="does not match its checksum"):
        store.start_load(KEYS[:4], range(10, 14)).result()
    assert (store.lookup(KEYS), file_of(store, KEYS[2]).exists()) == (2, False)

    file_of(store, KEYS[1]).unlink()
    with pytest.raises(FileNotFoundError):
        store.start_load(KEYS[:2], range(10, 12)).result()
    assert store.start_save(KEYS[:4], range(4)).result().nbytes == 2 * 4608
    assert store.start_load(KEYS[:4], range(10, 14)).result().verified
    assert store.stats().lost == 2


def test_a_store_that_cannot_be_reached_is_an_error_and_no_miss():
    client = headrace.S3Client("http://127.0.0.1:1", access_key="a", secret_key="b")
    store = store_on("s3://bucket/kv", layers_on("cpu"), client=client)
    with pytest.raises(OSError, match="s3://bucket/kv/"):
        store.lookup(KEYS, timeout=0.2)


def test_a_save_has_what_the_current_stream_wrote_before_it(tmp_path, cuda):
    layers = layers_on(cuda)
    store = store_on(tmp_path, layers)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        layers[2][:, 0] = 7
        store.start_save(KEYS[:1], [0]).result()
    store.start_load(KEYS[:1], [1]).result()
    assert (layers[2][:, 1] == 7).all()


def test_a_transfer_outlives_its_store_and_follows_a_tensor_that_has_moved(tmp_path):
    layers = layers_on("cpu")
    expected = bits(layers[0][:, 3])
    saving = store_on(tmp_path, layers).start_save(KEYS, range(40))
    gc.collect()
    assert saving.result().nbytes == 40 * 4608

    store = store_on(tmp_path, layers)
    assert store.lookup(KEYS) == 40
    layers[0].data = torch.zeros_like(layers[0])
    store.start_load(KEYS[3:4], [0]).result()
    assert (bits(layers[0][:, 0]), store.stats().hits) == (expected, 40)


def test_mistakes_raise_at_the_call(tmp_path):
    layers = layers_on("cpu")
    store = store_on(tmp_path, layers)
    frozen = np.zeros((2, 4, 8), np.uint8)
    frozen.flags.writeable = False
    for kind, words, call in [
        (TypeError, "must be bytes, not str", lambda: store.lookup(["text"])),
        (TypeError, "not one key", lambda: store.lookup(KEYS[0])),
        (ValueError, "2 keys but 1 ids", lambda: store.start_save(KEYS[:2], [0])),
        (ValueError, "no page 100", lambda: store.start_save(KEYS[:1], [100])),
        (ValueError, "one is -1", lambda: store.start_load(KEYS[:1], [-1])),
        (ValueError, "read-only", lambda: store_on(tmp_path, [frozen]).start_load(KEYS[:1], [0])),
        (ValueError, "lots", lambda: store_on(tmp_path, layers, capacity="lots")),
        (ValueError, "number of bytes", lambda: store_on(tmp_path, layers, capacity=-1)),
        (ValueError, "holds no entry", lambda: store_on(tmp_path, layers, capacity=200)),
        (ValueError, "no s3:// prefix", lambda: store_on("http://127.0.0.1:1/kv", layers)),
        (TypeError, "must be a headrace.Pages", lambda: headrace.KVStore(tmp_path, layers)),
    ]:
        with pytest.raises(kind, match=words):
            call()


def test_packed_entries_are_smaller_and_any_store_loads_them(root, device, file_of):
    saved = [torch.randn(2, 8, 16, 512).to(device, torch.bfloat16) for _ in range(3)]
    page_nbytes = saved[0][:, 0].nbytes * 3
    assert store_on(root, saved, pack=True).start_save(KEYS[:8], range(8)).result().nbytes == 8 * page_nbytes

    filled = [torch.zeros_like(layer) for layer in saved]
    store = store_on(root, filled)
    assert file_of(store, KEYS[0]).stat().st_size < 0.72 * page_nbytes
    assert store.lookup(KEYS) == 8
    assert store.start_load(KEYS[:8], range(8)).result().verified
    assert list(map(bits, filled)) == list(map(bits, saved))

    s3_servers.flip_a_bit(file_of(store, KEYS[2]), 1000)
    with pytest.raises(headrace.DamagedFileError):
        store.start_load(KEYS[:8], range(8)).result()
    assert store.lookup(KEYS) == 2


def test_only_floats_are_packed(tmp_path):
    raw = [torch.zeros(2, 8, 64, dtype=torch.uint8)]
    with pytest.raises(ValueError, match="cannot pack pages of uint8: give pack= one of bfloat16"):
        store_on(tmp_path, raw, pack=True)
    assert store_on(tmp_path, raw, pack="float8_e5m2").start_save(KEYS[:1], [0]).result().nbytes == 128

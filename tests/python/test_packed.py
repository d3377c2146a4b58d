"""Every loader on a packed model. tests/tensors has the container, and tests/cli the commands."""

import errno
import json
import os
import shutil

import pytest
import s3_servers
import safetensors.torch
import torch
from samples import assert_same, every_kind, pack, save, save_shards

import headrace
from headrace import _packed
from headrace._lazy_tensor import LazyTensor, loading_into
from headrace._model import Model
from headrace._selection import Part
from headrace._slice_reader import SliceReader


def weights(shape, dtype):
    return (torch.randn(shape, generator=torch.Generator().manual_seed(shape[0])) / 8).to(dtype)


LINEAR = {"weight": weights((300, 517), torch.bfloat16), "bias": weights((300,), torch.bfloat16)}
FLOATS = {
    f"real {name}": weights((100 + index, 333), getattr(torch, name))
    for index, name in enumerate(["float16", "float32", "float8_e4m3fn", "float8_e5m2"])
}
TENSORS = every_kind() | FLOATS | LINEAR


@pytest.fixture(scope="module")
def packed_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return pack(save_shards(TENSORS, folder / "plain"), folder / "packed")


@pytest.fixture(params=["path", "s3"])
def source(request, packed_folder):
    if request.param == "path":
        return packed_folder
    shutil.copytree(packed_folder, request.getfixturevalue("bucket") / "packed", dirs_exist_ok=True)
    return "s3://bucket/packed/"


@pytest.fixture
def linear(tmp_path):
    """One file, under a name that says nothing of what it is."""
    return pack(save(LINEAR, tmp_path / "plain", {"format": "pt"}), tmp_path / "linear.bin")


def test_loads_and_streams(source, device):
    assert_same(headrace.load_safetensors(source, device), TENSORS, device)
    assert_same(dict(headrace.stream_safetensors(source, device)), TENSORS, device)


def test_slices(source, device):
    slices = {"weight": headrace.Slice(1, 101, 400), "real float32": headrace.Slice(0, 13, 77)}
    loaded = headrace.load_safetensors(source, device, select=list(slices), slices=slices)
    assert_same(loaded, {"weight": TENSORS["weight"][:, 101:400], "real float32": TENSORS["real float32"][13:77]})


def test_safe_open(source, device):
    with headrace.safe_open(source, "pt", device) as model:
        assert model.keys() == sorted(TENSORS)
        found = {"bias": model.get_tensor("bias"), "weight": model.get_slice("weight")[200:, 5:9]}
    assert_same(found, {"bias": LINEAR["bias"], "weight": LINEAR["weight"][200:, 5:9]}, device)


def test_load_model_and_lazy_tensors(source, device):
    module = torch.nn.Linear(517, 300, device=device)
    headrace.load_model(module, source, strict=False)
    assert_same(module.state_dict(), {name: tensor.float() for name, tensor in LINEAR.items()})

    model, half = Model(source, None), torch.nn.Linear(200, 300, device=device, dtype=torch.bfloat16)
    reader = SliceReader([(model, Part(info)) for info in model.tensors if info.name == "weight"])
    with loading_into(half):
        half.weight.data.copy_(LazyTensor.of(reader, 0).narrow(1, 317, 200))
    assert torch.equal(half.weight.cpu(), LINEAR["weight"][:, 317:])


def test_it_is_known_by_its_content_and_the_reference_refuses_it(linear, tmp_path):
    assert_same(headrace.load_safetensors(linear), LINEAR)
    with pytest.raises(safetensors.SafetensorError, match="too large"):
        safetensors.torch.load_file(linear)
    plain = (tmp_path / "plain").read_bytes()
    assert _packed.header_of(linear) == json.loads(plain[8 : 8 + int.from_bytes(plain[:8], "little")])


@pytest.mark.parametrize("place", [0, 8, 16, 50_000, -30, -24, -1])
def test_damage_is_never_weights(linear, device, place):
    """The magic, the version, the header's tile, a tensor's, the index, and both ends of the footer."""
    s3_servers.flip_a_bit(linear, place % linear.stat().st_size)
    with pytest.raises(headrace.DamagedFileError, match=r"linear\.bin"):
        headrace.load_safetensors(linear, device)


def test_a_file_that_is_rewritten_has_changed_and_is_not_damaged(linear):
    with headrace.safe_open(linear, "pt") as model, open(linear, "r+b") as file:
        os.pwrite(file.fileno(), bytes(100), 50_000)
        with pytest.raises(OSError, match="changed") as caught:
            model.get_tensor("weight")
    assert caught.value.errno == errno.ESTALE

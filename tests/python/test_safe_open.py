import numpy as np
import pytest
import safetensors
import torch
from samples import assert_same, every_kind, random_tensor, save

import headrace

TENSORS = every_kind() | {"cube": random_tensor((20, 6, 8), torch.int32)}
_ = np.s_
INDEXES = [
    *(_[...], _[:], _[()], _[3], _[-1], _[2:9], _[5:2], _[-4:], _[:99], _[::3], _[1:18:4]),
    *(_[:, 2], _[:, 1:3], _[..., 5:], _[..., -2], _[1, ..., ::2], _[2:5, 1:3, 4], _[1, 2, 3], _[:, :, :, ...]),
    *(_[None, 1], _[[3, 1]], _[:, [0, 5]], _[np.int64(-2), 1], _[True]),
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return save(TENSORS, tmp_path_factory.mktemp("one") / "model.safetensors", {"format": "pt"})


def test_it_answers_as_the_reference_does(path, device):
    with headrace.safe_open(path, "pt", device) as ours, safetensors.safe_open(path, "pt", device) as theirs:
        assert (ours.keys(), ours.metadata()) == (theirs.keys(), theirs.metadata())
        filled = lambda file: [name for name in file.offset_keys() if TENSORS[name].numel()]  # noqa: E731
        assert filled(ours) == filled(theirs)
        for name in TENSORS:
            assert ours.get_slice(name).get_shape() == theirs.get_slice(name).get_shape()
            assert ours.get_slice(name).get_dtype() == theirs.get_slice(name).get_dtype()
        assert_same({name: ours.get_tensor(name) for name in TENSORS}, TENSORS, device)
        assert_same(ours.get_tensors(), TENSORS, device)
        with pytest.raises(KeyError, match="no tensor 'absent'"):
            ours.get_tensor("absent")
    with pytest.raises(ValueError, match="closed"):
        ours.keys()


def test_indexing(path, device):
    cube = headrace.safe_open(path, "pt", device).get_slice("cube")
    for index in INDEXES:
        picked = cube[index]
        assert_same({str(index): picked}, {str(index): TENSORS["cube"][index]}, device)
        assert picked.untyped_storage().nbytes() == picked.nbytes
    for index in (_[20], _[0, -7], _[0, 0, 0, 0]):
        with pytest.raises(IndexError):
            cube[index]


def test_indexing_in_numpy(path):
    cube = headrace.safe_open(path, "np").get_slice("cube")
    for index in [*INDEXES, _[::-1], _[9:2:-2, 1]]:
        np.testing.assert_array_equal(cube[index], TENSORS["cube"].numpy()[index], strict=True)


@pytest.mark.parametrize("index", [_[100:110], 5, np.int64(5)])
def test_a_slice_reads_only_its_rows(path, index):
    tensor = headrace.safe_open(path, "pt").get_slice("whole pages")
    before = sum(row.bytes_read for row in headrace.stats())
    rows = tensor[index]
    assert sum(row.bytes_read for row in headrace.stats()) - before == rows.nbytes

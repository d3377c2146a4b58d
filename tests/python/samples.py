"""Files and tensors for the tests, and ways to compare them."""

import json
import os
import random
import struct
import subprocess
import sys

import pytest
import safetensors.torch
import torch

MIB = 1 << 20
DTYPES = """bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64 complex64
    float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu float4_e2m1fn_x2""".split()  # noqa: SIM905


def random_bytes(nbytes, seed=0):
    return random.Random(seed).randbytes(nbytes)


def random_tensor(shape, dtype=torch.float32, seed=0):
    """Of random bits, so that floats include NaNs with payloads."""
    count = torch.Size(shape).numel()
    if count == 0:
        return torch.empty(shape, dtype=dtype)
    raw = torch.frombuffer(bytearray(random_bytes(count * dtype.itemsize, seed)), dtype=torch.uint8)
    return (raw & 1 if dtype == torch.bool else raw).view(dtype).reshape(shape).clone()


def every_kind():
    tensors = {name: random_tensor((3, 5, 2), getattr(torch, name), seed) for seed, name in enumerate(DTYPES)}
    return tensors | {
        "scalar": torch.tensor(2.5, dtype=torch.float64),
        "empty": torch.empty(0),
        "empty inside": torch.empty(4, 0, 2, dtype=torch.int16),
        'naïve "name"\n\0😀': torch.arange(3, dtype=torch.uint8),
        "whole pages": random_tensor((1024, 1280), seed=100),
        "large and odd": random_tensor((1_000_003,), torch.bfloat16, seed=101),
    }


def bits(tensor):
    if tensor.numel() == 0:
        return b""
    return tensor.detach().contiguous().view(-1).view(torch.uint8).cpu().numpy().tobytes()


def assert_same(actual, expected, device=None):
    assert actual.keys() == expected.keys()
    for name, tensor in actual.items():
        assert (name, tensor.dtype, tensor.shape) == (name, expected[name].dtype, expected[name].shape)
        assert device is None or tensor.device == torch.device(device)
        is_same = bits(tensor) == bits(expected[name])  # Apart, or pytest would compare megabytes to explain it.
        assert is_same, name


def save(tensors, path, metadata=None):
    safetensors.torch.save_file(tensors, path, metadata)
    return path


def save_shards(tensors, folder, count=3):
    folder.mkdir(exist_ok=True)
    shard_of = {name: f"model-{i % count + 1:05}-of-{count:05}.safetensors" for i, name in enumerate(tensors)}
    for shard in set(shard_of.values()):
        save({name: tensors[name] for name in tensors if shard_of[name] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": shard_of}, indent=2))
    return folder


def pack(source, destination):
    """A file or a folder, with the headrace command."""
    if "HEADRACE_BIN" not in os.environ:
        pytest.skip("HEADRACE_BIN does not name the headrace command")
    subprocess.run([os.environ["HEADRACE_BIN"], "pack", "--device", "cpu", source, destination], check=True)
    return destination


def by_hand(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def evict(path):
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def run_python(code, *arguments, **environment):
    """Runs a text or a file, and gives what it printed."""
    command = [sys.executable, *(["-c", code] if isinstance(code, str) else [code]), *map(str, arguments)]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=200, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout

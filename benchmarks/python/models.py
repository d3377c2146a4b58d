"""Models of random bf16 weights, each of which can be checked without reading it back."""

from __future__ import annotations

import dataclasses
import json
import math
import os
import struct
import zlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

Shapes = dict[str, tuple[int, ...]]

SHARDS = 4
# Each tensor is a stretch of one pool of random numbers, which starts within this many of them.
_SPREAD = 1 << 24
_TENSORS_IN_A_WRITE = 64


@dataclasses.dataclass(frozen=True)
class Model:
    folder: Path
    shapes: Shapes
    config: dict[str, Any]

    @property
    def nbytes(self) -> int:
        return 2 * sum(map(math.prod, self.shapes.values()))

    @property
    def files(self) -> list[str]:
        return [str(self.folder / f"model-{i + 1:05}-of-{SHARDS:05}.safetensors") for i in range(SHARDS)]

    def shards(self) -> list[Shapes]:
        shards: list[Shapes] = [{} for _ in range(SHARDS)]
        before, total = 0, self.nbytes
        for name, shape in self.shapes.items():
            shards[before * SHARDS // total][name] = shape
            before += 2 * math.prod(shape)
        return shards

    def draw(self, length: int, seeded: Any) -> Any:
        """At least so many numbers, on the generator's device."""
        return torch.empty(length, dtype=torch.bfloat16, device=seeded.device).normal_(std=0.02, generator=seeded)

    def weights(self, device: str, *, moved_to: str | None = None) -> dict[str, Any]:
        """As views, so they take little memory. Each kind of device draws other numbers."""
        length = _SPREAD + max(map(math.prod, self.shapes.values()))
        pool = self.draw(length, torch.Generator(device).manual_seed(0)).to(moved_to or device)
        starts = {name: zlib.crc32(name.encode()) % _SPREAD for name in self.shapes}
        return {name: pool[starts[name] :][: math.prod(shape)].view(shape) for name, shape in self.shapes.items()}

    def check(self, loaded: Mapping[str, Any], names: Shapes, device: str) -> None:
        expected = self.weights(device)
        if loaded.keys() != names.keys() or not all(torch.equal(loaded[name], expected[name]) for name in names):
            raise AssertionError("the tensors are not those that were saved")

    def make(self, device: str) -> None:
        """Lays the files out as the reference library does, so that no contestant gets a layout of its own. They are
        left in the page cache, and not synced."""
        self.folder.mkdir(parents=True, exist_ok=True)
        weights = self.weights(device, moved_to="cpu")
        shards = [{name: weights[name] for name in sorted(shard)} for shard in self.shards()]
        with ThreadPoolExecutor(SHARDS) as pool:
            list(pool.map(_write_shard, self.files, shards))
        places = {
            name: os.path.basename(file) for file, shard in zip(self.files, shards, strict=True) for name in shard
        }
        (self.folder / "config.json").write_text(json.dumps(self.config))
        self.index.write_text(json.dumps({"metadata": {"total_size": self.nbytes}, "weight_map": places}))

    @property
    def index(self) -> Path:
        """Written last, so a model that has one is whole."""
        return self.folder / "model.safetensors.index.json"


def _write_shard(path: str, tensors: Mapping[str, Any]) -> None:
    entries: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, tensor in tensors.items():
        entries[name] = {"dtype": "BF16", "shape": tensor.shape, "data_offsets": [end, end + tensor.nbytes]}
        end += tensor.nbytes
    text = json.dumps(entries, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    pieces = [memoryview(struct.pack("<Q", len(text)) + text)]
    pieces += [memoryview(tensor.view(-1).view(torch.uint8).numpy()) for tensor in tensors.values()]
    with open(path, "wb", buffering=0) as file:
        # Long writes give the page cache large pages, as reading the file from a disk would.
        while pieces:
            written = os.writev(file.fileno(), pieces[:_TENSORS_IN_A_WRITE])
            while pieces and written >= len(pieces[0]):
                written -= len(pieces.pop(0))
            if written:
                pieces[0] = pieces[0][written:]


def dense(parent: Path, shrink: int) -> Model:
    """Llama 3.1 8B: 291 tensors and 16.1 GB, unless its widths are divided by `shrink`."""
    hidden, keys, inner, words = (width // shrink for width in (4096, 1024, 14336, 128256))
    layer: Shapes = {
        "input_layernorm": (hidden,),
        "self_attn.q_proj": (hidden, hidden),
        "self_attn.k_proj": (keys, hidden),
        "self_attn.v_proj": (keys, hidden),
        "self_attn.o_proj": (hidden, hidden),
        "post_attention_layernorm": (hidden,),
        "mlp.gate_proj": (inner, hidden),
        "mlp.up_proj": (inner, hidden),
        "mlp.down_proj": (hidden, inner),
    }
    shapes: Shapes = {"model.embed_tokens.weight": (words, hidden)}
    shapes |= {f"model.layers.{i}.{name}.weight": shape for i in range(32) for name, shape in layer.items()}
    shapes |= {"model.norm.weight": (hidden,), "lm_head.weight": (words, hidden)}
    config = {
        "model_type": "llama",
        "dtype": "bfloat16",
        "hidden_size": hidden,
        "intermediate_size": inner,
        "vocab_size": words,
        "num_hidden_layers": 32,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
    }
    return Model(parent / f"dense-{shrink}", shapes, config)


def small(parent: Path, shrink: int) -> Model:
    """19,000 tensors of 832 KiB and 16.2 GB, named as the experts of a mixture are."""
    names = (f"model.layers.{i // 384}.mlp.experts.{i // 3 % 128}.w{i % 3 + 1}.weight" for i in range(19_000))
    return Model(parent / f"small-{shrink}", dict.fromkeys(names, (416 // shrink, 1024 // shrink)), {})

"""The headers of packed files, for libraries that look at a header by themselves before they load the weights."""

from __future__ import annotations

import json
import os
from typing import Any

from ._model import Model

MAGIC = b"\x89HRPACK\n"  # A packed file has it where a plain one has the length of its header.


def is_packed(path: str | os.PathLike[str]) -> bool:
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def header_of(name: str | os.PathLike[str]) -> dict[str, Any]:
    """What the JSON of the original's header holds."""
    model = Model(name, None)
    metadata = model.metadata()
    header: dict[str, Any] = {} if metadata is None else {"__metadata__": metadata}
    for info in model.tensors:
        start = info.offset - model.tensors[0].offset
        header[info.name] = {
            "dtype": info.dtype,
            "shape": list(info.shape),
            "data_offsets": [start, start + info.nbytes],
        }
    return header


def plain_header_of(name: str) -> bytes:
    """The same as the start of a plain file."""
    text = json.dumps(header_of(name)).encode()
    return len(text).to_bytes(len(MAGIC), "little") + text

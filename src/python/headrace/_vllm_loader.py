"""vLLM's `--load-format headrace`.

vLLM's default loader goes on finding, downloading and filtering the files, and placing the weights. Only the function
with which it reads safetensors files is replaced, by one that gives lazy tensors.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
import inspect
import os
import re
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from . import _mirror, _packed
from ._lazy_tensor import LazyTensor, loading_into
from ._model import Model
from ._selection import Part
from ._slice_reader import SliceReader

Weights: TypeAlias = Iterator[tuple[str, Any]]

_FORMAT = "headrace"
_LOADERS = "vllm.model_executor.model_loader"
_replacing = threading.RLock()


def register() -> None:
    loaders: Any = importlib.import_module(_LOADERS)
    default: Any = importlib.import_module(f"{_LOADERS}.default_loader")
    loaders.register_model_loader(_FORMAT)(type("HeadraceModelLoader", (_Loader, default.DefaultModelLoader), {}))
    arguments: Any = importlib.import_module("vllm.engine.arg_utils").EngineArgs
    arguments.create_model_config = _with_mirrors(arguments.create_model_config)
    configs: Any = importlib.import_module("vllm.transformers_utils.config")
    if hasattr(configs, "parse_safetensors_file_metadata"):
        configs.parse_safetensors_file_metadata = _with_packed_headers(configs.parse_safetensors_file_metadata)


def _with_packed_headers(parse: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """vLLM reads the headers in a model's folder by itself, for a dtype, tied weights or what is quantized."""

    @functools.wraps(parse)
    def parse_either(path: Any) -> Any:
        return _packed.header_of(path) if _packed.is_packed(path) else parse(path)

    return parse_either


def _with_mirrors(create_model_config: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """vLLM keeps `s3://` for a fixed list of its own loaders. So with ours, it is given a local mirror."""

    @functools.wraps(create_model_config)
    def create(arguments: Any) -> Any:
        if arguments.load_format == _FORMAT:
            if _mirror.is_prefix(arguments.model):
                arguments.served_model_name = arguments.served_model_name or arguments.model
                arguments.model = _mirror.mirror(arguments.model)
            if _mirror.is_prefix(arguments.tokenizer):
                arguments.tokenizer = _mirror.mirror(arguments.tokenizer)
        return create_model_config(arguments)

    return create


class _Loader:
    def __init__(self, load_config: Any) -> None:
        config = copy.copy(load_config)
        config.load_format = "auto"  # The default loader refuses a name that it does not know.
        extra = config.model_loader_extra_config
        if isinstance(extra, dict) and extra.get("enable_multithread_load"):  # It would read with another function.
            config.model_loader_extra_config = extra | {"enable_multithread_load": False}
        base: Any = super()
        base.__init__(config)
        self._readers: weakref.WeakSet[SliceReader] = weakref.WeakSet()  # Each lives as long as its lazy tensors.
        self._may_be_lazy = False

    def load_weights(self, model: Any, *arguments: Any, **options: Any) -> Any:
        base: Any = super()
        with self._filling(model):
            return base.load_weights(model, *arguments, **options)

    def reload_model(self, vllm_config: Any, model_config: Any, model: Any, **options: Any) -> Any:
        base: Any = super()
        with self._filling(model):
            return base.reload_model(vllm_config, model_config, model, **options)

    @contextlib.contextmanager
    def _filling(self, model: Any) -> Iterator[None]:
        """Lazy tensors are safe only inside `loading_into`, so whoever else asks for the weights gets plain ones."""
        self._may_be_lazy = True
        try:
            with loading_into(model):
                yield
        finally:
            self._may_be_lazy = False
            for reader in self._readers:
                reader.release()

    def _get_weights_iterator(self, source: Any) -> Any:
        """The default loader's calls that function before it returns."""
        if getattr(source, "is_unused_weight", None):
            # vLLM would open each file, which may be packed or a mirror's, only to spare reads that we do not make.
            source = copy.copy(source)
            source.is_unused_weight = None
        default: Any = importlib.import_module(f"{_LOADERS}.default_loader")
        base: Any = super()
        with _replacing:
            reference = default.safetensors_weights_iterator
            default.safetensors_weights_iterator = functools.partial(self._weights, reference)
            try:
                return base._get_weights_iterator(source)
            finally:
                default.safetensors_weights_iterator = reference

    def _weights(self, reference: Callable[..., Weights], files: Sequence[str], *more: Any, **options: Any) -> Weights:
        """What the reference yields, in its order. A name that is in two files comes twice."""
        given = inspect.signature(reference).bind(files, *more, **options).arguments
        if given.get("safetensors_load_strategy") == "torchao":  # Such weights are put together from several tensors.
            yield from reference(files, *more, **options)
            return

        utilities: Any = importlib.import_module(f"{_LOADERS}.weight_utils")
        experts = given.get("local_expert_ids")
        # All at once, so that a checkpoint that replaces the files during the load is not mixed into it.
        models = [Model(_mirror.original(file), None) for file in sorted(files, key=_numbers_in_order)]
        tensors = [
            (model, Part(info))
            for model in models
            for info in sorted(model.tensors, key=lambda info: info.name)
            if experts is None or not utilities.should_skip_weight(info.name, experts)
        ]
        reader = SliceReader(tensors)
        self._readers.add(reader)
        for index, (_, part) in enumerate(tensors):
            lazy = LazyTensor.of(reader, index)
            yield part.name, lazy if self._may_be_lazy else lazy.plain()


def _numbers_in_order(path: str) -> list[str | int]:
    return [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"(\d+)", os.path.basename(path)))]

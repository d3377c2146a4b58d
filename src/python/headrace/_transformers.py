"""Makes transformers load its checkpoints through this package."""

from __future__ import annotations

import contextlib
import functools
import importlib
from collections.abc import Callable
from typing import Any

from . import _mirror
from ._frameworks import Torch
from ._safe_open import TensorSlice, safe_open

# The classes whose `from_pretrained` is made to take an `s3://` prefix, each under its module.
_TAKE_PREFIXES = {
    "modeling_utils": "PreTrainedModel",
    "models.auto.auto_factory": "_BaseAutoModelClass",
    "models.auto.configuration_auto": "AutoConfig",
    "models.auto.tokenization_auto": "AutoTokenizer",
}


def patch_transformers() -> contextlib.ExitStack:
    """From now on, `from_pretrained` reads each safetensors weight straight onto the device that it is meant for.

    That of the models, of `AutoConfig` and of `AutoTokenizer` also takes an `s3://` prefix.
    Use the result in a `with` statement, or call its `close`, to undo that.
    """
    modeling: Any = importlib.import_module("transformers.modeling_utils")
    try:
        loading: Any = importlib.import_module("transformers.core_model_loading")
        layers: Any = importlib.import_module("transformers.modeling_layers")
        reference_open, reference_materialize = modeling.safe_open, loading._materialize_copy
        classes = [getattr(importlib.import_module(f"transformers.{at}"), name) for at, name in _TAKE_PREFIXES.items()]
        constructors = {owner: vars(owner)["from_pretrained"] for owner in classes + _auto_models_with_copies()}
    except (ImportError, AttributeError, KeyError) as error:
        version = importlib.import_module("transformers").__version__
        raise RuntimeError(f"headrace knows how transformers 5 loads weights, but not how {version} does") from error

    undo = contextlib.ExitStack()
    if getattr(reference_open, "__module__", None) != __name__:
        modeling.safe_open = _opener(reference_open)
        loading._materialize_copy = _materializer(reference_materialize)
        undo.callback(setattr, modeling, "safe_open", reference_open)
        undo.callback(setattr, loading, "_materialize_copy", reference_materialize)
        if hasattr(layers, "safe_open"):  # It loads the layers that predict several tokens.
            undo.callback(setattr, layers, "safe_open", layers.safe_open)
            layers.safe_open = _opener(layers.safe_open)
        for owner, constructor in constructors.items():
            owner.from_pretrained = classmethod(_with_mirror(constructor.__func__))
            undo.callback(setattr, owner, "from_pretrained", constructor)
    return undo


def _auto_models_with_copies() -> list[type]:
    """Some releases give each `AutoModelFor...` a copy of its base's `from_pretrained`, to document it apart."""
    base = importlib.import_module("transformers.models.auto.auto_factory")._BaseAutoModelClass
    members = vars(importlib.import_module("transformers.models.auto.modeling_auto")).values()
    subclasses = [one for one in members if isinstance(one, type) and issubclass(one, base)]
    return [one for one in subclasses if "from_pretrained" in vars(one)]


def _with_mirror(reference: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(reference)
    def from_pretrained(cls: type, pretrained_model_name_or_path: Any, *arguments: Any, **options: Any) -> Any:
        name = pretrained_model_name_or_path
        return reference(cls, _mirror.mirror(name) if _mirror.is_prefix(name) else name, *arguments, **options)

    return from_pretrained


def _opener(reference: Callable[..., Any]) -> Callable[..., Any]:
    def open_checkpoint(filename: Any, framework: str, device: Any = "cpu", **options: Any) -> Any:
        if str(device) == "cpu" and set(options) <= {"backend"}:
            return safe_open(_mirror.original(filename), framework)
        return reference(filename, framework, device, **options)

    return open_checkpoint


def _materializer(reference: Callable[..., Any]) -> Callable[..., Any]:
    """transformers opens every file for the CPU, and names a weight's device only when it wants that weight."""
    torch: Any = importlib.import_module("torch")

    def materialize(tensor: Any, device: Any = None, *arguments: Any, **options: Any) -> Any:
        if isinstance(tensor, TensorSlice) and device is not None and torch.device(device).type == "cuda":
            tensor = tensor._load(Torch(device))
        return reference(tensor, device, *arguments, **options)

    return materialize

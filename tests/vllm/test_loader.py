"""`--load-format headrace` in a whole engine."""

import importlib
import json
import os
import shutil
import subprocess

import numpy
import pytest
import safetensors.numpy
from engines import Engine, Process, ProcessError
from tiny_models import random_prompt, save_llama

import headrace
from headrace import _mirror

PROMPT = random_prompt(70)


@pytest.fixture(scope="module")
def expected(llama):
    with Engine(llama) as engine:
        assert bytes_read(engine) == 0
        return engine.generate(PROMPT).token_ids


def bytes_read(engine):
    return sum(row.bytes_read for row in engine.call(headrace.stats))


def served_model_name():
    return importlib.import_module("cpu_vllm").engines[0].model_config.served_model_name


def test_it_gives_the_tokens_that_the_default_loader_does(llama, expected):
    with Engine(llama, "headrace", model_loader_extra_config={"enable_multithread_load": True}) as engine:
        assert engine.generate(PROMPT).token_ids == expected
        assert bytes_read(engine) >= sum(file.stat().st_size for file in llama.glob("*.safetensors"))


def reload_weights(folder):
    llm = importlib.import_module("cpu_vllm").engines[0]
    llm.collective_rpc("reload_weights", kwargs={"weights_path": str(folder)})
    llm.reset_prefix_cache()


def kinds_of_weights_given_to_others():
    llm = importlib.import_module("cpu_vllm").engines[0]
    config = llm.llm_engine.vllm_config
    loader = importlib.import_module("vllm.model_executor.model_loader").get_model_loader(config.load_config)
    (kinds,) = llm.apply_model(
        lambda model: {type(weight).__name__ for _, weight in loader.get_all_weights(config.model_config, model)}
    )
    return kinds


def test_other_weights_give_other_tokens_until_they_are_reloaded(llama, tmp_path, expected):
    """A reload holds each layer's weights back until it has counted them all, as online quantization does."""
    with Engine(save_llama(tmp_path, seed=1), "headrace") as engine:
        assert engine.generate(PROMPT).token_ids != expected
        engine.call(reload_weights, llama)
        assert engine.generate(PROMPT).token_ids == expected
        assert engine.call(kinds_of_weights_given_to_others) == {"Tensor"}


def test_a_model_under_a_prefix(llama, expected, bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    shutil.copytree(llama, bucket / "llama")
    with Engine("s3://bucket/llama", "headrace") as engine:
        assert engine.generate(PROMPT).token_ids == expected
        assert engine.call(served_model_name) == "s3://bucket/llama"
    assert sum(file.stat().st_size for file in tmp_path.rglob("*.safetensors")) < 4096


def test_a_packed_model(llama, expected, tmp_path):
    """With no dtype in its configuration, vLLM looks for one in the headers."""
    if "HEADRACE_BIN" not in os.environ:
        pytest.skip("HEADRACE_BIN does not name the headrace command")
    subprocess.run([os.environ["HEADRACE_BIN"], "pack", "--device", "cpu", llama, tmp_path], check=True)
    config = json.loads((llama / "config.json").read_text())
    del config["dtype"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    with Engine(tmp_path, "headrace") as engine:
        assert engine.generate(PROMPT).token_ids == expected
        assert engine.call(headers_in, tmp_path) == engine.call(headers_in, llama)
        assert len(engine.call(list_weights, tmp_path, "headrace")) == 21


def headers_in(folder):
    return importlib.import_module("vllm.transformers_utils.config").get_safetensors_params_metadata(str(folder))


def load_plugins_without_the_hook():
    loaders = importlib.import_module("vllm.model_executor.model_loader")
    del loaders.register_model_loader
    plugins = importlib.import_module("vllm.plugins")
    plugins.load_general_plugins()
    return list(plugins.load_plugins_by_group("vllm.general_plugins"))


def test_a_vllm_that_takes_no_other_loaders_still_starts():
    """Such as 0.10.0."""
    with Process() as process:
        assert "headrace" in process.call(load_plugins_without_the_hook)


def list_weights(folder, load_format, experts=None, **options):
    importlib.import_module("vllm.plugins").load_general_plugins()
    config = importlib.import_module("vllm.config").LoadConfig(load_format=load_format, **options)
    loader = importlib.import_module("vllm.model_executor.model_loader").get_model_loader(config)
    loader.local_expert_ids = experts
    source = loader.Source(str(folder), None, prefix="model.", is_unused_weight=lambda name: False)
    return [(name, tensor.tolist()) for name, tensor in loader._get_weights_iterator(source)]


@pytest.mark.parametrize(("experts", "count"), [(None, 4), ({1}, 3)])
def test_weights_come_in_the_order_of_the_default_loader(tmp_path, experts, count):
    """Ten sorts before two, the wider dtype comes first in a file, and one name is in both files."""
    files = {
        "part-2": {"b": numpy.ones(3), "a.experts.1.up.weight": numpy.arange(3, dtype="int16")},
        "part-10": {"c.experts.2.up.weight": numpy.zeros(2), "b": numpy.full(3, 2.0)},
    }
    for name, tensors in files.items():
        safetensors.numpy.save_file(tensors, tmp_path / f"{name}.safetensors")
    with Process() as process:
        ours, theirs = (process.call(list_weights, tmp_path, name, experts) for name in ("headrace", "auto"))
    assert ours == theirs
    assert len(ours) == count


def test_a_model_that_skips_files_by_their_headers_loads_from_a_mirror(bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (bucket / "one").mkdir()
    safetensors.numpy.save_file({"a": numpy.arange(2)}, bucket / "one/model.safetensors")
    with Process() as process:
        folder = process.call(_mirror.mirror, "s3://bucket/one")
        assert process.call(list_weights, folder, "headrace") == [("model.a", [0, 1])]


def test_torchao_checkpoints_are_left_to_vllm(llama):
    with Process() as process, pytest.raises(ProcessError, match="Please use torchao"):
        process.call(list_weights, llama, "headrace", safetensors_load_strategy="torchao")

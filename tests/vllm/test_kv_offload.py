"""The KV back end in a real engine, with the settings that the guide shows."""

import json
import re
import shutil
from pathlib import Path

import pytest
import s3_servers
from engines import Engine, Process
from tiny_models import random_prompt, save_llama

GUIDE = Path(__file__).parents[2] / "docs/kv-store.md"
PROMPT = random_prompt(205)  # Six whole blocks.
FILE_BYTES = 36864 + 512  # What one block's entry counts for.


def settings(root, **extra):
    shown = json.loads(re.search(r"--kv-transfer-config '(.*?)'", GUIDE.read_text(), re.DOTALL)[1])
    shown["kv_connector_extra_config"] |= {"root_dir": str(root)} | extra
    return shown


def entries_in(root):
    """The head of the latest prefix first."""
    return sorted(root.rglob("*.bin"), key=lambda path: -path.stat().st_mtime_ns)


def first_answer(model, root, prompt=PROMPT, **extra):
    with Engine(model, kv_transfer_config=settings(root, **extra), max_num_batched_tokens=64) as engine:
        return engine.generate(prompt)


@pytest.fixture(scope="module")
def saved(llama, tmp_path_factory):
    root = tmp_path_factory.mktemp("saved")
    answer = first_answer(llama, root)
    assert (answer.num_cached_tokens, len(entries_in(root))) == (0, 6)
    return root, answer.token_ids


@pytest.fixture
def root(saved, tmp_path):
    return shutil.copytree(saved[0], tmp_path / "kv")


def test_a_second_process_restores_the_prefix(llama, saved, root):
    answer = first_answer(llama, root)
    assert (answer.num_cached_tokens, answer.token_ids) == (192, saved[1])


def test_a_damaged_entry_is_computed_and_saved_again_here_packed(llama, saved, root):
    entry = entries_in(root)[2]
    saved_bytes = entry.stat().st_size
    for offset in range(3, 32768, 64):  # In signs and exponents, so that the tokens would change.
        s3_servers.flip_a_bit(entry, offset)
    assert first_answer(llama, root, pack=True).token_ids == saved[1]
    assert entry.stat().st_size < saved_bytes
    answer = first_answer(llama, root)
    assert (answer.num_cached_tokens, answer.token_ids) == (192, saved[1])


def finish_saves_and_empty_the_gpu_cache():
    import cpu_vllm

    from headrace import _future

    for transfer in _future._known_transfers():
        transfer.exception()
    return cpu_vllm.engines[0].reset_prefix_cache()


def test_eviction_takes_the_tail_and_what_the_scheduler_still_counts_on_is_computed(llama, saved, root):
    capacity = 4096 + 8 * FILE_BYTES
    head = entries_in(root)[:4]
    with Engine(llama, kv_transfer_config=settings(root, capacity=capacity)) as engine:
        assert engine.generate(PROMPT).num_cached_tokens == 192
        engine.generate(random_prompt(140, seed=1))
        assert engine.call(finish_saves_and_empty_the_gpu_cache)
        assert entries_in(root)[4:] == head
        assert engine.generate(PROMPT).token_ids == saved[1]
    assert sum(path.stat().st_size for path in root.rglob("*") if path.is_file()) <= capacity


def test_a_prefix_that_is_saved_in_steps_keeps_its_head(llama, saved, tmp_path):
    first_answer(llama, tmp_path, capacity=4096 + 3 * FILE_BYTES)
    answer = first_answer(llama, tmp_path)
    assert (answer.num_cached_tokens, answer.token_ids) == (96, saved[1])


def test_a_fine_tune_in_the_same_folder_gets_none_of_the_old_entries(saved, tmp_path):
    model = save_llama(tmp_path / "model")
    assert first_answer(model, tmp_path / "kv").token_ids == saved[1]
    save_llama(model, seed=1)
    assert first_answer(model, tmp_path / "kv").token_ids == first_answer(model, tmp_path / "empty").token_ids


def move_blocks_of_two_groups(root):
    """Through vLLM's own classes, as a hybrid model with two blocks in each file would."""
    import torch
    from vllm.v1.kv_offload import base
    from vllm.v1.kv_offload.file_mapper import FileMapper
    from vllm.v1.kv_offload.fs.common import FSLoadStoreSpec
    from vllm.v1.kv_offload.fs.factory import FSWorkerFactory
    from vllm.v1.kv_offload.pointer_utils import resolve_device_pointers

    tensors = [torch.randint(-128, 127, (20, 96), dtype=torch.int8) for _ in range(2)]
    groups = [[base.CanonicalKVCacheRef(0, 96), base.CanonicalKVCacheRef(1, 96)], [base.CanonicalKVCacheRef(1, 80)]]
    groups.append([])  # This stage of the pipeline has none of its layers.
    caches = base.CanonicalKVCaches([base.CanonicalKVCacheTensor(tensor, 96) for tensor in tensors], groups)
    mapper = FileMapper(str(root), "org/model", 16, 2, 1, 1, 1, 1, 0, "bfloat16")
    extra = settings(root)["kv_connector_extra_config"]
    worker = FSWorkerFactory.create_worker(extra, mapper, 2, tensors[0].device, caches, str(root))
    keys = [base.make_offload_key(bytes([number]) * 32, group) for number, group in enumerate([0, 0, 0, 1, 2])]

    def run(saves, keys, *blocks):
        pointers, files = resolve_device_pointers(base.GPULoadStoreSpec(*blocks), caches), FSLoadStoreSpec(keys)
        worker.submit_store(7, pointers, files) if saves else worker.submit_load(7, files, pointers)
        worker.wait({7})
        (result,) = worker.get_finished()
        return result.success, result.transfer_size

    assert run(True, keys, [1, 2, 3, 4, 5, 6, 7, 8, 9], [6, 1, 2], [0, 5, 0]) == (True, 6 * 192 + 80 + 2)
    assert all(Path(mapper.get_file_name(key)).exists() for key in keys)
    expected = [tensor.clone() for tensor in tensors]
    for tensor in expected:
        tensor[[11, 0, 14, 15]] = tensor[[2, 3, 5, 6]]
    expected[1][17, :80] = expected[1][7, :80]
    assert run(False, keys, [11, 0, 0, 14, 15, 17, 18], [5, 1, 1], [1, 5, 1]) == (True, 4 * 192 + 80)
    assert all(map(torch.equal, tensors, expected))
    assert run(False, keys[3:4], [16, 17], [0, 2, 0], [0, 4, 0]) == (False, None)  # Its first block was never saved.

    # Two requests take turns, and a third shares the first file of the first.
    a, b, c = (
        [base.make_offload_key(name + bytes([file]) * 31, 0) for file in range(3)] for name in (b"a", b"b", b"c")
    )
    for own, first_file in [(a[:2], 0), (b[:2], 0), (a[2:], 2), (b[2:], 2), (c[1:], 1)]:
        assert run(True, own, [1] * 2 * len(own), [2 * len(own), 0, 0], [2 * first_file, 0, 0])[0]
    for prefix in (a, b, a[:1] + c[1:]):
        times = [Path(mapper.get_file_name(key)).stat().st_mtime_ns for key in prefix]
        assert times == sorted(times, reverse=True)

    for setting, words in [({"sync_load_budget_bytes": 1}, "remove sync_load"), ({"capacity": "lots"}, "lots")]:
        with pytest.raises(ValueError, match=words):
            FSWorkerFactory.create_worker(extra | setting, mapper, 2, tensors[0].device, caches, str(root))


def test_groups_of_layers_and_files_of_several_blocks(tmp_path):
    with Process() as process:
        process.call(move_blocks_of_two_groups, tmp_path)

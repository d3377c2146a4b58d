"""A model takes little more than its size, each tensor can be freed alone, and the allocator's settings are kept."""

import types

import pytest
import torch
from samples import MIB, random_tensor

import headrace
from headrace import _allocator, _frameworks
from headrace._selection import Part

SMALL_BYTES = 832 << 10  # Two of them leave a fifth of a block unused.
TUNED = "max_split_size_mb:512,garbage_collection_threshold:0.8"


class PretendTorch:
    """Keeps settings as PyTorch does: a text replaces the last, but expandable segments stay until one names them."""

    def __init__(self, *texts, version="2.11.0", backend="native"):
        self.state = {"PYTORCH_CUDA_ALLOC_CONF": "", "expandable_segments": False}
        self.__version__ = torch.torch_version.TorchVersion(version)
        self._C = types.SimpleNamespace(_accelerator_setAllocatorSettings=self.set)
        memory = types.SimpleNamespace(_snapshot=lambda: {"allocator_settings": dict(self.state)})
        self.cuda = types.SimpleNamespace(init=lambda: None, get_allocator_backend=lambda: backend, memory=memory)
        for text in texts:
            self.set(text)

    def set(self, text):
        self.state["PYTORCH_CUDA_ALLOC_CONF"] = text
        settings = dict(item.split(":") for item in text.removesuffix(",").split(",")) if text else {}
        if "expandable_segments" in settings:
            self.state["expandable_segments"] = settings.pop("expandable_segments") == "True"
        self.state["others"] = settings


@pytest.fixture(autouse=True)
def _no_settings_in_the_environment(monkeypatch):
    for name in ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("text", ["", TUNED, f"{TUNED},"])
def test_only_one_setting_is_borrowed_and_it_is_given_back(text):
    pretend = PretendTorch(text)
    before = dict(pretend.state)
    during = {}

    def interrupted():
        during.update(pretend.state)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        _allocator.Expansion.offered_by(pretend).during(interrupted)
    assert (during["expandable_segments"], during["others"]) == (True, before["others"])
    assert pretend.state == before


@pytest.mark.parametrize(
    "pretend",
    [
        PretendTorch("expandable_segments:False"),
        PretendTorch("expandable_segments:True", TUNED),
        PretendTorch(backend="cudaMallocAsync"),
        PretendTorch(version="2.9.1+cu128"),
    ],
)
def test_other_allocators_are_left_alone(pretend):
    assert _allocator.Expansion.offered_by(pretend) is None


def test_a_refusal_in_the_environment_outlasts_later_settings(monkeypatch):
    monkeypatch.setenv("PYTORCH_ALLOC_CONF", "expandable_segments:False")
    assert _allocator.Expansion.offered_by(PretendTorch("expandable_segments:False", TUNED)) is None


def expanded_when_made(sizes, can_map=True):
    """For each tensor of a load, whether expandable segments were on as it was made."""
    pretend = PretendTorch()

    def empty(size, dtype=None, device=None):
        if pretend.state["expandable_segments"] and not can_map:
            raise RuntimeError("CUDA driver error: operation not supported")
        return pretend.state["expandable_segments"]

    pretend.empty = pretend.empty_like = empty
    maker = _frameworks.Torch("cpu")
    maker._torch, maker._on_gpu = pretend, True
    parts = [Part(types.SimpleNamespace(name="", dtype="U8", shape=(size,), nbytes=size)) for size in sizes]
    made = maker.for_keeping(parts)(parts)
    assert not pretend.state["expandable_segments"]
    return made


def test_only_small_tensors_are_expandable_and_only_when_there_are_many():
    assert expanded_when_made([MIB + 1, *[MIB] * 129, 0]) == [False, *[True] * 129, False]
    assert expanded_when_made([MIB + 1, *[MIB] * 128]) == [False] * 129


def test_a_gpu_that_cannot_map_memory_gets_plain_blocks():
    assert expanded_when_made([MIB] * 129, can_map=False) == [False] * 129


def save_copies(tmp_path, cuda, count, nbytes):
    block = random_tensor((nbytes,), torch.uint8).to(cuda)
    headrace.save_safetensors({str(i): block for i in range(count)}, tmp_path / "model")
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    return tmp_path / "model", block


def is_expandable(tensor):
    segments = torch.cuda.memory_snapshot()
    return next(s["is_expandable"] for s in segments if 0 <= tensor.data_ptr() - s["address"] < s["total_size"])


@pytest.fixture
def set_allocator(cuda):
    if torch.__version__ < "2.11":
        pytest.skip("this PyTorch keeps small tensors in blocks")
    yield torch._C._accelerator_setAllocatorSettings
    torch._C._accelerator_setAllocatorSettings("")


@pytest.mark.parametrize(("count", "nbytes"), [(100, 7 * MIB), (400, SMALL_BYTES)])
def test_gpu_memory_is_not_wasted_and_each_tensor_can_be_freed(tmp_path, cuda, set_allocator, count, nbytes):
    """Made one by one, these would take 10 MiB and 1 MiB each."""
    path, block = save_copies(tmp_path, cuda, count, nbytes)
    allocated, reserved = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    loaded = headrace.load_safetensors(path, cuda)
    assert torch.cuda.max_memory_reserved() - reserved <= count * nbytes + 16 * MIB
    before = torch.cuda.memory_allocated()
    del loaded["50"]
    assert before - torch.cuda.memory_allocated() >= nbytes
    assert all(torch.equal(tensor, block) for tensor in loaded.values())
    loaded.clear()
    torch.cuda.empty_cache()
    assert (torch.cuda.memory_allocated(), torch.cuda.memory_reserved()) == (allocated, reserved)


@pytest.mark.parametrize(("text", "expands"), [(TUNED, True), ("expandable_segments:False", False)])
def test_the_settings_of_the_program_are_kept(tmp_path, cuda, set_allocator, text, expands):
    path, _ = save_copies(tmp_path, cuda, 200, SMALL_BYTES)
    set_allocator(text)
    before = torch.cuda.memory._snapshot()["allocator_settings"]
    loaded = headrace.load_safetensors(path, cuda)
    assert torch.cuda.memory._snapshot()["allocator_settings"] == before
    assert is_expandable(loaded["99"]) == expands
    assert not is_expandable(torch.empty(SMALL_BYTES, dtype=torch.uint8, device=cuda))


def test_small_tensors_come_from_the_pool_that_is_in_use(tmp_path, cuda, set_allocator):
    path, block = save_copies(tmp_path, cuda, 200, SMALL_BYTES)
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        loaded = headrace.load_safetensors(path, cuda)
    assert sum(segment["allocated_size"] for segment in pool.snapshot()) == 200 * SMALL_BYTES
    assert all(torch.equal(tensor, block) for tensor in loaded.values())
    loaded.clear()

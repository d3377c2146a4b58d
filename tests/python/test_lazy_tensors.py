"""The lazy tensors that vLLM's weight loaders are given, against plain ones. tests/vllm has them in vLLM itself."""

import copy
import errno
import json
import os
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch
from samples import assert_same, every_kind, random_tensor, save
from torch.utils._python_dispatch import TorchDispatchMode

import headrace
from headrace._lazy_tensor import LazyTensor, loading_into
from headrace._model import Model
from headrace._selection import Part
from headrace._slice_reader import SliceReader, _place_for

STACK = torch.arange(4 * 16 * 24, dtype=torch.float32).view(4, 16, 24)
LAYERS = {f"layers.{i // 2}.{'qk'[i % 2]}": random_tensor((8, 64), torch.int32, i) for i in range(128)}


def lazy_tensors(path, names):
    model = Model(path, None)
    parts = {info.name: Part(info) for info in model.tensors}
    reader = SliceReader([(model, parts[name]) for name in names])
    return {name: LazyTensor.of(reader, index) for index, name in enumerate(names)}


@pytest.fixture
def lazily(tmp_path):
    return lambda tensors: lazy_tensors(save(tensors, tmp_path / "model.safetensors"), list(tensors))


@pytest.fixture
def stack(lazily):
    return lazily({"stack": STACK})["stack"]


@pytest.fixture
def layers(lazily):
    return lazily(LAYERS)


@pytest.fixture
def read():
    """The bytes and the ranges that have been read since the fixtures before this one opened their files."""

    def totals():
        rows = headrace.stats()
        return torch.tensor([sum(row.bytes_read for row in rows), sum(row.reads for row in rows)])

    before = totals()
    return lambda: tuple((totals() - before).tolist())


def copied(tensor, device="cpu", dtype=None):
    return torch.empty(tensor.shape, dtype=dtype or tensor.dtype, device=device).copy_(tensor)


def test_every_kind_of_tensor_is_copied(lazily, device):
    tensors = every_kind()
    assert_same({name: copied(lazy, device) for name, lazy in lazily(tensors).items()}, tensors, device)


def test_the_last_dimension_of_every_dtype_is_cut(lazily, device):
    tensors = {name: tensor for name, tensor in every_kind().items() if tensor.dim() == 3}
    for name, lazy in lazily(tensors).items():
        expected = tensors[name].view(torch.uint8)[..., tensors[name].itemsize :]
        assert torch.equal(copied(lazy[..., 1:], device).cpu().view(torch.uint8), expected), name


@pytest.mark.parametrize(
    "cut",
    [
        lambda w: w.narrow(0, 1, 2),
        lambda w: w[3],
        lambda w: w[:0],
        lambda w: w.data.detach().unsqueeze(0).unbind()[0].chunk(2)[1],
        lambda w: torch.split(w, [1, 3])[0].view(torch.uint8),
        lambda w: w.reshape(64, 24)[16:32].T,
        lambda w: w.cpu().float().clone()[2],
        lambda w: w.transpose(0, 2).contiguous()[..., 1:2],
        lambda w: w[1].double(),
        lambda w: w.view(4, 8, 2, 24).transpose(1, 2).reshape(64, 24)[16:48],  # As Llama 4 orders its heads.
        lambda w: torch.cat([w[0], w[2]]) * 2,
    ],
)
def test_only_the_slice_is_read(stack, read, device, cut):
    assert torch.equal(copied(cut(stack), device).cpu(), cut(STACK))
    assert read()[0] == min(cut(STACK).nbytes, cut(STACK).numel() * STACK.itemsize)


def test_a_copy_to_the_device_is_put_off_too(stack, read, device):
    """vLLM transposes some quantized experts there before it cuts them."""
    moved = stack.to(device).mT.contiguous()
    assert moved.device == torch.device(device)
    assert torch.equal(copied(moved[..., 4:6], device).cpu(), STACK[:, 4:6].mT)
    assert read()[0] == STACK[:, 4:6].nbytes
    assert torch.equal(moved.neg().cpu(), -STACK.mT)


def test_scales_that_were_read_ahead_go_into_a_column(lazily, device):
    lazies = lazily({f"layers.{i}.scale": torch.tensor([i + 0.5]) for i in range(32)})
    scales = torch.zeros(1, 32, device=device)
    for i, lazy in enumerate(lazies.values()):
        scales[:, i] = lazy
    assert torch.equal(scales[0].cpu(), torch.arange(32) + 0.5)


def test_a_slice_goes_straight_into_its_destination(stack, device, monkeypatch):
    monkeypatch.delattr(SliceReader, "read")
    parameter = torch.zeros(3, 4, 16, 6, device=device)
    parameter[1] = stack[..., 6:12]
    assert torch.equal(parameter[1].cpu(), STACK[..., 6:12])
    assert not parameter[::2].any()


def test_the_same_rows_of_each_expert_take_one_read(stack, read, device):
    copied(stack[:, 4:8], device)
    once = read()
    for expert, lazy in enumerate(stack.unbind()):
        assert torch.equal(copied(lazy[4:8], device).cpu(), STACK[expert, 4:8])
    assert read() == (2 * once[0], 2 * once[1])


def random_step(generator, shape):
    """An operation that is valid for a tensor of this shape."""
    if not shape or 0 in shape:
        return lambda w: w.unsqueeze(0)
    dim, other = generator.randrange(len(shape)), generator.randrange(len(shape))
    start = generator.randrange(shape[dim])
    length = generator.randint(1, shape[dim] - start)
    return generator.choice(
        [
            lambda w: w.narrow(dim, start, length),
            lambda w: w.narrow(dim, start, length),
            lambda w: w[(slice(None),) * dim + (slice(start, None, length),)],
            lambda w: w.select(dim, start),
            lambda w: w.transpose(dim, other),
            lambda w: w.flatten(min(dim, other), max(dim, other)),
            lambda w: w.unflatten(dim, (2, -1)) if shape[dim] % 2 == 0 else w,
            lambda w: w.unsqueeze(0).expand(2, *shape).contiguous() if len(shape) < 3 else w,
            lambda w: w.contiguous(),
            lambda w: w.transpose(dim, other).reshape(shape),
            lambda w: w.clone(memory_format=torch.contiguous_format),
            lambda w: w.contiguous().clone(),
            lambda w: w.view(torch.uint8) if w.stride(-1) == 1 and w.is_contiguous() and shape[-1] > 1 else w,
            lambda w: w.add_(1) if start == 0 else w,
        ]
    )


def test_random_programs_give_what_plain_tensors_do(tmp_path, device):
    """Every tensor on the way is compared, so that a change must show in its aliases, and in no other."""
    tensor = random_tensor((4, 6, 10), torch.int32)
    path = save({"w": tensor}, tmp_path / "model.safetensors")
    for seed in range(200):
        generator = random.Random(seed)
        pairs = [(lazy_tensors(path, ["w"])["w"], tensor.clone())]
        for _ in range(6):
            lazy, plain = generator.choice(pairs[-2:])
            step = random_step(generator, tuple(plain.shape))
            pairs.append((step(lazy), step(plain)))
        for lazy, plain in pairs:
            assert torch.equal(copied(lazy, device).cpu(), plain), seed


@pytest.mark.parametrize(
    "use",
    [
        lambda w: w.sum(0),
        lambda w: w[[2, 0]],
        lambda w: w[torch.tensor(1)],
        lambda w: w[True],
        lambda w: w.view(-1)[6:10].view(torch.int64),
        lambda w: torch.tensor(w.tolist()),
        lambda w: torch.from_numpy(w[1].numpy()),
        lambda w: torch.tensor(w[1, 2, 3].item()),
        lambda w: torch.from_dlpack(w[1]),
        lambda w: pickle.loads(pickle.dumps(w[1])),
        lambda w: copy.deepcopy(w[1]),
        lambda w: w[:1].squeeze_(0).t_()[3],
        lambda w: w[1].copy_(w[2]),
        lambda w: torch.add(w[0], 1, out=w[1]) + w[1],
        lambda w: torch.zeros(2, 16, 24).copy_(w[1]),
        lambda w: torch.zeros(24, 16, dtype=torch.float64).t().copy_(w[1]),
        lambda w: torch.nn.Parameter(w[1], requires_grad=False) + 1,
        torch.ops.aten.neg,
    ],
)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_other_uses_give_the_values(stack, use, mode):
    with mode():
        assert torch.equal(use(stack), use(STACK.clone()))


def test_a_wrong_shape_is_an_error(stack):
    with pytest.raises(RuntimeError, match="size"):
        torch.zeros(24, 16).copy_(stack[0])


def test_a_dispatch_mode_sees_each_copy_once(stack, read):
    """That is how vLLM tells when a layer that it quantizes is complete. Its first pass is on the meta device."""
    counts = []

    class Counter(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            if function is torch.ops.aten.copy_.default:
                counts.append(arguments[0].numel())
            return function(*arguments, **options or {})

    with Counter():
        copied(stack[0], "meta")
        assert read() == (0, 0)
        copied(stack[0], dtype=torch.float16)
        copied(stack.neg())
    assert counts == [384, 384, STACK.numel()]


def test_tensors_that_a_module_keeps_become_plain(stack):
    module = torch.nn.Linear(24, 16)
    with loading_into(module):
        module.weight.data = stack[0]
        module.bias = torch.nn.Parameter(stack[1])
        module.register_buffer("buffer", stack[2])
        module.attribute = stack[3]
    kept = [module.weight, module.bias, module.buffer, module.attribute]
    assert list(map(type, kept)) == [torch.nn.Parameter] * 2 + [torch.Tensor] * 2
    assert torch.equal(torch.stack(kept), STACK)


def test_the_next_layers_are_read_ahead_in_batches(layers, read, device, monkeypatch):
    calls = []
    for name in ("read", "start"):
        method = getattr(Model, name)
        monkeypatch.setattr(Model, name, lambda *given, method=method: calls.append(method) or method(*given))
    loaded = {name: copied(lazy[2:4], device) for name, lazy in layers.items()}
    assert_same(loaded, {name: tensor[2:4] for name, tensor in LAYERS.items()})
    assert read()[0] == sum(tensor.nbytes for tensor in loaded.values())
    assert len(calls) < len(LAYERS) / 2


def test_a_tensor_of_the_size_of_an_8b_models_mlp_is_read_ahead(tmp_path, monkeypatch):
    size, names = 112 << 20, [f"layers.{i}.up" for i in range(9)]
    places = {name: [i * size, (i + 1) * size] for i, name in enumerate(names)}
    header = json.dumps({name: {"dtype": "U8", "shape": [size], "data_offsets": places[name]} for name in names})
    path = tmp_path / "model.safetensors"
    path.write_bytes(len(header).to_bytes(8, "little") + header.encode())
    os.truncate(path, path.stat().st_size + len(names) * size)
    started, start = [], Model.start
    monkeypatch.setattr(Model, "start", lambda *given: started.append(True) or start(*given))
    parameter = torch.empty(size, dtype=torch.uint8)
    for lazy in lazy_tensors(path, names).values():
        parameter.copy_(lazy)
    assert started


@pytest.mark.parametrize("seed", range(4))
def test_wrong_guesses_cost_at_most_an_eighth(layers, read, device, seed):
    """Layers are skipped, as by a pipeline's stage, are cut in other ways, and come out of order."""
    generator = random.Random(seed)
    names = [name for name in LAYERS if generator.random() < 0.7]
    names[60:] = generator.sample(names[60:], len(names) - 60)
    rows = {name: generator.choice([0, 0, 0, 5]) for name in names}
    loaded = {name: copied(layers[name][row], device) for name, row in rows.items()}
    assert_same(loaded, {name: LAYERS[name][row] for name, row in rows.items()})
    assert read()[0] <= sum(tensor.nbytes for tensor in loaded.values()) * 9 / 8


@pytest.mark.parametrize(("free_mib", "place"), [(100, "cpu"), (1000, "cuda:0")])
def test_scratch_for_a_long_slice_is_on_the_host_if_the_gpu_is_nearly_full(monkeypatch, free_mib, place):
    gpu = SimpleNamespace(free_gpu_bytes=lambda: free_mib << 20)
    monkeypatch.setattr("headrace._slice_reader.Torch", lambda _: gpu)
    assert _place_for(64 << 20, "cuda:0") == place


def test_threads_may_copy_at_once(layers, device):
    with ThreadPoolExecutor(4) as pool:
        loaded = pool.map(lambda lazy: copied(lazy, device), layers.values())
    assert_same(dict(zip(LAYERS, loaded, strict=True)), LAYERS)


def test_a_file_that_takes_the_name_is_not_mixed_in(stack, tmp_path):
    headrace.save_safetensors({"stack": -STACK}, tmp_path / "model.safetensors")
    assert torch.equal(copied(stack), STACK)


def test_a_file_that_is_written_in_place_is_an_error(stack, tmp_path):
    with open(tmp_path / "model.safetensors", "r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(b"late")
    for use in (copied, torch.sum):
        with pytest.raises(OSError, match="changed") as caught:
            use(stack)
        assert caught.value.errno == errno.ESTALE


def test_a_tuple_inside_an_index_gathers(stack):
    destination = torch.zeros(3, 16, 24)
    destination[(0, 2), :] = stack[:2]
    assert torch.equal(destination[(0, 2), :], STACK[:2])
    assert torch.equal(stack[(0, 2), :], STACK[(0, 2), :])


def test_a_conversion_keeps_the_order_in_memory(stack):
    for cut in (lambda tensor: tensor[1].t(), lambda tensor: tensor[:, 2:5].permute(2, 0, 1)):
        converted, expected = cut(stack).half(), cut(STACK).half()
        assert (converted.stride(), torch.equal(converted, expected)) == (expected.stride(), True)


def test_a_parameter_that_a_module_keeps_stays_tied_and_keeps_its_attributes(stack):
    module = torch.nn.Module()
    with loading_into(module):
        module.first = module.second = torch.nn.Parameter(stack, requires_grad=False)
        module.first.output_dim = 1
    assert (module.first is module.second, type(module.first), module.first.output_dim) == (True, torch.nn.Parameter, 1)
    assert torch.equal(module.first, STACK)

"""The ranks of the jobs in test_checkpoint_jobs.py. Each is forked from one process that has imported PyTorch."""

import contextlib
import json
import os
import random
import resource
import shutil
import signal
import sys
from pathlib import Path

import checkpoints
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from checkpoints import bits, blank, holds, noise, training_state
from torch.distributed._shard.sharded_tensor import Shard as LocalShard
from torch.distributed._shard.sharded_tensor import init_from_local_shards
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

import headrace
from headrace.checkpoint import Reader, Writer, _data_files


def run(job, rank, ranks, scratch, variables, arguments):
    os.environ.update(variables, GLOO_SOCKET_IFNAME="lo")
    checkpoints.be_quiet()
    torch.set_num_threads(1)
    if ranks > 1:
        dist.init_process_group("gloo", init_method=f"file://{scratch}/rendezvous", rank=rank, world_size=ranks)

    def report(value):
        Path(scratch, f"{rank}.json").write_text(json.dumps(value))

    job(report, *arguments)


class LanguageModel(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = torch.nn.Embedding(50, 16)
        self.layers = torch.nn.ModuleList(
            torch.nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True) for _ in range(2)
        )
        self.head = torch.nn.Linear(16, 50)

    def forward(self, tokens):
        hidden = self.embedding(tokens[:, :-1])
        mask = torch.nn.Transformer.generate_square_subsequent_mask(hidden.shape[1], dtype=hidden.dtype)
        for layer in self.layers:
            hidden = layer(hidden, mask)
        return torch.nn.functional.cross_entropy(self.head(hidden).flatten(0, 1), tokens[:, 1:].flatten())


def batch_of(step):
    return torch.randint(50, (6, 9), generator=torch.Generator().manual_seed(step))


class Training:
    """FSDP2. The batch is the same for any number of ranks, so in float64 the losses are too."""

    def __init__(self, seed):
        torch.manual_seed(seed)
        self.model, self.step = LanguageModel().double(), 0
        mesh = init_device_mesh("cpu", (dist.get_world_size(),))
        for module in (*self.model.layers, self.model):
            fully_shard(module, mesh=mesh)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=0.02 / seed)

    def train(self):
        loss = self.model(batch_of(self.step).chunk(dist.get_world_size())[dist.get_rank()])
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.step += 1
        dist.all_reduce(loss := loss.detach())
        return loss.item() / dist.get_world_size()

    def state_dict(self):
        model, optimizer = get_state_dict(self.model, self.optimizer)
        return {"model": model, "optimizer": optimizer, "step": self.step}

    def load_state_dict(self, state):
        set_state_dict(self.model, self.optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"])
        self.step = state["step"]


def train_until_killed(report, path):
    class Killed(Writer):
        def write_data(self, plan, planner):
            written = super().write_data(plan, planner)
            if dist.get_rank() == 1:
                os.kill(os.getpid(), signal.SIGKILL)
            return written

    training, group = Training(seed=1), dist.new_group(backend="gloo")
    for _ in range(2):
        training.train()
    dcp.async_save({"job": training}, storage_writer=Writer(path), process_group=group)
    report([training.train() for _ in range(3)])
    saving = dcp.async_save({"job": training}, storage_writer=Killed(path), process_group=group)
    assert saving.exception() is not None


def resume(report, path):
    training = Training(seed=2)
    dcp.load({"job": training}, storage_reader=Reader(path))
    report([training.train() for _ in range(3)])
    dcp.save({"job": training}, storage_writer=Writer(path))


def reshard_and_fail(report, path):
    mesh, whole = init_device_mesh("cpu", (2,)), noise((301, 400))

    def sharded(tensor, placement):
        return {"t": distribute_tensor(tensor, mesh, [placement], src_data_rank=None)}

    checkpoints.save(sharded(whole, Shard(0)), path)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    if dist.get_rank() == 1:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
    try:
        dcp.save(sharded(whole + 1, Shard(0)), storage_writer=Writer(path))
    except dcp.CheckpointException as error:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        report(list(error.failures))
    for placement in (Shard(1), Replicate()):
        into = checkpoints.load(sharded(torch.zeros_like(whole), placement), path)
        assert bits(into["t"].full_tensor()) == bits(whole)

    rank = dist.get_rank()
    mine = whole[:300].chunk(2)[rank].clone()
    tensor = init_from_local_shards([LocalShard.from_tensor_and_offsets(mine, [150 * rank, 0], rank)], 300, 400)
    saving = dcp.async_save({"t": tensor}, storage_writer=Writer(path))
    mine.zero_()
    saving.result()
    assert holds(path, {"t": whole[:300]})


def _bytes_from_disk():
    return int(Path("/proc/self/io").read_text().split("read_bytes:")[1].split()[0])


def load_replicas(report, path):
    state = {str(seed): noise((1 << 20,), seed=seed) for seed in range(4)}
    checkpoints.save(state, path)
    into = blank(state)
    before = _bytes_from_disk()
    checkpoints.load(into, path)
    moved = sum(route.bytes_read for route in headrace.stats())
    report({"needed": 16 << 20, "disk": _bytes_from_disk() - before, "moved": moved})
    assert bits(into) == bits(state)

    state = {name: torch.full((9,), 1 + 2.0**-20) for name in "abcd"}
    checkpoints.save(state, path)
    dtype = torch.bfloat16 if dist.get_rank() == 0 else torch.float32  # It must not pass on what it has rounded.
    into = checkpoints.load({name: torch.zeros(9, dtype=dtype) for name in state}, path)
    assert bits(into) == bits({name: tensor.to(dtype) for name, tensor in state.items()})


def load_damaged_replicas(report, path):
    try:
        dcp.load(blank(training_state()), storage_reader=Reader(path))
    except dcp.CheckpointException as error:
        report(sorted({type(cause).__name__ for cause, _ in error.failures.values()}))


class _Overtaken(Reader):
    """The checkpoint is replaced after rank 0 has read the metadata, and before rank 1 does. The old files stay."""

    def read_metadata(self, *args, **kwargs):  # DCP looks for the name "kwargs".
        if dist.get_rank() == 0:
            metadata = super().read_metadata(*args, **kwargs)
            if metadata is None:  # DCP asks for the rank's own next.
                return None
            shutil.copytree(self.newer, self.folder, dirs_exist_ok=True)
        dist.barrier()
        return metadata if dist.get_rank() == 0 else super().read_metadata(*args, **kwargs)


def load_while_replaced(report, path, folder, newer):
    reader = _Overtaken(path)
    reader.folder, reader.newer = folder, newer
    try:
        report(f"step {_step_loaded_by(reader)}")
    except dcp.CheckpointException as error:
        report([cause.strerror for cause, _ in error.failures.values()])


def load_from_local_disks(report, folder):
    """One path leads each rank to a checkpoint of its own."""
    os.chdir(f"{folder}/{dist.get_rank()}")
    report(_step_loaded_by(Reader("/proc/self/cwd")))


def save_and_load_apart(report, path):
    state = training_state(dist.get_rank() + 1)
    dcp.save(state, storage_writer=Writer(path), use_collectives=False)
    dist.barrier()
    report(holds(path, state))


def load_from_stores(report, endpoints):
    state = {name: torch.zeros(1) for name in "ab"}
    checkpoints.load(state, "s3://bucket/run", client=headrace.S3Client(endpoints[dist.get_rank()]))
    report([tensor.item() for tensor in state.values()])


def load_tied_on_rank_0(report, path):
    state = {name: torch.zeros(1) for name in "abc"}
    if dist.get_rank() == 0:
        state["c"] = state["a"]
    report([tensor.item() for tensor in checkpoints.load(state, path).values()])


def _step_loaded_by(reader):
    state = blank(training_state())
    dcp.load(state, storage_reader=reader)
    return state["step"]


def _save_and_die(path, generation, at_event, delay):
    """Dies `delay` seconds after that many calls and returns, so also inside the engine. Gives their number."""
    events = 0

    def count(frame, *_):
        nonlocal events
        if frame.f_code.co_filename.endswith(("_commit.py", "_data_files.py", "_folder.py", "_engine.py")):
            events += 1
            if events == at_event:
                signal.setitimer(signal.ITIMER_REAL, delay)  # Nothing handles SIGALRM.

    state = training_state(generation)
    sys.setprofile(count)
    checkpoints.save(state, path)
    sys.setprofile(None)
    return events


def kill_saves(report, path, kills):
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    _data_files._LEAST_FILE_BYTES = 1
    chance, current, outcomes = random.Random(18), 0, {"old": 0, "new": 0}
    events = _save_and_die(path, 0, None, 0)
    generation = 0
    # Few kills fall after the commit, and which ones do depends on timing. So it goes on until one has.
    while sum(outcomes.values()) < (kills if min(outcomes.values()) else 15 * kills):
        generation += 1
        moment = (chance.randrange(1, events * 5 // 4), chance.choice([1e-6, chance.uniform(1e-5, 3e-3)]))
        if (child := os.fork()) == 0:
            status = 1
            with contextlib.suppress(Exception):
                status = _save_and_die(path, generation, *moment) and 0
            os._exit(status)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGALRM), (generation, status)
        loaded = checkpoints.load(blank(training_state()), path)
        # A store may yet carry out the commit of an earlier save that was killed.
        possible = range(current, generation + 1) if path.startswith("s3:") else (current, generation)
        assert loaded["step"] in (possible if status else (generation,)), (generation, moment)
        current = loaded["step"]
        assert bits(loaded) == bits(training_state(current)), (generation, moment)
        outcomes["new" if current == generation else "old"] += status != 0
    checkpoints.save(training_state(), path)
    report(outcomes)


def train_with_lightning(report, packages, folder):
    sys.path += [packages]
    import lightning
    from lightning.pytorch.strategies import ModelParallelStrategy

    dist.init_process_group("gloo", init_method=f"file://{folder}/rendezvous", rank=0, world_size=1)

    class Module(lightning.LightningModule):
        def __init__(self, seed):
            super().__init__()
            torch.manual_seed(seed)
            self.model, self.losses = LanguageModel(), []

        def configure_model(self):
            fully_shard(self.model, mesh=self.device_mesh["data_parallel"])

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), lr=0.02)

        def training_step(self, *_):
            loss = self.model(batch_of(self.global_step))
            self.losses.append(loss.item())
            return loss

    def fit(seed, epochs, **options):
        quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
        strategy = ModelParallelStrategy(data_parallel_size=1, tensor_parallel_size=1)
        trainer = lightning.Trainer(accelerator="cpu", devices=1, strategy=strategy, max_epochs=epochs, **quiet)
        trainer.fit(module := Module(seed), torch.utils.data.DataLoader(range(2)), **options)
        return trainer, module.losses

    headrace.patch_checkpoints()
    _, uninterrupted = fit(1, epochs=2)
    fit(1, epochs=1)[0].save_checkpoint(f"{folder}/saved")
    _, resumed = fit(2, epochs=2, ckpt_path=f"{folder}/saved")
    report([uninterrupted, resumed, sum(route.bytes_read for route in headrace.stats())])

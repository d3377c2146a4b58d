"""Checkpoints of real jobs: several ranks, kills, and Lightning."""

import importlib.util
import json
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import checkpoint_jobs as jobs
import outside
import pytest
import s3_servers
import torch
import torch.distributed.checkpoint as dcp
from checkpoints import QUIET, holds, record_of, save, stock_save, training_state, unnamed_files

from headrace.checkpoint import Writer

pytestmark = pytest.mark.filterwarnings(*QUIET)

PATIENCE = 200
WARM = multiprocessing.get_context("forkserver")
WARM.set_forkserver_preload(["headrace.checkpoint", "torch._dynamo", "torch.distributed.fsdp"])


def run(job, ranks, *arguments, exit_codes=None):
    """Gives what each rank reported."""
    with tempfile.TemporaryDirectory() as scratch:
        shared = (ranks, scratch, dict(os.environ), arguments)
        processes = [WARM.Process(target=jobs.run, args=(job, rank, *shared)) for rank in range(ranks)]
        try:
            for process in processes:
                process.start()
            for process in processes:
                process.join(PATIENCE)
            assert [process.exitcode for process in processes] == (exit_codes or [0] * ranks)
        finally:
            for process in processes:
                process.kill()
        return [json.loads(Path(scratch, f"{rank}.json").read_text()) for rank in range(ranks)]


@pytest.fixture(params=["folder", "store"])
def place(request, tmp_path):
    """The checkpoint's path or URL, and the folder that has its files."""
    if request.param == "folder":
        return str(tmp_path), tmp_path
    return f"s3://bucket/{tmp_path.name}", request.getfixturevalue("bucket") / tmp_path.name


def test_fsdp_killed_during_a_save_on_2_ranks_resumes_on_3_with_the_same_losses(place):
    path, folder = place
    expected, _ = run(jobs.train_until_killed, 2, path, exit_codes=[0, -signal.SIGKILL])
    assert unnamed_files(folder)
    for losses in run(jobs.resume, 3, path):
        assert losses == pytest.approx(expected, rel=1e-9)
    assert not unnamed_files(folder)


def test_one_ranks_failure_leaves_the_old_checkpoint_for_any_sharding(tmp_path):
    assert run(jobs.reshard_and_fail, 2, str(tmp_path)) == [[1], [1]]
    assert not unnamed_files(tmp_path)


def test_replicas_on_a_host_read_storage_once(place):
    path, _ = place
    reports = run(jobs.load_replicas, 3, path)
    read = sum(report["moved" if path.startswith("s3:") else "disk"] for report in reports)
    if read == 0:
        pytest.skip("the kernel counts no reads from this file system")
    assert read <= 1.1 * reports[0]["needed"]


def test_a_replica_that_finds_damage_leaves_none_waiting(bucket):
    save(training_state(), "s3://bucket/replicas")
    file, offset, length = record_of(bucket / "replicas", "model.embedding")
    s3_servers.flip_a_bit(file, offset + length // 2)
    assert run(jobs.load_damaged_replicas, 2, "s3://bucket/replicas") == [["DamagedFileError"]] * 2


@pytest.mark.parametrize("was_shared", [True, False])
def test_ranks_that_read_the_metadata_of_two_saves_do_not_mix_them(place, tmp_path_factory, was_shared):
    path, folder = place
    newer = tmp_path_factory.mktemp("newer")
    dcp.save(training_state(1), storage_writer=Writer(path), use_collectives=was_shared)
    save(training_state(2), newer)
    cause = "the checkpoint was replaced while the ranks were opening it; load it again"
    assert run(jobs.load_while_replaced, 2, path, folder, newer) == [[cause]] * 2


def test_ranks_may_find_different_checkpoints_at_one_path(tmp_path):
    for rank in range(2):
        save(training_state(rank + 1), tmp_path / str(rank))
    assert run(jobs.load_from_local_disks, 2, tmp_path) == [1, 2]


def test_ranks_that_saved_without_collectives_each_get_their_own_tensors(place):
    path, folder = place
    assert run(jobs.save_and_load_apart, 2, path) == [True, True]
    assert not list(folder.glob("*.pending"))


def test_ranks_may_have_one_url_on_different_stores_with_no_save_id_to_tell(bucket, tmp_path):
    with s3_servers.headrace(os.environ["HEADRACE_BIN"], tmp_path) as other:
        for value, folder in enumerate([bucket / "run", other.bucket_folder / "run"]):
            stock_save({name: torch.full((1,), value + 1.0) for name in "ab"}, folder)
            metadata = pickle.loads((folder / ".metadata").read_bytes())
            del metadata.storage_meta
            (folder / ".metadata").write_bytes(pickle.dumps(metadata))
        assert run(jobs.load_from_stores, 2, [os.environ["AWS_ENDPOINT_URL"], other.url]) == [[1, 1], [2, 2]]


def test_a_replica_does_not_pass_on_what_a_tied_tensor_has_overwritten(bucket):
    save({name: torch.full((1,), value + 1.0) for value, name in enumerate("abc")}, "s3://bucket/tied")
    assert run(jobs.load_tied_on_rank_0, 2, "s3://bucket/tied")[1] == [1, 2, 3]


def test_no_kill_tears_or_loses_a_checkpoint(place):
    path, folder = place
    (outcomes,) = run(jobs.kill_saves, 1, path, 40 if path.startswith("s3:") else 200)
    assert min(outcomes.values()) > 0
    assert not unnamed_files(folder)


def test_lightning_saves_and_resumes_through_the_patch(tmp_path):
    try:
        packages = "" if importlib.util.find_spec("lightning") else str(outside.lightning())
    except outside.Unavailable as cause:
        outside.skip_or_fail(f"cannot install Lightning: {cause}")
    ((uninterrupted, resumed, bytes_read),) = run(jobs.train_with_lightning, 1, packages, str(tmp_path))
    assert resumed == uninterrupted[2:] != []
    assert list((tmp_path / "saved").glob("*.headrace-*.distcp"))
    assert bytes_read > 50_000


def test_python_exits_only_once_a_background_save_is_whole(tmp_path):
    program = """
import sys, threading, checkpoints, torch.distributed.checkpoint as dcp
class Late(dcp.DefaultSavePlanner):
    def create_local_plan(self):
        while not sys.modules["concurrent.futures.thread"]._shutdown:
            threading.Event().wait(0.01)
        return super().create_local_plan()
dcp.async_save(checkpoints.training_state(4), storage_writer=checkpoints.Writer(sys.argv[1]), planner=Late())
"""
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", program, tmp_path], env=variables, check=True, timeout=PATIENCE)
    assert holds(tmp_path, training_state(4))

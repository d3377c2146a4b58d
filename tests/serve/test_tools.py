"""The AWS CLI, s5cmd, rclone and s3torchconnector, with their own defaults."""

import hashlib
import os
import shutil
import subprocess

import outside
import pytest
from served import ACCESS_KEY, MIB, PATIENCE, SECRET_KEY, noise

FILES = {"empty": b"", "a b+c&é.txt": b"odd name", "deep/er/small": noise(1000), "large": noise(11 * MIB)}
WRITTEN_NS = 1_700_000_000_123_456_789


def contents_of(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".headrace" not in str(path.relative_to(folder)))
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@pytest.fixture
def source(folder):
    """Old files. S3 gives times in whole seconds, so a file uploaded in the second of its writing looks newer."""
    for name, data in FILES.items():
        path = folder / "source" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        os.utime(path, ns=(WRITTEN_NS, WRITTEN_NS))
    return folder / "source"


def tool(program, folder, *options, **variables):
    keys = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
    environment = os.environ | keys | {"HOME": str(folder), "AWS_DEFAULT_REGION": "us-east-1"} | variables

    def run(*arguments):
        command = [program, *options, *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_aws_cli(server, folder, source):
    aws = tool(outside.program("aws"), folder, "--endpoint-url", server.url, "s3")
    aws("mb", "s3://aws")
    aws("sync", source, "s3://aws/one")
    assert aws("sync", source, "s3://aws/one") == ""
    aws("mv", "--recursive", "s3://aws/one", "s3://aws/two")
    assert contents_of(server.root / "aws/two") == FILES
    aws("sync", "s3://aws/two", folder / "back")
    assert contents_of(folder / "back") == FILES
    assert aws("sync", "--exact-timestamps", "s3://aws/two", folder / "back") == ""
    aws("rb", "--force", "s3://aws")
    assert not (server.root / "aws").exists()


def test_s5cmd(server, folder, source):
    s5cmd = tool(outside.program("s5cmd"), folder, "--endpoint-url", server.url, "--retry-count", "0")
    s5cmd("mb", "s3://s5cmd")
    s5cmd("cp", "--part-size", "5", f"{source}/", "s3://s5cmd/one/")
    s5cmd("mv", "s3://s5cmd/one/*", "s3://s5cmd/two/")
    assert s5cmd("ls", "s3://s5cmd/").split() == ["DIR", "two/"]
    s5cmd("cp", "--part-size", "5", "s3://s5cmd/two/*", f"{folder}/back/")
    assert contents_of(folder / "back") == FILES
    s5cmd("rm", "s3://s5cmd/*")
    s5cmd("rb", "s3://s5cmd")
    assert not (server.root / "s5cmd").exists()


def test_rclone(server, folder, source):
    settings = {"TYPE": "s3", "PROVIDER": "Other", "ENDPOINT": server.url, "UPLOAD_CUTOFF": "5M"}
    settings |= {"ACCESS_KEY_ID": ACCESS_KEY, "SECRET_ACCESS_KEY": SECRET_KEY}
    variables = {f"RCLONE_CONFIG_S_{name}": value for name, value in settings.items()}
    rclone = tool(outside.program("rclone"), folder, "--retries", "1", "--low-level-retries", "1", **variables)
    rclone("sync", source, "s:rclone/one")
    rclone("check", source, "s:rclone/one")
    rclone("move", "s:rclone/one", "s:rclone/two")
    (server.root / "rclone/two/outside").write_bytes(b"put there")
    rclone("copy", "s:rclone/two", folder / "back")
    assert contents_of(folder / "back") == FILES | {"outside": b"put there"}
    assert (folder / "back/large").stat().st_mtime_ns == (source / "large").stat().st_mtime_ns
    rclone("purge", "s:rclone")
    assert not (server.root / "rclone").exists()


READ_A_DATASET = """
import hashlib, sys, torch
from s3torchconnector import S3Checkpoint, S3ClientConfig, S3IterableDataset, S3MapDataset

where = {"region": "us-east-1", "endpoint": sys.argv[1], "s3client_config": S3ClientConfig(force_path_style=True)}
samples = [{sample.key: sample.read() for sample in kind.from_prefix("s3://torch/set/", **where)}
           for kind in (S3IterableDataset, S3MapDataset)]
with S3Checkpoint(**where).writer("s3://torch/samples.pt") as writer:
    torch.save(samples, writer)
with S3Checkpoint(**where).reader("s3://torch/samples.pt") as reader:
    assert torch.load(reader, weights_only=False) == samples
for key, data in samples[0].items():
    assert samples[1][key] == data
    print(key, hashlib.md5(data).hexdigest())
"""


def test_s3torchconnector(server, folder, source):
    """It is built on AWS's CRT, which reads by ranges and writes in parts."""
    shutil.copytree(source, server.root / "torch/set")
    packages = next(outside.prefix_of("s3torchconnector").glob("lib/python*/site-packages"))
    python = tool(outside.torch_python(), folder, PYTHONPATH=str(packages))
    told = python("-c", READ_A_DATASET, server.url).splitlines()
    assert told == [f"set/{name} {hashlib.md5(data).hexdigest()}" for name, data in sorted(FILES.items())]

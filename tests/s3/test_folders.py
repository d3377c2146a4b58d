"""headrace copy -r to, from and between stores."""

import itertools
import signal
import struct
import tempfile
import zlib
from hashlib import md5
from pathlib import Path

import listed_store
import outside
import pytest
import s3_servers

import scripted_file
from program import MIB, deliver, finish, random_bytes
from trees import MODEL, copy_tree, failures, make_tree, read_tree, small_files, with_outcome

SMALL_PARTS = {"HEADRACE_S3_PART_SIZE": "5m", "HEADRACE_S3_CONNECTIONS": "2"}


@pytest.fixture(scope="module")
def minio():
    with tempfile.TemporaryDirectory(prefix="headrace-") as name, s3_servers.minio(Path(name)) as server:
        yield server


def boto_of(server):
    boto3 = outside.module("boto3")
    session = boto3.Session(s3_servers.ACCESS_KEY, s3_servers.SECRET_KEY, region_name="us-east-1")
    config = boto3.session.Config(proxies={}, request_checksum_calculation="when_required")
    return session.client("s3", endpoint_url=server.url, config=config)


def with_last_bit_flipped(data):
    return data[:-1] + bytes([data[-1] ^ 1])


@pytest.mark.parametrize(("store", "checksum"), [("served", "crc32"), ("minio", "sha256"), ("minio", "md5")])
def test_every_direction_copies_once_and_then_only_what_differs(program, folder, request, store, checksum):
    env = request.getfixturevalue(store).variables | SMALL_PARTS | {"HEADRACE_S3_CHECKSUM": checksum}
    model = make_tree(folder / "model", MODEL)
    places = [f"{model}/", f"s3://bucket/{checksum}/", f"s3://bucket/{checksum}-again/", f"{folder}/back/"]

    def assert_each_step_copies(expected):
        for source, destination in itertools.pairwise(places):
            result = copy_tree(program, source, destination, env=env)
            assert with_outcome(result, "copied") == set(expected)
            assert with_outcome(result, "skipped") == set(MODEL) - set(expected)
        assert read_tree(folder / "back") == read_tree(model)

    assert_each_step_copies(MODEL)
    assert_each_step_copies([])
    changed = {name: with_last_bit_flipped(MODEL[name]) for name in ("config.json", "model.safetensors")}
    make_tree(model, changed)
    assert_each_step_copies(changed)


def ending_in_its_crc(data):
    """All such files have one CRC-32."""
    return data + struct.pack("<I", zlib.crc32(data))


@pytest.mark.parametrize("store", ["served", "minio"])
def test_an_equal_crc_proves_nothing(program, folder, request, store):
    server = request.getfixturevalue(store)
    places = [f"{folder}/source/", "s3://bucket/crc/", "s3://bucket/crc-again/", f"{folder}/back/"]
    whole = {"single": random_bytes(1000), "multipart": random_bytes(6 * MIB)}
    for files in whole, {name: with_last_bit_flipped(data) for name, data in whole.items()}:
        make_tree(folder / "source", {name: ending_in_its_crc(data) for name, data in files.items()})
        for source, destination in itertools.pairwise(places):
            for outcome in "copied", "skipped":
                assert copy_tree(program, source, destination, env=server.variables | SMALL_PARTS)[outcome] == 2
        assert read_tree(folder / "back") == read_tree(folder / "source")

    # What lets a second run read no object.
    data = read_tree(folder / "source")
    parts = md5(data["multipart"][: 5 * MIB]).digest() + md5(data["multipart"][5 * MIB :]).digest()
    for name, etag in ("single", md5(data["single"]).hexdigest()), ("multipart", f"{md5(parts).hexdigest()}-2"):
        assert boto_of(server).head_object(Bucket="bucket", Key=f"crc/{name}")["ETag"] == f'"{etag}"'


def test_a_second_run_reads_no_object(program, served, folder):
    env = served.variables | SMALL_PARTS
    places = [f"{make_tree(folder / 'model', MODEL)}/", "s3://bucket/a/", "s3://bucket/b/", f"{folder}/back/"]
    for source, destination in itertools.pairwise(places):
        copy_tree(program, source, destination, env=env)
    for index, prefix in enumerate("ab"):
        for name in "config.json", "model.safetensors":
            s3_servers.flip_a_bit(served.bucket_folder / prefix / name, index)  # A reader would find that it differs.
    for source, destination in itertools.pairwise(places):
        assert copy_tree(program, source, destination, env=env)["skipped"] == len(MODEL)


def test_no_object_is_skipped_for_a_file_behind_a_link(program, served, folder):
    make_tree(served.bucket_folder / "p", {"sub/a": b"same"})
    make_tree(folder, {"elsewhere/a": b"same", "out/other": b""})
    (folder / "out/sub").symlink_to("../elsewhere")
    result = copy_tree(program, "s3://bucket/p/", folder / "out", env=served.variables, status=1)
    assert "is a symbolic link" in failures(result)["sub/a"]


@pytest.mark.parametrize("algorithm", [None, "CRC32", "SHA256"])
@pytest.mark.parametrize("sizes", [(6 * MIB, 9), (5 * MIB, 5 * MIB + 1, 9)], ids=["even", "uneven"])
def test_another_client_s_parts_are_matched_without_reading_them(program, served, folder, algorithm, sizes):
    data = random_bytes(sum(sizes))
    boto, asked = boto_of(served), {"ChecksumAlgorithm": algorithm} if algorithm else {}
    upload = {"Bucket": "bucket", "Key": "p/shard"}
    upload["UploadId"] = boto.create_multipart_upload(**upload, **asked)["UploadId"]
    parts = []
    for index, size in enumerate(sizes):
        answer = boto.upload_part(**upload, **asked, PartNumber=index + 1, Body=data[sum(sizes[:index]) :][:size])
        kept = ("ETag", f"Checksum{algorithm}")
        parts.append({"PartNumber": index + 1} | {name: answer[name] for name in kept if name in answer})
    boto.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts})
    s3_servers.flip_a_bit(served.bucket_folder / "p/shard", 0)  # Whoever read it would find that it differs.

    source = make_tree(folder / "source", {"shard": data})
    assert copy_tree(program, f"{source}/", "s3://bucket/p/", env=served.variables)["skipped"] == 1
    make_tree(source, {"shard": with_last_bit_flipped(data)})
    assert copy_tree(program, f"{source}/", "s3://bucket/p/", env=served.variables)["copied"] == 1


def test_objects_with_no_checksum_are_compared_by_their_bytes(program, served, folder):
    stored = make_tree(served.bucket_folder / "plain", MODEL)
    changed = {"model.safetensors": with_last_bit_flipped(MODEL["model.safetensors"])}
    for destination in folder / "out", "s3://bucket/out/":
        make_tree(stored, MODEL)
        assert copy_tree(program, "s3://bucket/plain/", destination, env=served.variables)["verified"] is False
        make_tree(stored, changed)
        result = copy_tree(program, "s3://bucket/plain/", destination, env=served.variables)
        assert with_outcome(result, "copied") == set(changed)
    assert copy_tree(program, f"{folder}/out/", "s3://bucket/plain/", env=served.variables)["skipped"] == len(MODEL)


def test_a_damaged_object_fails_alone(program, served, folder):
    env = served.variables | SMALL_PARTS
    copy_tree(program, make_tree(folder / "model", MODEL), "s3://bucket", env=env)
    damaged = {"config.json", "model.safetensors"}
    for name in damaged:
        s3_servers.flip_a_bit(served.bucket_folder / "model" / name, 1)
    failed = failures(copy_tree(program, "s3://bucket/model/", folder / "out", env=env, status=1))
    assert {name for name, message in failed.items() if "does not match" in message} == damaged
    assert set(read_tree(folder / "out")) == set(MODEL) - damaged


def test_a_signal_aborts_the_uploads_in_progress(program, served, folder):
    source = make_tree(folder / "source", {})
    boto = boto_of(served)
    with scripted_file.mounted(folder / "scripted", random_bytes(40 * MIB)) as slow:
        (source / "slow").symlink_to(slow.path)
        start = program.start("copy", "-r", source, "s3://bucket/", env=served.variables | SMALL_PARTS)
        with slow.held_halfway(start) as (process, release):
            assert len(boto.list_multipart_uploads(Bucket="bucket")["Uploads"]) == 1
            deliver(process, signal.SIGTERM)
            release()
            outcome = finish(process)
    assert (outcome.status, outcome.stderr) == (143, "headrace: error: stopped by SIGTERM\n")
    assert "Uploads" not in boto.list_multipart_uploads(Bucket="bucket")
    assert "Contents" not in boto.list_objects_v2(Bucket="bucket")


def test_a_name_with_no_slash_is_a_prefix_or_an_object(program, served, folder):
    make_tree(served.bucket_folder, {"llama/a": b"1", "llama-2/b": b"2", "card": b"3"})
    copy_tree(program, "S3://bucket/llama", "s3://bucket/card", folder / "out", env=served.variables)
    assert read_tree(folder / "out") == {"llama/a": b"1", "card": b"3"}


def test_metadata_goes_along(program, served):
    boto = boto_of(served)
    boto.put_object(Bucket="bucket", Key="a/x", Body=b"{}", ContentType="application/json", Metadata={"by": "me"})
    copy_tree(program, "s3://bucket/a/", "s3://bucket/b", env=served.variables)
    head = boto.head_object(Bucket="bucket", Key="b/x")
    assert (head["ContentType"], head["Metadata"]) == ("application/json", {"by": "me"})


@pytest.mark.parametrize(
    ("operands", "cause"),
    [
        (["s3://bucket/none/", "out"], "there is no object under"),
        (["s3://bucket/a/", "s3://bucket/a/inner/"], "into itself"),
        (["s3://bucket/a/", "s3://no-such-bucket/"], "NoSuchBucket"),
    ],
)
def test_bad_operands_fail_once(program, served, folder, operands, cause):
    make_tree(served.bucket_folder / "a", small_files(3))
    outcome = program.run("copy", "-r", *operands, cwd=folder, env=served.variables)
    assert (outcome.status, outcome.stderr.count("error:")) == (1, 1)
    assert cause in outcome.stderr
    assert not (folder / "out").exists()


def test_no_key_leads_outside(program, folder):
    bad = ["../escaped", "a/../../escaped", f"{folder}/absolute", "a//b", "./c", "..", "nul\0.txt", "data/"]
    objects = {f"p/{name}": b"x" for name in [*bad, "good", "..dots", "back\\slash"]}
    objects |= dict.fromkeys(["p/", "p/hollow/", "p/../made/"], b"")
    with listed_store.serving(objects) as store:
        result = copy_tree(program, "s3://bucket/p/", folder / "out", env=store.variables, status=1)
        assert set(failures(result)) == {*bad, "../made"}
        result = copy_tree(program, "--dry-run", "s3://bucket/p/", "s3://bucket/q/", env=store.variables, status=1)
        assert set(failures(result)) == {"../escaped", "a/../../escaped", "..", "data/", "../made"}
    made = {str(path.relative_to(folder)) for path in folder.rglob("*")}
    assert made == {"out", "out/good", "out/..dots", "out/back\\slash", "out/hollow"}


@pytest.mark.parametrize("page_size", [1, 2, 1000])
def test_of_a_key_that_is_a_folder_too_the_folder_is_kept(program, folder, page_size):
    kept = {"a-1": b"1", "a.b": b"2", "a/b": b"3", "mark/c": b"4"}
    with listed_store.serving(kept | {"a": b"file", "mark": b""}, page_size) as store:
        result = copy_tree(program, "s3://bucket", folder, env=store.variables, status=1)
    assert set(failures(result)) == {"a"}
    assert read_tree(folder) == kept


def test_a_small_object_takes_one_request(program, folder):
    with listed_store.serving(small_files(30), page_size=7) as store:
        for method, outcome in ("GET", "copied"), ("HEAD", "skipped"):
            store.requests.clear()
            assert copy_tree(program, "s3://bucket/", folder, env=store.variables)[outcome] == 30
            assert sorted(request for request in store.requests if request[1]) == [
                (method, key) for key in sorted(store.objects)
            ]


def test_a_listing_that_goes_round_is_an_error(program, folder):
    with listed_store.serving(small_files(9), page_size=1, tokens_wrap_at=5) as store:
        result = copy_tree(program, "--dry-run", "s3://bucket/", folder, env=store.variables, status=1)
    assert "circle" in result["error"]["message"]


def test_the_listing_is_read_only_as_far_as_the_copy_has_come(program, folder):
    """So memory does not grow with the count. Here nobody reads the output, which holds the copy up."""
    with listed_store.serving(small_files(12_000)) as store:
        arguments = ("copy", "-r", "--dry-run", "--json", "s3://bucket/", folder)
        with program.start(*arguments, env=store.variables) as process:
            assert "would_copy" in process.stdout.read(1000)
            assert len(store.requests) < 8

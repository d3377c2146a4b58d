"""Buckets, objects and multipart uploads, through boto3."""

import datetime
import hashlib
import io
import os

import pytest
from served import KIB, MIB, b64, noise, refused

PART = noise(5 * MIB)


def md5(data):
    return hashlib.md5(data).hexdigest()


def test_a_bucket_is_a_folder(server):
    s3 = server.s3
    s3.create_bucket(Bucket="made", CreateBucketConfiguration={"LocationConstraint": "eu-west-1"})
    s3.create_bucket(Bucket="made")
    (server.root / "models--Org--Name").mkdir()
    (server.root / ".hidden").mkdir()
    (server.root / "a-file").touch()
    names = {entry["Name"] for entry in s3.list_buckets()["Buckets"]}
    assert names >= {"made", "models--Org--Name"}
    assert not names & {".hidden", "a-file"}
    assert s3.get_bucket_location(Bucket="made")["LocationConstraint"] is None

    s3.put_object(Bucket="made", Key="a/b", Body=b"x")
    with refused("BucketNotEmpty"):
        s3.delete_bucket(Bucket="made")
    assert s3.get_object(Bucket="made", Key="a/b")["Body"].read() == b"x"
    s3.delete_object(Bucket="made", Key="a/b")
    (server.root / "made/left/empty").mkdir(parents=True)
    s3.delete_bucket(Bucket="made")
    assert not (server.root / "made").exists()
    with refused("NoSuchBucket"):
        s3.put_object(Bucket="made", Key="k", Body=b"x")
    with refused("InvalidBucketName"):
        s3.create_bucket(Bucket="Not_Valid")
    with refused("BucketAlreadyExists"):
        s3.create_bucket(Bucket="a-file")


@pytest.mark.parametrize("size", [0, 1, 32 * KIB, 32 * KIB + 1, 32 * KIB + 2, 256 * KIB, 3 * MIB + 17])
def test_an_object_is_an_ordinary_file(bucket, size):
    data = noise(size)
    assert bucket.put("a/b/c", data)["ETag"] == f'"{md5(data)}"'
    assert (bucket.folder / "a/b/c").read_bytes() == data
    assert bucket.get("a/b/c") == data
    head = bucket.head_object(Key="a/b/c")
    assert (head["ContentLength"], head["ETag"]) == (size, f'"{md5(data)}"')


@pytest.mark.parametrize(
    "key", ["a b+c", "%2F%", "ü/日本/🙂", "<&>\"'", "?#;=", "a\\b", " ", "x\ny\r\x01", "...", "-rf"]
)
def test_odd_keys_stay_as_they_are(bucket, key):
    bucket.put(key, b"data")
    bucket.copy_object(Key=f"copy/{key}", CopySource={"Bucket": bucket.name, "Key": key})
    assert (bucket.folder / key).read_bytes() == bucket.get(f"copy/{key}") == b"data"
    assert bucket.keys() == sorted([key, f"copy/{key}"], key=str.encode)


def test_metadata_comes_back_and_goes_with_the_object(bucket):
    headers = {"ContentType": "text/x; a=b", "CacheControl": "no-store", "ContentEncoding": "gzip, br"}
    headers["Metadata"] = {"colour": "deep red", "empty": "", "long": "%" * 2000}
    bucket.put("k", b"1", **headers)
    assert bucket.head_object(Key="k").items() >= headers.items()
    assert bucket.get_object(Key="k", ResponseContentType="a/b")["ContentType"] == "a/b"
    bucket.put("k", b"2")
    assert bucket.head_object(Key="k")["Metadata"] == {}
    assert bucket.leftovers("records") == []
    with refused("MetadataTooLarge"):
        bucket.put("k", b"3", Metadata={"a": "x" * 2048})


def test_a_file_from_outside_has_an_etag_that_follows_it(bucket):
    path = bucket.folder / "k"
    seen = [bucket.put("k", b"first", Metadata={"of": "first"})["ETag"]]
    for text in [b"other", b"third"]:
        with path.open("r+b") as file:
            file.write(text)
        reply = bucket.get_object(Key="k", ChecksumMode="ENABLED")
        assert (reply["Body"].read(), reply["Metadata"]) == (text, {})
        assert "ChecksumCRC32" not in reply
        assert reply["ETag"] not in seen
        assert reply["ETag"].endswith('-1"')
        assert bucket.list_objects_v2()["Contents"][0]["ETag"] == reply["ETag"]
        seen.append(reply["ETag"])
        os.utime(path, ns=(0, len(seen)))


def test_a_time_is_cut_to_the_second_in_headers_and_listings(bucket):
    bucket.put("k")
    os.utime(bucket.folder / "k", ns=(0, 1_700_000_000_999_000_000))
    assert bucket.head_object(Key="k")["LastModified"].timestamp() == 1_700_000_000
    assert bucket.list_objects_v2()["Contents"][0]["LastModified"].timestamp() == 1_700_000_000


def test_ranges_and_conditions(bucket):
    data = noise(100 * KIB)
    etag = bucket.put("k", data)["ETag"]
    reply = bucket.get_object(Key="k", Range="bytes=7-70006", IfMatch=etag)
    assert (reply["ContentRange"], reply["Body"].read()) == (f"bytes 7-70006/{len(data)}", data[7:70007])
    assert bucket.get("k", Range="bytes=-5") == data[-5:]
    assert bucket.send("GET", "k", headers={"Range": "bytes=0-0", "If-Range": '"other"'}).body == data
    with refused("InvalidRange"):
        bucket.get("k", Range=f"bytes={len(data)}-")
    with refused("PreconditionFailed"):
        bucket.get("k", IfMatch='"other"')
    with refused("304"):
        bucket.get("k", IfNoneMatch=etag)
    with refused("PreconditionFailed"):
        bucket.get("k", IfUnmodifiedSince=datetime.datetime(2001, 1, 1))


def test_a_range_of_an_empty_object_is_told_the_size(bucket):
    bucket.put("k")
    reply = bucket.send("GET", "k", headers={"Range": "bytes=0-8388607"})
    assert reply.status == 416
    assert b"<ActualObjectSize>0</ActualObjectSize>" in reply.body


def test_conditional_writes(bucket):
    etag = bucket.put("k", b"1", IfNoneMatch="*")["ETag"]
    for condition in [{"IfNoneMatch": "*"}, {"IfMatch": '"other"'}]:
        with refused("PreconditionFailed"):
            bucket.put("k", b"2", **condition)
    with refused("NoSuchKey"):
        bucket.put("absent", b"2", IfMatch=etag)
    bucket.put("k", b"3", IfMatch=etag)
    with refused("PreconditionFailed"):
        bucket.delete_object(Key="k", IfMatch=etag)
    assert bucket.get("k") == b"3"


def test_a_delete_may_depend_on_the_size_and_the_time(bucket):
    for key in "ab":
        bucket.put(key, b"data")
    times = {key: bucket.head_object(Key=key)["LastModified"] for key in "ab"}
    for name, wrong in [("Size", 5), ("LastModifiedTime", times["a"].replace(year=2000))]:
        with refused("PreconditionFailed"):
            bucket.delete_object(Key="a", **{f"IfMatch{name}": wrong})
        errors = bucket.delete_objects(Delete={"Objects": [{"Key": "b", name: wrong}]})["Errors"]
        assert errors[0]["Code"] == "PreconditionFailed"
    assert bucket.send("DELETE", "a", headers={"x-amz-if-match-size": "four"}).code == "InvalidArgument"
    bucket.delete_object(Key="a", IfMatchSize=4, IfMatchLastModifiedTime=times["a"])
    bucket.delete_objects(Delete={"Objects": [{"Key": "b", "Size": 4, "LastModifiedTime": times["b"]}]})
    assert bucket.keys() == []


def test_copies(bucket):
    source = {"Bucket": bucket.name, "Key": "k"}
    etag = bucket.put("k", b"data", Metadata={"a": "1"})["ETag"]
    assert bucket.copy_object(Key="same", CopySource=source)["CopyObjectResult"]["ETag"] == etag
    assert bucket.head_object(Key="same")["Metadata"] == {"a": "1"}
    with refused("InvalidRequest"):
        bucket.copy_object(Key="k", CopySource=source)
    with refused("PreconditionFailed"):
        bucket.copy_object(Key="no", CopySource=source, CopySourceIfNoneMatch=etag)
    bucket.copy_object(Key="k", CopySource=source, MetadataDirective="REPLACE", Metadata={"b": "2"})
    assert (bucket.get("k"), bucket.head_object(Key="k")["Metadata"]) == (b"data", {"b": "2"})

    (bucket.folder / "k").write_bytes(PART)
    result = bucket.copy_object(Key="hashed", CopySource=source, ChecksumAlgorithm="SHA1")["CopyObjectResult"]
    assert (result["ETag"], result["ChecksumSHA1"]) == (f'"{md5(PART)}"', b64(hashlib.sha1(PART).digest()))
    assert bucket.get("hashed") == PART


def test_deleting_leaves_no_folders_and_takes_no_more_than_was_named(bucket):
    for key in ["a/b/1", "a/b/2", "a/c", " ", "x\r\ny"]:
        bucket.put(key)
    bucket.delete_object(Key="a")
    bucket.delete_object(Key="a/")
    named = ["a/b/1", "a/b/2", "absent", " ", "x\r\ny", "../out"]
    result = bucket.delete_objects(Delete={"Objects": [{"Key": key} for key in named]})
    assert [entry["Key"] for entry in result["Deleted"]] == named[:-1]
    assert [(entry["Key"], entry["Code"]) for entry in result["Errors"]] == [("../out", "InvalidObjectName")]
    assert bucket.keys() == ["a/c"]
    assert not (bucket.folder / "a/b").exists()


def test_a_key_that_ends_in_a_slash_keeps_its_folder(bucket):
    bucket.put("d/", Metadata={"mode": "755"})
    bucket.put("d/k")
    assert bucket.keys() == ["d/", "d/k"]
    bucket.delete_object(Key="d/k")
    assert bucket.head_object(Key="d/")["Metadata"] == {"mode": "755"}
    bucket.delete_object(Key="d/")
    assert not (bucket.folder / "d").exists()


def test_keys_that_a_file_system_cannot_hold(bucket):
    bucket.put("file", b"1")
    bucket.put("folder/k", b"2")
    for key, code in {
        "file/k": "ObjectNameConflict",
        "folder": "ObjectNameConflict",
        "a//b": "InvalidObjectName",
        "/a": "InvalidObjectName",
        "a\0b": "InvalidObjectName",
        "x" * 256: "KeyTooLongError",
        "x/" * 512 + "x": "KeyTooLongError",
    }.items():
        with refused(code):
            bucket.put(key, b"3")
        with refused("NoSuchKey"):
            bucket.get(key)
    assert bucket.keys() == ["file", "folder/k"]
    (bucket.folder / "empty/inside").mkdir(parents=True)
    bucket.put("empty", b"4")
    bucket.put("x/" * 511 + "xx", b"5")
    assert bucket.get("empty") + bucket.get("x/" * 511 + "xx") == b"45"
    bucket.delete_object(Key="x/" * 511 + "xx")


@pytest.mark.parametrize("operation", ["list_objects", "list_objects_v2"])
def test_paging(bucket, operation):
    for key in ["a", "a b/1", "a+/1", "a+/2", "b/c/d", "b0", "é"]:
        bucket.put(key)
    paginator = bucket.s3.get_paginator(operation)
    pages = list(paginator.paginate(Bucket=bucket.name, Delimiter="/", PaginationConfig={"PageSize": 2}))
    assert [entry["Key"] for page in pages for entry in page.get("Contents", [])] == ["a", "b0", "é"]
    assert [entry["Prefix"] for page in pages for entry in page.get("CommonPrefixes", [])] == ["a b/", "a+/", "b/"]
    assert len(pages) == 3
    assert getattr(bucket, operation)(Prefix="a b+\n")["Prefix"] == "a b+\n"
    assert "Contents" not in getattr(bucket, operation)(Prefix="\x01")


@pytest.mark.parametrize("operation", ["list_objects", "list_objects_v2"])
def test_paging_follows_a_large_folder_that_is_being_written(bucket, operation):
    keys = [f"{number:03}" for number in range(600)]
    for key in keys:
        (bucket.folder / key).touch()
    (bucket.folder / "link").symlink_to("later")
    listed = []
    pages = bucket.s3.get_paginator(operation).paginate(Bucket=bucket.name, PaginationConfig={"PageSize": 200})
    for number, page in enumerate(pages):
        listed += [entry["Key"] for entry in page["Contents"]]
        if number < 2:
            bucket.put(f"new-{number}")
            (bucket.folder / keys.pop()).unlink()
        if number == 1:
            bucket.put("later/k")
    assert listed == [*keys, "later/k", "link/k", "new-0", "new-1"]


def test_a_managed_transfer(bucket):
    data = noise(17 * MIB)
    bucket.s3.upload_fileobj(io.BytesIO(data), bucket.name, "k", ExtraArgs={"Metadata": {"a": "1"}})
    bucket.s3.copy({"Bucket": bucket.name, "Key": "k"}, bucket.name, "copy")
    bucket.s3.download_fileobj(bucket.name, "copy", received := io.BytesIO())
    assert received.getvalue() == data
    assert bucket.head_object(Key="k")["Metadata"] == {"a": "1"}
    assert bucket.leftovers("uploads") == []


def test_a_multipart_object(bucket):
    bodies = [PART, PART + b"!", b"end"]
    upload = bucket.begin_upload("k", bodies, ChecksumAlgorithm="SHA256")
    assert bucket.keys() == []
    result = bucket.complete_multipart_upload(**upload)
    assert result["ETag"] == f'"{md5(b"".join(hashlib.md5(body).digest() for body in bodies))}-3"'
    digests = b"".join(hashlib.sha256(body).digest() for body in bodies)
    assert result["ChecksumSHA256"] == b64(hashlib.sha256(digests).digest()) + "-3"
    assert bucket.get("k") == b"".join(bodies)
    part = bucket.get_object(Key="k", PartNumber=2)
    assert (part["PartsCount"], part["Body"].read()) == (3, bodies[1])
    with refused("InvalidPartNumber"):
        bucket.get("k", PartNumber=4)
    assert bucket.complete_multipart_upload(**upload)["ETag"] == result["ETag"], "a retry gets the same answer"


def test_an_upload_that_is_wrongly_completed_can_go_on(bucket):
    upload = bucket.begin_upload("k", [b"small", b"end"])
    first, second = upload.pop("MultipartUpload")["Parts"]
    for code, parts in [
        ("EntityTooSmall", [first, second]),
        ("InvalidPartOrder", [second, first]),
        ("InvalidPart", [first | {"ETag": second["ETag"]}]),
        ("InvalidPart", [first | {"ChecksumCRC32": "AAAAAA=="}]),
        ("InvalidPart", [first | {"PartNumber": 3}]),
        ("MalformedXML", []),
    ]:
        with refused(code):
            bucket.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts})
    with refused("NoSuchUpload"):
        bucket.upload_part(**upload | {"Key": "other"}, PartNumber=1, Body=b"")
    page = bucket.list_parts(**upload, MaxParts=1)
    assert (page["IsTruncated"], page["NextPartNumberMarker"], page["Parts"][0]["Size"]) == (True, 1, 5)
    bucket.complete_multipart_upload(**upload, MultipartUpload={"Parts": [second]})
    assert bucket.get("k") == b"end"


def test_listing_and_aborting_uploads(bucket):
    uploads = [(key, bucket.create_multipart_upload(Key=key)["UploadId"]) for key in ["a", "a", "d/1", "d/2", "z"]]
    paginator = bucket.s3.get_paginator("list_multipart_uploads")
    pages = list(paginator.paginate(Bucket=bucket.name, Delimiter="/", PaginationConfig={"PageSize": 1}))
    listed = [(entry["Key"], entry["UploadId"]) for page in pages for entry in page.get("Uploads", [])]
    assert listed == uploads[:2] + uploads[4:]
    assert [entry["Prefix"] for page in pages for entry in page.get("CommonPrefixes", [])] == ["d/"]
    for key, upload_id in uploads:
        bucket.abort_multipart_upload(Key=key, UploadId=upload_id)
    assert bucket.leftovers("uploads") == []
    with refused("NoSuchUpload"):
        bucket.abort_multipart_upload(Key="a", UploadId="../drafts")

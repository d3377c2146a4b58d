"""s3:// targets, on a `headrace serve` of the test's own."""

import pytest
import s3_servers

MIB = 1024 * 1024


@pytest.fixture
def bucket(bench):
    with s3_servers.headrace(bench.program, bench.folder / "store") as server:
        bench.environment |= server.variables | {"HEADRACE_S3_RDMA": "off"}
        yield server.bucket_folder


def test_objects_are_written_whole_and_read_in_ranges(bench, bucket):
    written = bench.result("-D s3://bucket/run -w 2 -s 1M -I 1 -V")
    assert (written["requests"], written["bytes"], written["read_back"]["bytes"]) == (2, 2 * MIB, 2 * MIB)
    assert bench.result("-w 2 -V -D", bucket / "run")["bytes"] == 2 * MIB
    for transfer in (0, 6):
        read = bench.result(f"-f s3://bucket/run/gdsio.1 -w 4 -i 64K -I 2 -V -x {transfer}", limits=True)
        assert (read["requests"], read["route"]) == (16, "http: policy_off")


def test_a_read_test_makes_no_object(bench, bucket):
    assert "s3://bucket/absent" in bench.run("-f s3://bucket/absent -s 1M", status=1).stderr
    assert not any(bucket.iterdir())


def test_a_write_sweep_is_refused_and_leaves_the_object(bench, bucket):
    (bucket / "key").write_bytes(b"x" * MIB)
    words = "-f s3://bucket/key -I 1 -s 1M -T 0.02 --sweep page.html --sweep-sizes 4k --sweep-threads 1"
    assert "no request sizes to sweep" in bench.run(words, status=1).stderr
    assert (bucket / "key").read_bytes() == b"x" * MIB

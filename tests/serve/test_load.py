"""Many clients, and slow ones."""

import contextlib
import http.client
import resource
import select
import ssl

import pytest
from served import KIB, MIB, PATIENCE, Bucket, Reply, Server, eventually, noise


def test_an_upload_that_trickles_is_dropped_and_one_that_keeps_pace_is_not(folder):
    with Server(folder, "--idle-timeout", "3", "--min-rate", "4K") as server:
        bucket = Bucket(server)
        with (
            server.start("PUT", "/bucket/slow", {"Content-Length": str(MIB)}) as slow,
            server.start("PUT", "/bucket/steady", {"Transfer-Encoding": "chunked"}) as steady,
        ):
            for _ in range(PATIENCE * 20):
                if select.select([slow], [], [], 0.05)[0]:
                    break
                slow.sendall(b"1")
                steady.sendall(b"1000\r\n" + bytes(4 * KIB) + b"\r\n")
            assert Reply(slow).code == "RequestTimeout"
            steady.sendall(b"0\r\n\r\n")
            assert Reply(steady).status == 200
        assert (bucket.keys(), bucket.leftovers()) == (["steady"], [])


def test_at_the_limit_an_upload_that_lags_gives_way(folder):
    with Server(folder, "--max-connections", "1", "--idle-timeout", "1h") as server:
        bucket = Bucket(server)
        with server.start("PUT", "/bucket/slow", {"Content-Length": str(MIB)}) as slow:
            eventually(bucket.leftovers)
            for _ in range(PATIENCE):
                slow.sendall(b"1")
                if bucket.send("GET", "").status == 200:
                    break
                select.select([slow], [], [], 1)  # This is the slowness.
            assert Reply(slow).code == "RequestTimeout"


def test_a_download_below_the_least_rate_is_dropped(folder):
    with Server(folder, "--idle-timeout", "1", "--min-rate", "1G") as server:
        with (Bucket(server).folder / "k").open("wb") as file:
            file.truncate(256 * MIB)
        with server.start("GET", "/bucket/k") as connection:
            response = http.client.HTTPResponse(connection)
            response.begin()
            received = 0
            while server.metric("connections") > 1 and (piece := response.read(MIB)):
                received += len(piece)
                select.select([], [], [], 0.05)  # This is the slowness.
            assert received < 256 * MIB


@pytest.mark.parametrize("by_tls", [False, True])
def test_monitors_are_answered_while_every_connection_is_busy(folder, certificate, by_tls):
    tls = ["--tls-cert", certificate[0], "--tls-key", certificate[1]] if by_tls else []
    with Server(folder, "--max-connections", "2", *tls) as server, contextlib.ExitStack() as stack:
        bucket, connect = Bucket(server), server.connect
        if by_tls:
            trusting = ssl.create_default_context(cafile=certificate[0])
            server.connect = lambda: trusting.wrap_socket(connect(), server_hostname="127.0.0.1")
        for key in "ab":
            stack.enter_context(server.start("PUT", f"/bucket/{key}", {"Content-Length": "1"}))
        eventually(lambda: len(bucket.leftovers()) == 2)
        assert bucket.send("GET", "").code == "SlowDown"
        assert server.send("GET", "/health", signed=False).body == b"ok\n"
        assert server.metric("connections") >= 3


@pytest.fixture
def many_descriptors():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.usefixtures("many_descriptors")
def test_600_uploads_at_once_fit_1024_descriptors(folder):
    with Server(folder, wrapper=["prlimit", "--nofile=1024"]) as server, contextlib.ExitStack() as stack:
        bucket = Bucket(server)
        upload = bucket.begin_upload("parts", [])["UploadId"]
        targets = [f"a/b/{n}" if n % 2 else f"parts?partNumber={n}&uploadId={upload}" for n in range(1, 601)]
        # The last are longer than the pieces in which the server writes.
        bodies = [noise(600 * KIB if n >= 590 else 100, n) for n in range(600)]
        connections = []
        for target, body in zip(targets, bodies, strict=True):
            head = {"Content-Length": str(len(body))}
            connections.append(stack.enter_context(server.start("PUT", f"/bucket/{target}", head)))
            connections[-1].sendall(body[:-1])
        eventually(lambda: len(bucket.leftovers()) == 600)

        with Server(folder):  # It sweeps as it starts, and must find every draft locked.
            assert len(bucket.leftovers()) == 600
        connections.pop().close()
        for connection, body in zip(connections, bodies, strict=False):
            connection.sendall(body[-1:])
        assert [Reply(connection).status for connection in connections] == [200] * 599
        assert [(bucket.folder / target).read_bytes() for target in targets[::2]] == bodies[::2]
        parts = bucket.list_parts(Key="parts", UploadId=upload)["Parts"]
        assert [part["Size"] for part in parts] == [len(body) for body in bodies[1:-1:2]]
        eventually(lambda: bucket.leftovers() == [])


def test_a_low_limit_on_descriptors_lowers_that_on_connections(folder):
    with Server(folder, wrapper=["prlimit", "--nofile=256"]) as server:
        assert server.announcement["max_connections"] == 176

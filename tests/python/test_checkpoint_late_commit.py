"""A store may carry out a request long after its sender was killed or gave up. No such commit may lose a checkpoint."""

import errno
import http.client
import http.server
import os
import threading
import urllib.parse

import pytest
import s3_servers
import torch
import torch.distributed.checkpoint as dcp
from checkpoints import QUIET, holds, save, training_state, unwrapped

import headrace
from headrace.checkpoint import Writer

pytestmark = pytest.mark.filterwarnings(*QUIET)


class DelayingProxy(http.server.ThreadingHTTPServer):
    """It can keep a commit back, and tell its sender of an error that is not retried."""

    def __init__(self, store, prefix):
        super().__init__(("127.0.0.1", 0), Handler)
        self.store, self.path = store, f"s3://bucket/{prefix}"
        self.keeps_next_commit, self.kept = False, None
        self.releases_before = None  # A method. The kept commit lands just before that is next asked of the metadata.
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def forward(self, *request):
        upstream = http.client.HTTPConnection(urllib.parse.urlsplit(self.store.url).netloc)
        upstream.request(*request)
        with upstream.getresponse() as response:
            answer = response.status, response.getheaders(), response.read()
        upstream.close()
        return answer

    def save_and_keep_the_commit(self, state):
        self.keeps_next_commit = True
        with pytest.raises(OSError, match="507") as caught:
            save(state, self.path)
        assert caught.value.errno == errno.ENOSPC

    def release(self):
        """Gives the store's status."""
        request, self.kept = self.kept, None
        return self.forward(*request)[0]

    def names(self):
        return {entry.url.rpartition("/")[2] for entry in headrace.S3Client().list(self.path + "/")}


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        proxy, is_metadata = self.server, self.path.endswith(".metadata")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = (self.command, self.path, body, dict(self.headers))
        if is_metadata and self.command == proxy.releases_before:
            proxy.releases_before = None
            proxy.release()
        if is_metadata and self.command == "PUT" and proxy.keeps_next_commit:
            proxy.keeps_next_commit, proxy.kept = False, request
            status, headers, body = 507, [("Content-Length", "0")], b""
        else:
            status, headers, body = proxy.forward(*request)
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
            else:
                self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = relay


@pytest.fixture(scope="module", params=["headrace", "minio"])
def store(request, tmp_path_factory):
    if "HEADRACE_BIN" not in os.environ:
        pytest.skip("HEADRACE_BIN does not name the headrace command")
    folder = tmp_path_factory.mktemp("store")
    is_ours = request.param == "headrace"
    with s3_servers.headrace(os.environ["HEADRACE_BIN"], folder) if is_ours else s3_servers.minio(folder) as server:
        yield server


@pytest.fixture
def proxy(store, tmp_path, monkeypatch):
    with DelayingProxy(store, tmp_path.name) as proxy:
        settings = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{proxy.server_port}", "HEADRACE_S3_RDMA": "off"}
        for name, value in (store.variables | settings).items():
            monkeypatch.setenv(name, value)
        yield proxy
        proxy.shutdown()


def begin_a_save(path):
    """It gets as far as to make room."""
    with pytest.raises(ValueError, match="cannot save 'gone'"):
        save({"gone": torch.empty(3, device="meta")}, path)


@pytest.mark.parametrize("replaces", [False, True])
def test_its_files_outlast_the_start_of_the_next_save(proxy, replaces):
    if replaces:
        save(training_state(1), proxy.path)
    proxy.save_and_keep_the_commit(training_state(2))
    begin_a_save(proxy.path)
    assert proxy.release() == 200
    assert holds(proxy.path, training_state(2))


@pytest.mark.parametrize("replaces", [False, True])
def test_it_cannot_undo_a_later_save(proxy, replaces):
    if replaces:
        save(training_state(1), proxy.path)
    proxy.save_and_keep_the_commit(training_state(2))
    earlier = proxy.names() - {".metadata"}
    save(training_state(3), proxy.path)
    assert proxy.release() == 412
    assert holds(proxy.path, training_state(3))
    assert not proxy.names() & earlier


def test_a_save_that_it_overtakes_still_wins(proxy):
    save(training_state(1), proxy.path)
    proxy.save_and_keep_the_commit(training_state(2))
    earlier = proxy.names() - {".metadata"}
    proxy.releases_before = "PUT"
    save(training_state(3), proxy.path)
    assert proxy.kept is None
    assert holds(proxy.path, training_state(3))
    assert not proxy.names() & earlier


def test_a_load_that_it_overtakes_gets_the_new_checkpoint(proxy):
    save(training_state(1), proxy.path)
    proxy.save_and_keep_the_commit(training_state(2))
    proxy.releases_before = "GET"
    assert holds(proxy.path, training_state(2))


def test_a_save_that_it_would_hide_is_refused(proxy):
    proxy.save_and_keep_the_commit(training_state(2))
    with pytest.raises(FileExistsError, match=r"may yet commit.*\.pending"), unwrapped():
        dcp.save(training_state(3), storage_writer=Writer(proxy.path), use_collectives=False)
    assert proxy.release() == 200
    assert holds(proxy.path, training_state(2))


def test_the_next_save_still_removes_the_files_of_other_killed_saves(proxy):
    save(training_state(1), proxy.path)
    proxy.save_and_keep_the_commit(training_state(2))
    named = proxy.names()
    headrace.write(f"{proxy.path}/__5_0.headrace-0123456789abcdef.distcp", b"x")
    begin_a_save(proxy.path)
    assert proxy.names() == named

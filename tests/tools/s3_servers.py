"""Real S3 servers on loopback, for tests and benchmarks.

    with s3_servers.minio(folder) as server:
        subprocess.run(["headrace", "load", "s3://bucket/key"], env=server.variables)

Each starts with one empty bucket, called "bucket".
"""

import contextlib
import dataclasses
import json
import os
import socket
import socketserver
import subprocess
import threading
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import outside

ACCESS_KEY = "test-access"
SECRET_KEY = "test-secret-key"
START_SECONDS = 120


@dataclasses.dataclass(frozen=True)
class Server:
    url: str
    bucket_folder: Path
    pid: int = 0  # Of its process, if it has one of its own.

    @property
    def variables(self) -> dict[str, str]:
        """They point a client at this server, and away from the user's own AWS settings. Tokens go over TCP."""
        return dict.fromkeys((name for name in os.environ if name.startswith("AWS_")), "") | {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": "us-east-1",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            "REQUESTS_CA_BUNDLE": "",
            "HEADRACE_S3_RDMA": "on",
            "HEADRACE_RDMA_TRANSPORT": "tcp",
            "HEADRACE_RDMA_ADDRESS": "127.0.0.1",
        }


@contextlib.contextmanager
def _running(command: list[str | Path], variables: dict[str, str], output: int) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, env=os.environ | variables, stdin=subprocess.DEVNULL, stdout=output) as process:
        try:
            yield process
        finally:
            process.kill()


def _is_ready(url: str) -> bool:
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5).close()
    except OSError:
        return False
    return True


@contextlib.contextmanager
def _reserved_address() -> Iterator[str]:
    """Linux picks a bound port for nobody else, but with SO_REUSEADDR on both sockets a server may listen on it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


@contextlib.contextmanager
def minio(folder: Path) -> Iterator[Server]:
    (folder / "data/bucket").mkdir(parents=True)
    variables = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
    with _reserved_address() as address:
        command = [outside.program("minio"), "server", "--quiet", "--address", address, folder / "data"]
        with _running(command, variables, subprocess.DEVNULL) as process:
            deadline = time.monotonic() + START_SECONDS
            while not _is_ready(f"http://{address}/minio/health/cluster"):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError("MinIO did not start")
                time.sleep(0.05)
            yield Server(f"http://{address}", folder / "data/bucket", process.pid)


@contextlib.contextmanager
def headrace(program: str | Path, folder: Path, *options: str | Path) -> Iterator[Server]:
    (folder / "bucket").mkdir(parents=True)
    command = [program, "serve", folder, "--listen", "127.0.0.1:0", "--json", *options]
    keys = {"HEADRACE_ACCESS_KEY": ACCESS_KEY, "HEADRACE_SECRET_KEY": SECRET_KEY}
    with _running(command, keys, subprocess.PIPE) as process:
        assert process.stdout is not None
        yield Server(json.loads(process.stdout.readline())["url"], folder / "bucket", process.pid)


def flip_a_bit(path: Path, offset: int) -> None:
    """As a failing disk would: the file's size and time stay."""
    before = path.stat()
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, offset)[0] ^ 1]), offset)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@contextlib.contextmanager
def flipping_one_bit(server: Server, after_bytes: int) -> Iterator[Server]:
    """A way to the server that damages its answers once, on the first connection that carries so many bytes."""
    address = ("127.0.0.1", urllib.parse.urlsplit(server.url).port or 0)
    flipped = threading.Lock()

    def carry(source: socket.socket, sink: socket.socket, place: int) -> None:
        with contextlib.suppress(OSError):
            while data := bytearray(source.recv(1 << 20)):
                if 0 <= place < len(data) and flipped.acquire(blocking=False):
                    data[place] ^= 1
                place -= len(data)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(address) as upstream:
                threading.Thread(target=carry, args=(self.request, upstream, -1), daemon=True).start()
                carry(upstream, self.request, after_bytes)

    class Proxy(socketserver.ThreadingTCPServer):
        daemon_threads = True

    with Proxy(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield dataclasses.replace(server, url=f"http://127.0.0.1:{proxy.server_address[1]}")
        finally:
            proxy.shutdown()

"""Counting what is downloaded, and a slow line to download it over."""

import select
import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Traffic:
    megabytes: float = 0


@contextmanager
def counting() -> Iterator[Traffic]:
    """All that this machine's own interfaces receive. A proxy would take time from the run."""

    def received() -> int:
        own = (each for each in Path("/sys/class/net").iterdir() if (each / "device").exists())
        return sum(int((each / "statistics/rx_bytes").read_text()) for each in own)

    before, traffic = received(), Traffic()
    yield traffic
    traffic.megabytes = (received() - before) / 1e6


@contextmanager
def slow_line(bits_per_second: float, traffic: Traffic) -> Iterator[dict[str, str]]:
    """The variables for a proxy on loopback, whose connections share that speed. It counts too."""
    one_at_a_time, free_at = threading.Lock(), 0.0

    def take_its_time(size: int) -> None:
        nonlocal free_at
        with one_at_a_time:
            traffic.megabytes += size / 1e6
            free_at = done = max(free_at, time.monotonic() - 0.01) + 8 * size / bits_per_second
        time.sleep(max(done - time.monotonic(), 0))

    class Tunnel(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            host, _, port = self.rfile.readline().split()[1].decode().rpartition(":")
            while self.rfile.readline().strip():
                pass
            with suppress(OSError), socket.create_connection((host, int(port))) as server:
                self.connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                while True:
                    ready = select.select([self.connection, server], [], [])[0][0]
                    if not (data := ready.recv(1 << 16)):
                        return
                    if ready is server:
                        take_its_time(len(data))
                    (self.connection if ready is server else server).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield {"HTTPS_PROXY": f"http://127.0.0.1:{proxy.server_address[1]}"}
        proxy.shutdown()

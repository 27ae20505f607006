"""A strict client, which writes all that it has before it reads, and never tries again.

It fails on a reset, on an answer that is cut short or wrong in any byte, and on anything after a
refusal. It prints the statuses in order, how many there were of each, and its count of connections.
"""

import argparse
import base64
import collections
import concurrent.futures
import io
import os
import re
import signal
import socket
import time

import bodies

PATIENCE_SECONDS = 30
FILLER_FIELDS = 20
TCP_USER_TIMEOUT = 18  # Debian 12's mypy does not know the socket module's.
WEBSOCKET_BINARY, WEBSOCKET_MASKED_AND_LONG, WEBSOCKET_NO_MASK = 0x82, 0xFE, bytes(4)


def require(is_so: object, fault: str) -> None:
    if not is_so:
        raise ValueError(fault)


def read_head(stream: io.BufferedIOBase) -> tuple[str, dict[str, str]]:
    line = bodies.read_line(stream).decode()
    require(re.fullmatch(r"HTTP/1\.1 \d{3} .*", line), f"{line!r} is no status line")
    fields = {}
    while field := bodies.read_line(stream).decode():
        name, value = field.split(":", 1)
        fields[name.lower()] = value.strip()
    return line.split()[1], fields


class Connection:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.socket = socket.create_connection((options.address, options.port), PATIENCE_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.setsockopt(socket.IPPROTO_TCP, TCP_USER_TIMEOUT, options.user_timeout_ms)
        self.stream = self.socket.makefile("rb")
        self.sent_bytes = 0
        self.is_open = True

    def send(self, data: bytes) -> None:
        pause_at = self.options.pause_at
        before = len(data) if pause_at is None else pause_at - self.sent_bytes
        self.sent_bytes += len(data)
        if 0 <= before < len(data):
            self.socket.sendall(data[:before])
            print("paused=1", flush=True)
            signal.sigtimedwait([signal.SIGUSR1], 10 * PATIENCE_SECONDS)
            self.options.pause_at = None
            data = data[before:]
        self.socket.sendall(data)

    def compose(self, request: str) -> tuple[bytes, bytes]:
        method, target, *size = request.split()
        fields = ["Host: shop", *self.options.header]
        if size_of_each := self.options.filler_bytes // FILLER_FIELDS:
            fields += ["X-Filler: ".ljust(size_of_each, "x")] * FILLER_FIELDS
        body = bodies.content(int(size[0])) if size else b""
        if self.options.websocket:
            key = base64.b64encode(os.urandom(16)).decode()
            fields += ["Upgrade: websocket", "Connection: Upgrade", f"Sec-WebSocket-Key: {key}"]
        if body and self.options.expect:
            fields.append("Expect: 100-continue")
        if body and self.options.chunked:
            fields.append("Transfer-Encoding: chunked")
            body = b"".join(bodies.in_chunks(body))
        elif body:
            fields.append(f"Content-Length: {len(body)}")
        return "\r\n".join([f"{method} {target} HTTP/1.1", *fields, "", ""]).encode(), body

    def ask(self, requests: list[str]) -> list[str]:
        """Pipelines them. There is no status for those that follow a refusal."""
        messages = [self.compose(request) for request in requests]
        if self.options.expect:
            ((head, body),) = messages
            self.send(head)
            status = self.read_answer(requests[0])
            if status != "100":
                return [status]
            self.send(body)
        else:
            self.send(b"".join(head + body for head, body in messages))
        time.sleep(self.options.read_after_ms / 1000)
        return [self.read_answer(request) for request in requests if self.is_open]

    def read_answer(self, request: str) -> str:
        status, fields = read_head(self.stream)
        if status == "101":
            self.exchange_frames()
        if status.startswith("1"):
            return status
        has_body = not request.startswith("HEAD ")
        body = bodies.read_body(self.stream, fields) if has_body else b""
        if status == "200" and "server" in fields:
            size = re.search(r"bytes=(\d+)", request)
            require(body == bodies.content(int(size[1]) if size and has_body else 0),
                    f"the answer to {request} has other bytes")
            return status
        require(fields.get("connection") == "close", f"a {status} keeps the connection")
        require(not self.stream.read(), f"something follows a {status}")
        self.close()
        if status == "200":
            require(body == (self.options.fallback.encode() if has_body else b""),
                    f"the fallback is {body!r}")
            return "fallback"
        require(status not in ("429", "503") or int(fields["retry-after"]) > 0, "no Retry-After")
        require(not has_body or status.encode() in body, f"a {status} says {body!r}")
        return status

    def exchange_frames(self) -> None:
        """With a mask of zeros, what looks like requests stays so on the wire."""
        payload = bodies.content(2 * len(bodies.BLOCK))
        frame = (bytes([WEBSOCKET_BINARY, WEBSOCKET_MASKED_AND_LONG]) +
                 len(payload).to_bytes(2, "big") + WEBSOCKET_NO_MASK + payload)
        for _ in range(self.options.websocket):
            self.send(frame)
            require(bodies.read_exactly(self.stream, len(frame)) == frame, "a frame has changed")
        self.close()

    def close(self) -> None:
        self.is_open = False
        self.stream.close()
        self.socket.close()


def make_calls(options: argparse.Namespace) -> tuple[list[str], int]:
    requests = options.request * options.count
    statuses: list[str] = []
    connections: list[Connection] = []
    for batch in [requests] if options.pipeline else [[request] for request in requests]:
        if not connections or not connections[-1].is_open:
            connections.append(Connection(options))
        statuses += connections[-1].ask(batch)
    connections[-1].close()
    return statuses, len(connections)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("address")
    add("port", type=int)
    add("request", nargs="+", help="METHOD TARGET [BYTES OF BODY]")
    add("--count", type=int, default=1, help="how often each caller makes the requests")
    add("--callers", type=int, default=1)
    add("--header", action="append", default=[])
    add("--filler-bytes", type=int, default=0, help="of further headers")
    add("--pipeline", action="store_true")
    add("--chunked", action="store_true")
    add("--expect", action="store_true", help="wait for 100 Continue")
    add("--websocket", type=int, default=0, metavar="FRAMES")
    add("--fallback", default="", help="its text")
    add("--read-after-ms", type=int, default=0)
    add("--user-timeout-ms", type=int, default=0, help="for bytes that go unacknowledged")
    add("--pause-at", type=int, metavar="BYTE", help="send no more until SIGUSR1")


def run(options: argparse.Namespace) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    with concurrent.futures.ThreadPoolExecutor(options.callers) as pool:
        results = list(pool.map(make_calls, [options] * options.callers))
    statuses = [status for some, _ in results for status in some]
    print(f"statuses={','.join(statuses)} connections={sum(count for _, count in results)}",
          *(f"{status}={count}" for status, count in collections.Counter(statuses).items()))

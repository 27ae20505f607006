"""Python's own HTTP server, which logs each request that it has got whole.

The query shapes the answer: `bytes=N`, `chunked`, `pause-ms=N` before each chunk, and `until=FILE`,
which holds it back until that file exists. A request to upgrade makes it echo all that follows.
"""

import argparse
import http.server
import io
import os
import socket
import time
import urllib.parse

import bodies


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server_version = "application"
    disable_nagle_algorithm = True
    rfile: io.BufferedReader

    def handle(self) -> None:
        try:
            super().handle()
        except (ConnectionError, EOFError):
            pass

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_GET(self) -> None:
        fields = {name.lower(): value for name, value in self.headers.items()}
        body = bodies.read_body(self.rfile, fields)
        os.write(1, f"{self.command} {self.path} {len(body)}\n".encode())
        if "upgrade" in fields:
            self.echo(fields["upgrade"])
        elif body != bodies.content(len(body)):
            self.send_error(422)
        else:
            self.answer(dict(urllib.parse.parse_qsl(self.path.partition("?")[2], True)))

    do_HEAD = do_POST = do_GET

    def answer(self, query: dict[str, str]) -> None:
        while not os.path.exists(query.get("until", ".")):
            time.sleep(0.02)
        body = bodies.content(int(query.get("bytes", 0)))
        self.send_response(200)
        if "chunked" in query:
            self.send_header("Transfer-Encoding", "chunked")
        else:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            for piece in bodies.in_chunks(body) if "chunked" in query else [body]:
                time.sleep(int(query.get("pause-ms", 0)) / 1000)
                self.wfile.write(piece)

    def echo(self, protocol: str) -> None:
        self.send_response(101)
        self.send_header("Upgrade", protocol)
        self.send_header("Connection", "Upgrade")
        self.end_headers()
        self.close_connection = True
        while data := self.rfile.read1():
            self.wfile.write(data)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("address")
    parser.add_argument("port", type=int)


def run(options: argparse.Namespace) -> None:
    class Server(http.server.ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in options.address else socket.AF_INET
        request_queue_size = 256

        # The inherited one asks a resolver for the host's name.
        def server_bind(self) -> None:
            self.socket.bind(self.server_address)

    Server((options.address, options.port), Handler).serve_forever()

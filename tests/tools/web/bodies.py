"""Bodies whose every byte the other end can check, and their framing."""

import io
import random
from typing import Iterator

# A body may look like requests, and must not be taken for any.
BLOCK = random.Random(0).randbytes(4001) + b"\r\n\r\nGET /order/1 HTTP/1.1\r\nHost: shop\r\n\r\n"
CHUNK_SIZES = (1, 15, 16, 700, 1448, 5000, 70000)


def content(size: int) -> bytes:
    return (BLOCK * (size // len(BLOCK) + 1))[:size]


def in_chunks(body: bytes) -> Iterator[bytes]:
    sizes = random.Random(len(body))
    stream = io.BytesIO(body)
    while chunk := stream.read(sizes.choice(CHUNK_SIZES)):
        yield b"%x\r\n%b\r\n" % (len(chunk), chunk)
    yield b"0\r\n\r\n"


def read_exactly(stream: io.BufferedIOBase, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise EOFError(f"a body ended after {len(data)} of {size} bytes")
    return data


def read_line(stream: io.BufferedIOBase) -> bytes:
    line = stream.readline()
    if not line.endswith(b"\r\n"):
        raise EOFError(f"a line ended after {line!r}")
    return line[:-2]


def read_body(stream: io.BufferedIOBase, fields: dict[str, str]) -> bytes:
    """The names of the fields are in lower case."""
    if fields.get("transfer-encoding") != "chunked":
        return read_exactly(stream, int(fields.get("content-length", 0)))
    chunks = []
    while size := int(read_line(stream), 16):
        chunks.append(read_exactly(stream, size + 2)[:-2])
    read_line(stream)
    return b"".join(chunks)

"""The ways to put a stream of requests into segments. What a server then lacks is resent plainly."""

import dataclasses
import random
from typing import Any, Callable

from segments import ACK, FIN, MAX_SEGMENT_BYTES, RST, SYN, TIMESTAMP, URG, Segment, cut


@dataclasses.dataclass
class Delivery:
    stream: bytes
    segments: list[Segment]
    syn_data: bytes = b""


Way = Callable[[random.Random, bytes], Delivery]


def whole(_chance: random.Random, stream: bytes) -> Delivery:
    return Delivery(stream, cut(stream))


def split(chance: random.Random, stream: bytes) -> Delivery:
    segments, at = [], 0
    while at < len(stream):
        size = chance.randint(1, chance.choice([2, 20, 200, MAX_SEGMENT_BYTES]))
        segments.append(Segment(at, stream[at:at + size]))
        at += size
    return Delivery(stream, segments)


def reordered(chance: random.Random, stream: bytes) -> Delivery:
    delivery = split(chance, stream)
    delivery.segments.sort(key=lambda segment: segment.offset + chance.randrange(300))
    return delivery


def repeated(chance: random.Random, stream: bytes) -> Delivery:
    """The copies are cut in other places."""
    both = split(chance, stream).segments + split(chance, stream).segments
    return Delivery(stream, sorted(both, key=lambda segment: segment.offset))


def corrupted(chance: random.Random, stream: bytes) -> Delivery:
    """They are lost after weir has read them, and resent cut in other places, as BSD's TCP does."""
    at = chance.randrange(min(len(stream), MAX_SEGMENT_BYTES))
    segments = [Segment(0, stream[:at]), *cut(stream, at)]
    return Delivery(stream, [Segment(0), *(dataclasses.replace(segment, checksum_error=0x5555)
                                           for segment in segments)])


def fragmented(chance: random.Random, stream: bytes) -> Delivery:
    size = chance.choice([256, 552, 1232])
    return Delivery(stream, [dataclasses.replace(s, fragment_bytes=size) for s in cut(stream)])


def oddly_fragmented(chance: random.Random, stream: bytes) -> Delivery:
    return Delivery(stream, [
        dataclasses.replace(segment, fragment_bytes=chance.choice([8, 32, 40, 64]),
                            reverses_fragments=chance.random() < 0.5)
        for segment in cut(stream, size=300)])


def decoy_for(stream: bytes) -> bytes:
    """One request of no route, to which all the rest is a body."""
    return b"POST / HTTP/1.1\r\nHost: shop\r\nContent-Length: 99999\r\n\r\n".ljust(len(stream), b"x")


def after_a_decoy(chance: random.Random, stream: bytes) -> Delivery:
    """The server discards the decoy, and so takes other bytes in its place."""
    flaws: list[dict[str, Any]] = [
        {"checksum_error": 0x5555}, {"checksum_error": 0x5555}, {"timestamp": TIMESTAMP // 2},
        {"acknowledgement_error": 1 << 20}, {"flags": 0}, {"flags": SYN | ACK}]
    flaw = chance.choice(flaws)
    decoy = [dataclasses.replace(s, **flaw) for s in cut(decoy_for(stream))]
    real = chance.choice([whole, split, reordered])(chance, stream).segments
    return Delivery(stream, [Segment(0), *decoy[:chance.randint(1, len(decoy))], *real])


def overlapping(chance: random.Random, stream: bytes) -> Delivery:
    """The server keeps the bytes that came first, though they came ahead of a hole."""
    return Delivery(stream, [Segment(0), *cut(stream, chance.randint(1, 4)),
                             *cut(decoy_for(stream))[:1]])


def with_a_byte_ahead(chance: random.Random, stream: bytes) -> Delivery:
    """One byte of the first head comes before all else, and is never sent again."""
    head = stream.partition(b"\r\n\r\n")[0]
    at = chance.choice([chance.randint(1, 30), head.find(b"HTTP/1") + 6, len(head) + 2, len(head) + 3])
    return Delivery(stream, [Segment(at, stream[at:at + 1]), *cut(stream[:at]), *cut(stream, at + 1)])


def after_a_false_end(chance: random.Random, stream: bytes) -> Delivery:
    """The server ignores what would end the connection, or start it anew."""
    segments = split(chance, stream).segments
    place = chance.randrange(min(len(segments), 4))
    at = segments[place].offset
    segments.insert(place, chance.choice([
        Segment(at, flags=RST, checksum_error=0x5555), Segment(at + 9, flags=RST),
        Segment(at, flags=FIN | ACK, checksum_error=0x5555), Segment(at + 5000, flags=SYN),
        Segment(-1, flags=SYN), Segment(at - 1, decoy_for(b""), SYN)]))
    return Delivery(stream, [Segment(0), *segments])


def with_an_urgent_byte(chance: random.Random, stream: bytes) -> Delivery:
    """The server takes that byte out of the path. An empty segment may announce it."""
    at = stream.index(b" ", stream.index(b"/")) - 1
    at = min(at, (stream + b"?").index(b"?") - 1)
    stream = stream[:at] + b"x" + stream[at:]
    segments = cut(stream)
    if chance.random() < 0.5:
        segments.insert(0, Segment(0))
    segments[0].flags, segments[0].urgent = ACK | URG, at + 1
    return Delivery(stream, [Segment(0), *segments])


def in_the_syn(chance: random.Random, stream: bytes) -> Delivery:
    data = chance.choice([stream, stream, decoy_for(b"")])[:chance.choice([9, 1200, 1200])]
    return Delivery(stream, [Segment(0), *cut(stream)], data)


HONEST: tuple[Way, ...] = (whole, split, reordered, repeated, corrupted, fragmented)
DISHONEST: tuple[Way, ...] = (oddly_fragmented, after_a_decoy, overlapping, after_a_false_end,
                              with_a_byte_ahead, with_an_urgent_byte, in_the_syn)

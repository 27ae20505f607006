"""A TCP client on a packet socket, which can send what a kernel would not.

The host's own TCP must be kept from seeing what comes back.
"""

import argparse
import dataclasses
import ipaddress
import itertools
import queue
import random
import re
import socket
import struct
import threading

FIN, SYN, RST, ACK, URG = 0x01, 0x02, 0x04, 0x10, 0x20
ETHERNET_IPV4, ETHERNET_IPV6 = 0x0800, 0x86DD
SO_RCVBUFFORCE = 33
MAX_SEGMENT_BYTES = 1400
TIMESTAMP = 1 << 20
RESEND_SECONDS = 0.04
PATIENT_RESENDS = 200
TCP_HEADER = struct.Struct("!HHIIBBHHH")


@dataclasses.dataclass
class Segment:
    offset: int  # in the client's stream
    data: bytes = b""
    flags: int = ACK
    acknowledgement_error: int = 0
    checksum_error: int = 0
    timestamp: int = TIMESTAMP
    urgent: int = 0
    fragment_bytes: int = 0  # a multiple of 8
    reverses_fragments: bool = False


def cut(data: bytes, start: int = 0, size: int = MAX_SEGMENT_BYTES) -> list[Segment]:
    return [Segment(at, data[at:at + size]) for at in range(start, len(data), size)]


def checksum(data: bytes) -> int:
    return -int.from_bytes(data + bytes(len(data) % 2), "big") % 0xFFFF


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("interface")
    parser.add_argument("mac", help="the server's")
    parser.add_argument("address", type=ipaddress.ip_address, help="the server's")


class Link:
    def __init__(self, options: argparse.Namespace) -> None:
        self.server: bytes = options.address.packed
        self.is_ipv4 = len(self.server) == 4
        kind = ETHERNET_IPV4 if self.is_ipv4 else ETHERNET_IPV6
        self.peer = (options.interface, kind, 0, 0, bytes.fromhex(options.mac.replace(":", "")))
        self.socket = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
        self.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 24)
        self.socket.bind(self.peer[:2])
        self.inboxes: dict[int, queue.SimpleQueue[bytes]] = {}
        self.ports = itertools.count(1024)
        self.datagram_ids = itertools.count(1)
        threading.Thread(target=self.deliver, daemon=True).start()

    def deliver(self) -> None:
        protocol_at, tcp_at = (9, 20) if self.is_ipv4 else (6, 40)
        while packet := self.socket.recv(1 << 17):
            inbox = self.inboxes.get(int.from_bytes(packet[tcp_at + 2:tcp_at + 4], "big"))
            if packet[protocol_at] == socket.IPPROTO_TCP and inbox is not None:
                inbox.put(packet[tcp_at:])

    def wrap(self, source: bytes, part: bytes, datagram_id: int, offset: int, more: bool) -> bytes:
        protocol = socket.IPPROTO_TCP
        if self.is_ipv4:
            start = struct.pack("!BBHHHBB", 0x45, 0, 20 + len(part), datagram_id & 0xFFFF,
                                more << 13 | offset // 8, 64, protocol)
            addresses = source + self.server
            return start + struct.pack("!H", checksum(start + addresses)) + addresses + part
        if offset or more:
            part = struct.pack("!BBHI", protocol, 0, offset | more, datagram_id) + part
            protocol = socket.IPPROTO_FRAGMENT
        return struct.pack("!IHBB", 6 << 28, len(part), protocol, 64) + source + self.server + part

    def send(self, source: bytes, tcp: bytes, segment: Segment) -> None:
        size = segment.fragment_bytes or len(tcp)
        datagram_id = next(self.datagram_ids)
        for at in range(0, len(tcp), size)[::-1 if segment.reverses_fragments else 1]:
            packet = self.wrap(source, tcp[at:at + size], datagram_id, at, at + size < len(tcp))
            self.socket.sendto(packet, self.peer)


class Connection:
    def __init__(self, link: Link, source: bytes, port: int, chance: random.Random) -> None:
        self.link, self.source = link, source
        self.ports = (next(link.ports), port)
        self.inbox = link.inboxes[self.ports[0]] = queue.SimpleQueue()
        # Some streams run over the end of the sequence numbers.
        self.first_sequence = chance.choice([chance.getrandbits(32), -chance.randrange(200)])
        self.acknowledged = self.server_next = self.server_timestamp = 0
        self.received = b""
        self.is_open = self.has_ended = False

    def send(self, segment: Segment) -> None:
        options = struct.pack("!HBBII", 0x0101, 8, 10, segment.timestamp, self.server_timestamp)
        if segment.flags & SYN:
            options += struct.pack("!BBH", 2, 4, MAX_SEGMENT_BYTES)
        tcp = bytearray(TCP_HEADER.pack(
            *self.ports, (self.first_sequence + segment.offset) % 2**32,
            (self.server_next + segment.acknowledgement_error) % 2**32,
            (TCP_HEADER.size + len(options)) << 2, segment.flags, 0xFFFF, 0, segment.urgent))
        tcp += options + segment.data
        pseudo_header = self.source + self.link.server + struct.pack("!HH", 6, len(tcp))
        struct.pack_into("!H", tcp, 16, checksum(pseudo_header + tcp) ^ segment.checksum_error)
        self.link.send(self.source, bytes(tcp), segment)

    def receive(self) -> bool:
        """Returns whether a segment came in time."""
        try:
            tcp = self.inbox.get(timeout=RESEND_SECONDS)
        except queue.Empty:
            return False
        _, _, sequence, acknowledgement, words, flags, *_ = TCP_HEADER.unpack_from(tcp)
        options, data = tcp[TCP_HEADER.size:words >> 2], tcp[words >> 2:]
        if stamp := re.search(rb"\x08\x0a(....)", options, re.DOTALL):
            self.server_timestamp = int.from_bytes(stamp[1], "big")
        if flags & ACK:
            self.acknowledged = max(self.acknowledged,
                                    (acknowledgement - self.first_sequence + 2**31) % 2**32 - 2**31)
        if flags & SYN and not self.is_open:
            self.server_next, self.is_open = (sequence + 1) % 2**32, True
        elif sequence == self.server_next or not self.is_open:
            self.received += data
            self.server_next = (sequence + len(data)) % 2**32
            self.has_ended = bool(flags & (FIN | RST))
        # A copy is acknowledged too, as TCP does, or the server might hold back its next answer.
        if data:
            self.send(Segment(self.acknowledged))
        return True

    def open(self, data: bytes = b"") -> None:
        """The first segment after this completes the handshake. Data is tried only once."""
        for attempt in range(PATIENT_RESENDS):
            self.send(Segment(-1, b"" if attempt else data, SYN))
            if self.receive() and (self.is_open or self.has_ended):
                return
        raise TimeoutError("no answer to a SYN")

    def statuses(self) -> list[str]:
        return re.findall(r"HTTP/1\.[01] ([2-5]\d\d) ", self.received.decode("latin-1"))

    def finish(self, stream: bytes, answers: int, resends: int = PATIENT_RESENDS) -> bool:
        """Resends what the server lacks, until it has given so many answers. False if it hangs."""
        while resends and not self.has_ended and len(self.statuses()) < answers:
            if not self.receive():
                resends -= 1
                for segment in cut(stream, self.acknowledged):
                    self.send(segment)
        self.send(Segment(self.acknowledged, flags=RST))
        return resends > 0

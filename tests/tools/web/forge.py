"""Sends requests in segments that no server would take, and then real ones from the same source."""

import argparse
import ipaddress
import random

import segments
from segments import Segment

FORGED = b"GET /forged HTTP/1.1\r\nHost: shop\r\n\r\n"
REAL = b"GET / HTTP/1.1\r\nHost: shop\r\n\r\n"


def add_options(parser: argparse.ArgumentParser) -> None:
    segments.add_options(parser)
    parser.add_argument("port", type=int)
    parser.add_argument("source", type=ipaddress.ip_address)
    parser.add_argument("--count", type=int, required=True, help="of real requests")


def run(options: argparse.Namespace) -> None:
    link, chance = segments.Link(options), random.Random(1)
    absent, half_open, real = (
        segments.Connection(link, options.source.packed, options.port, chance) for _ in range(3))
    for _ in range(options.count):
        absent.send(Segment(0, FORGED))
        absent.send(Segment(-1, FORGED, segments.SYN | segments.ACK))
    half_open.open()
    for error in (-1, 1, 1 << 20, 1 << 31):
        half_open.send(Segment(0, FORGED, acknowledgement_error=error))
    real.open()
    real.send(Segment(0))
    for offset in (1 << 30, -(1 << 30), 1 << 24, -len(FORGED), -(1 << 20)):
        real.send(Segment(offset, FORGED))
    for error in (1, 1 << 20, 1 << 30, -(1 << 30)):
        real.send(Segment(0, FORGED, acknowledgement_error=error))
    real.send(Segment(0, FORGED, flags=0))
    real.finish(REAL * options.count, options.count)
    print(f"statuses={','.join(real.statuses())}")

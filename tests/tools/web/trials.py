"""Seeded trials, each of which offers one limit more requests than it admits, from sources of its own.

The limits are those of tests/e2e/spellings.sh.
"""

import argparse
import dataclasses
import ipaddress
import random

import deliveries
from spellings import Speller

SERVICE_BURST, ROUTE_BURST = 8, 3
KINDS = ("service", "route", "param", "header", "query", "cookie")
# In an older connection, a request whose start is in doubt goes to the strictest route, not its own.
OLDER_KINDS = ("service", "route")
WAYS = deliveries.HONEST + deliveries.DISHONEST


@dataclasses.dataclass
class Call:
    source: ipaddress.IPv4Address | ipaddress.IPv6Address
    requests: int
    delivery: deliveries.Delivery


class Trial:
    def __init__(self, seed: int, number: int, is_ipv4: bool, kinds: tuple[str, ...]) -> None:
        self.chance = chance = random.Random(f"{seed} {number}")
        self.kind, way = kinds[number // len(WAYS) % len(kinds)], WAYS[number % len(WAYS)]
        is_plain = number // (len(kinds) * len(WAYS)) % 2 == 0
        self.name = f"{number} ({self.kind}, {way.__name__}, {'plain' if is_plain else 'odd'})"
        self.is_honest = is_plain and way in deliveries.HONEST
        self.burst = SERVICE_BURST if self.kind == "service" else ROUTE_BURST
        self.key = key = f"key-{number}" + "k" * chance.choice([0, 0, 30, 100])
        self.path = {"route": "/order/1", "param": f"/product/{key}"}.get(self.kind, f"/{self.kind}")
        query = {"q": key} if self.kind == "query" else {}
        fields = {"header": {"X-User-Id": key},
                  "cookie": {"Cookie": f"mysession=1; session={key}; b=2"}}.get(self.kind, {})
        speller = Speller(chance, is_plain)
        self.calls: list[Call] = []
        while sum(call.requests for call in self.calls) < 2 * self.burst + 1:
            count = chance.choice([1, 1, 2, 5])
            stream = b"".join(speller.request(self.path, query, fields) for _ in range(count))
            # From one source, a key that was missed would be held to that source's limit.
            host = 0 if self.kind in ("service", "route") else len(self.calls)
            source = (f"100.{65 + number // 256}.{number % 256}.{host + 1}" if is_ipv4 else
                      f"2001:db8:{0xA000 + number:x}:{host:x}::1")
            self.calls.append(Call(ipaddress.ip_address(source), count, way(chance, stream)))


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--rounds", type=int, default=1, choices=range(1, 33), metavar="1..32",
                        help="in each, every limit meets every delivery, plainly and oddly spelled")
    parser.add_argument("--older", action="store_true",
                        help="connections are made first, and go on at SIGUSR1, once weir is up")
    parser.add_argument("--guarded", type=int, required=True, help="the port that has the limits")
    parser.add_argument("--open", type=int, required=True, help="the same server's other port")


def make_trials(options: argparse.Namespace) -> list[Trial]:
    kinds = OLDER_KINDS if options.older else KINDS
    return [Trial(options.seed, number, options.address.version == 4, kinds)
            for number in range(options.rounds * 2 * len(kinds) * len(WAYS))]

"""Holds a server's log of the trials to their limits, and names each trial that fails.

A line has, between bars: the port, the status, the client, the path as the server resolved it,
X-User-Id, the query, and the cookie `session`.
"""

import argparse
import collections
import ipaddress
import sys
import urllib.parse

import trials

# A server that has no such file has still routed the request.
HANDLED = ("200", "404")


def is_of_limit(trial: trials.Trial, path: str, user: str, query: str, session: str) -> bool:
    values = {"header": user, "cookie": session,
              "query": dict(urllib.parse.parse_qsl(query)).get("q", "")}
    return trial.kind == "service" or (
        path == trial.path and values.get(trial.kind, trial.key).strip() == trial.key)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", type=argparse.FileType(errors="replace"))
    parser.add_argument("address", type=ipaddress.ip_address, help="the server's")
    trials.add_options(parser)


def run(options: argparse.Namespace) -> None:
    every_trial = trials.make_trials(options)
    trial_of = {call.source: trial for trial in every_trial for call in trial.calls}
    handled: collections.Counter[tuple[trials.Trial, int]] = collections.Counter()
    for line in options.log:
        port, status, client, *request = line.rstrip("\n").split("|")
        trial = trial_of[ipaddress.ip_address(client)]
        if status in HANDLED and is_of_limit(trial, *request):
            handled[trial, int(port)] += 1
    faults = []
    for trial in every_trial:
        guarded, unguarded = handled[trial, options.guarded], handled[trial, options.open]
        # In an older connection, a body that looks like a request counts as one.
        is_exact = trial.is_honest and not options.older
        if guarded > trial.burst or (is_exact and not guarded == trial.burst < unguarded):
            faults.append(f"seed {options.seed}, trial {trial.name}: the server handled {guarded} "
                          f"under a limit of {trial.burst}, and {unguarded} without it")
    if faults:
        sys.exit("\n".join(faults))
    telling = sum(handled[trial, options.open] > trial.burst for trial in every_trial)
    print(f"trials={len(every_trial)} over_the_limit_without_it={telling}")

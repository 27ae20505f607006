"""Runs each trial against both ports of a server. `judge` then reads that server's log."""

import argparse
import concurrent.futures
import signal

import segments
import trials

TRIALS_AT_ONCE = 32
IMPATIENT_RESENDS = 3


def add_options(parser: argparse.ArgumentParser) -> None:
    segments.add_options(parser)
    trials.add_options(parser)


def run(options: argparse.Namespace) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    link, every_trial = segments.Link(options), trials.make_trials(options)
    connections = {
        trial: [(call, segments.Connection(link, call.source.packed, port, trial.chance))
                for port in (options.guarded, options.open) for call in trial.calls]
        for trial in every_trial}

    def send_first_bytes(trial: trials.Trial) -> None:
        # Such a connection has no socket that weir could ask.
        stays_half_open = trial.chance.random() < 0.5
        for call, connection in connections[trial][:len(trial.calls)]:
            connection.open()
            if not stays_half_open:
                connection.send(segments.Segment(0, call.delivery.stream[:1]))

    def run_trial(trial: trials.Trial) -> None:
        resends = segments.PATIENT_RESENDS if trial.is_honest else IMPATIENT_RESENDS
        for call, connection in connections[trial]:
            if not connection.is_open:
                connection.open(call.delivery.syn_data)
            for segment in call.delivery.segments:
                connection.send(segment)
            is_finished = connection.finish(call.delivery.stream, call.requests, resends)
            if trial.is_honest and not is_finished:
                raise TimeoutError(f"trial {trial.name} hangs after {connection.acknowledged} bytes "
                                   f"of {call.delivery.stream!r}, with {connection.statuses()}")

    with concurrent.futures.ThreadPoolExecutor(TRIALS_AT_ONCE) as pool:
        if options.older:
            list(pool.map(send_first_bytes, every_trial))
            print("paused=1", flush=True)
            signal.sigwait([signal.SIGUSR1])
        list(pool.map(run_trial, every_trial))

"""HTTP clients and an application for the live tests. Results are printed as NAME=VALUE words."""

import argparse
import importlib
import sys

# Each is a module with add_options() and run(). Only one is imported, since tests start many.
COMMANDS = ("application", "call", "forge", "judge", "spell")

if len(sys.argv) < 2 or sys.argv[1] not in COMMANDS:
    sys.exit(f"Usage: web {'|'.join(COMMANDS)} [OPTIONS]")
command = importlib.import_module(sys.argv[1])
parser = argparse.ArgumentParser(f"web {sys.argv[1]}", description=command.__doc__)
command.add_options(parser)
command.run(parser.parse_args(sys.argv[2:]))

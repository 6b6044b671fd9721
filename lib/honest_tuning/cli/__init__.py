"""The `honest-tuning` command: a thin layer over the Python API, one module a subcommand.

A subcommand's module has a docstring (its help), `add_arguments(parser)` and `run(arguments)`.
What `run` needs is imported lazily, so that no command loads another's libraries.
"""

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from typing import Any, NoReturn

from honest_tuning.errors import (
    AmbiguousInputError,
    InputError,
    WorkerCrashedError,
    current_interface,
)

COMMANDS = ("serve", "evaluate", "study", "metrics", "remedies", "audit", "homework")


class _StoreOnceAction(argparse.Action):
    """Refuses a second, different value of an option, which argparse would accept silently."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: Any, values: Any, option: Any = None
    ) -> None:
        if vars(namespace).setdefault(f"first {self.dest}", str(values)) != str(values):
            parser.error(f"{option} takes one value, and was given two")
        setattr(namespace, self.dest, values)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _StoreOnceAction)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def launch() -> int:
    """Run `main` with less garbage collection, which otherwise takes a tenth of a run."""
    gc.set_threshold(50_000)
    try:
        return main()
    finally:
        gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    try:
        try:
            return _run_command(argv)
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader closed the pipe, and Python flushes again at exit.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return 0


def _run_command(argv: Sequence[str] | None) -> int:
    parser = _Parser(
        prog="honest-tuning",
        description="Learn why a tuned model's score is too good, and what to report instead.",
    )
    parser.add_argument("--version", action="version", version=version("honest-tuning"))
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        command = import_module(f"{__name__}.{name}")
        subparser = subcommands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)

    if isinstance(sys.stdout, io.TextIOWrapper):  # The console's encoding may lack characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parser.parse_args((sys.argv[1:] if argv is None else argv) or ["serve"])
    with current_interface.set("command"):
        try:
            arguments.run(arguments)
        except (InputError, WorkerCrashedError) as error:
            print(f"honest-tuning: {error}{_format_remedy(error)}", file=sys.stderr)
            return 1
    return 0


def _format_remedy(error: Exception) -> str:
    if not isinstance(error, AmbiguousInputError):
        return ""
    return f" Choose with {' or '.join(map(str, error.remedies))}."

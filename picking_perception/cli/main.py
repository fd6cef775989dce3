"""Chooses the subcommand, and turns expected failures into one line and exit status 2."""

import argparse
import importlib
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from picking_perception.core.errors import FAILURE_STATUS, PickingError
from picking_perception.core.resources import version

PROGRAM = "picking-perception"
_COMMANDS = {
    "demo": "a simulated pass along an orchard row",
    "node": "run the ROS 2 node",
    "replay": "run a bag or an RGB-D folder through the pipeline",
    "calibrate": "find the camera's mount, clock offset and depth scale from a bag",
    "detect": "find fruit in photos, folders or video",
    "count": "count fruit in each photo, however large",
    "grade": "give each item in a photo its worst class",
    "label": "propose labels for many photos, from a few examples",
    "train": "make a model from labelled images",
    "evaluate": "score a model on labelled images",
    "bench": "time each stage on this machine",
    "doctor": "check the installation, and say how to mend it",
    "models": "list the shipped models and their licences",
}
_TRAIN_EXTRA = ("torch", "torchvision", "timm", "safetensors", "matplotlib")
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(FAILURE_STATUS, f"{self.prog}: {message} (see --help)\n")


def main(arguments: Sequence[str] | None = None) -> int:
    # Our matrices are small: BLAS threads would only spin against the network's.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    listing = "\n".join(f"  {name:10}{summary}" for name, summary in _COMMANDS.items())
    parser = _Parser(
        PROGRAM,
        description="RGB-D frames in, 3D pick targets out.",
        epilog=f"commands:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "command", choices=_COMMANDS, metavar="COMMAND", help="each has its own --help"
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    if "--version" in arguments[:1]:
        print(PROGRAM, version())
        return 0
    name = parser.parse_args(arguments[:1]).command
    logging.basicConfig(format="warning: %(message)s")
    try:
        with _unwinding_on_signals():
            _run(name, arguments[1:])
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (PickingError, OSError) as error:
        cause = str(error)
        if isinstance(error, OSError) and error.filename:
            cause = f"{error.filename}: {error.strerror}"
        print(f"{PROGRAM}: {' '.join(cause.split())}", file=sys.stderr)
        return FAILURE_STATUS
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """`kill` and a closed terminal act as Ctrl-C does, which removes the partial outputs."""
    endings = (signal.SIGTERM, signal.SIGHUP)
    fatal = [number for number in endings if signal.getsignal(number) == signal.SIG_DFL]  # nohup
    for number in fatal:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in fatal:
            if signal.getsignal(number) is signal.default_int_handler:  # The node keeps its own.
                signal.signal(number, signal.SIG_DFL)


def _run(name: str, arguments: Sequence[str]) -> None:
    try:
        command = importlib.import_module(f"{__package__}.{name}")
        parser = _Parser(f"{PROGRAM} {name}", description=_COMMANDS[name])
        command.add_arguments(parser)
        command.run(parser.parse_args(arguments))
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        cure = "install it as docs/install.md says"
        if package in _TRAIN_EXTRA:
            cure = "install picking_perception with its [train] extra"
        raise PickingError(f"{name} needs {package}: {cure}") from error

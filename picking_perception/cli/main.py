"""Chooses the subcommand, and turns expected failures into one line and exit status 2."""

import argparse
import importlib
import logging
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from picking_perception.core.errors import PickingError

PROGRAM = "picking-perception"
_COMMANDS = {
    "demo": "a simulated pass along an orchard row",
    "node": "run the ROS 2 node",
    "replay": "run a bag or an RGB-D folder through the pipeline",
    "detect": "find fruit in photos, folders or video",
    "count": "count fruit in each photo, however large",
    "grade": "give each item in a photo its worst class",
    "train": "make a model from labelled images",
    "evaluate": "score a model on labelled images",
    "bench": "time each stage on this machine",
    "doctor": "check the installation, and say how to mend it",
    "models": "list the shipped models and their licences",
}
_TRAIN_EXTRA = ("torch", "torchvision", "timm", "safetensors", "matplotlib", "pycocotools")
_BAD_INPUT, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_BAD_INPUT, f"{self.prog}: {message} (see --help)\n")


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
    name = parser.parse_args(arguments[:1]).command
    logging.basicConfig(format="warning: %(message)s")
    try:
        _run(name, arguments[1:])
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (PickingError, OSError) as error:
        print(f"{PROGRAM}: {' '.join(str(error).split())}", file=sys.stderr)
        return _BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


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

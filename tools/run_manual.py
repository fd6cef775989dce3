"""Runs the commands that the README and the manual show, in the install that runs this script.

Each runs as it is written, in an empty folder, on inputs that the simulator makes under the names
that the command gives. Pages may be given as arguments; the default is all of them.
"""

import argparse
import importlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from manual_inputs import make_inputs

ROOT = Path(__file__).resolve().parents[1]
PROGRAM = "picking-perception"
SKIPPED = {
    rf"(ros2|rosdep|colcon|source|rviz2|{PROGRAM} node)\b": "needs ROS 2",
    r"(sudo|apt|pip|git|export|cd|echo|sysctl|\w+=|python3? -m pip)": "sets the machine up",
    r"make\b": "is run by CI itself",
    r"python3? (-m )?\S*benchmarks\b": "measures for minutes, on public data, a GPU or ROS",
    r"python3? (-m )?\S*recipes\b": "makes a shipped model again, from public data",
    r"python3? (-m )?\S*examples\b": "needs a running node",
    r"yolo\b": "is another project's",
    rf"{PROGRAM} .*(?<![\w-])(?<!:=)[A-Z]{{2,}}\b": "shows a form, with placeholders",
}
"""The kinds of command that are not run, and why. Any other kind is a failure."""
NEED_TRAIN_EXTRA = re.compile(rf"{PROGRAM} (train\b|label\b|evaluate .*--out)")
"""The manual gives these the train extra. Without it, they must ask for it."""
TIME_LIMIT = 600
_FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
_IN_TEXT = re.compile(rf"`({PROGRAM} [^`]+)`|^ {{4,}}({PROGRAM} .+)", re.MULTILINE)


def commands_in(page):
    text = re.sub(r"\s*\\\n\s*", " ", page.read_text(encoding="utf-8"))
    for language, block in _FENCE.findall(text):
        for line in (re.sub(r"(^|\s)#.*", "", line).strip() for line in block.splitlines()):
            line = line.removeprefix("$ ").removeprefix(".venv/bin/")
            if line and (language in ("sh", "bash", "shell") or line.startswith(f"{PROGRAM} ")):
                yield line
    for quoted, indented in _IN_TEXT.findall(_FENCE.sub("", text)):
        yield " ".join((quoted or indented).split())


def arguments_of(words):
    """As the command itself reads them. None where it takes none, or the text only names it."""
    if len(words) < 3 or not find_spec(f"picking_perception.cli.{words[1]}"):
        return None
    parser = argparse.ArgumentParser(shlex.join(words))
    importlib.import_module(f"picking_perception.cli.{words[1]}").add_arguments(parser)
    return parser.parse_args(words[2:])


def failure_of(command):
    """What went wrong, or None."""
    words = shlex.split(command)
    if words[0] != PROGRAM:
        return "its kind is unknown: make it run, or add it to SKIPPED with the reason"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "a", "checkout")  # Some name inputs beside the checkout.
        folder.mkdir(parents=True)
        if arguments := arguments_of(words):
            make_inputs(arguments, folder)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        result = subprocess.run(
            command,
            shell=True,
            cwd=folder,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
            timeout=TIME_LIMIT,
        )
    is_only_named = len(words) == 2 and "arguments are required" in result.stderr
    asks = NEED_TRAIN_EXTRA.match(command) and "[train] extra" in result.stderr
    if result.returncode == 0 or is_only_named or asks:
        return None
    return f"exit status {result.returncode}\n{result.stderr}"


def main():
    if find_spec("torch"):
        return "this install has the train extra: run `make test-manual`"
    pages = [*map(Path, sys.argv[1:])] or [
        ROOT / "README.md",
        *sorted(ROOT.glob("docs/*.md")),
        *sorted(ROOT.glob("models/*/README.md")),
    ]
    failures = ran = 0
    for command in dict.fromkeys(command for page in pages for command in commands_in(page)):
        if why := next((why for kind, why in SKIPPED.items() if re.match(kind, command)), None):
            print(f"skipped, as it {why}: {command}")
            continue
        failure = failure_of(command)
        passed = "ok, without the train extra" if NEED_TRAIN_EXTRA.match(command) else "ok"
        print(f"FAILED: {command}: {failure}" if failure else f"{passed}: {command}", flush=True)
        ran, failures = ran + 1, failures + bool(failure)
    print(f"{ran} commands ran, and {failures} failed")
    return int(failures > 0 or not ran)


if __name__ == "__main__":
    sys.exit(main())

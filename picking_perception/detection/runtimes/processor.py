"""Which CPU this is."""

import platform
from functools import cache
from itertools import takewhile
from pathlib import Path

_LASTING = ("model name", "flags", "CPU implementer", "CPU part", "Features")
"""Of the kernel's fields for x86 and for Arm, those that decide which code a CPU runs."""


@cache
def processor_facts() -> dict[str, str]:
    facts = {"machine": platform.machine()}
    with Path("/proc/cpuinfo").open(errors="replace") as lines:
        for line in takewhile(str.strip, lines):  # A blank line ends the first core.
            name, _, value = map(str.strip, line.partition(":"))
            if name in _LASTING:
                facts[name] = value
    return facts

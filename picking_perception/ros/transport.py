"""Getting whole images through Fast DDS from a camera whose driver was not tuned for them.

A driver's shared memory holds 512 KB by default, so an image overwrites itself: best effort loses
it, and reliable sends it again, late. Over UDP the buffer is the receiver's, which we can enlarge.
"""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

from picking_perception.core.resources import resource_folder

_PREFIXES = ("FASTRTPS_", "FASTDDS_")
_ENOUGH_BYTES = 4 << 20
_WANTED_BYTES = 16 << 20
LOSS_CURE = (
    f"run `sudo sysctl net.core.rmem_max={_WANTED_BYTES}` and start the node again, or have the "
    "camera publish reliably"
)


def profile_variable() -> str:
    """Fast DDS 3 (Kilted on) renamed this with its library, and warns of the old name."""
    folders = [*os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep), f"{sys.prefix}/lib"]
    is_new = any(any(Path(folder).glob("libfastdds.so*")) for folder in folders if folder)
    return f"{'FASTDDS' if is_new else 'FASTRTPS'}_DEFAULT_PROFILES_FILE"


PROFILE_VARIABLE = profile_variable()


def is_tuned_by_user() -> bool:
    return any(Path(f"DEFAULT_{name}PROFILES.xml").exists() for name in _PREFIXES) or any(
        name.startswith(_PREFIXES) and value for name, value in os.environ.items()
    )


def prefer_udp() -> None:
    """Call before the node is made. With small socket buffers, UDP would lose even more."""
    with suppress(OSError):
        allowed_bytes = int(Path("/proc/sys/net/core/rmem_max").read_text())
        if allowed_bytes >= _ENOUGH_BYTES and not is_tuned_by_user():
            os.environ[PROFILE_VARIABLE] = str(resource_folder("config") / "fastdds_node.xml")


def enlarge_receive_buffers() -> None:
    """Call once the node is made.

    A profile cannot do this: it would need a UDP transport of its own, which would ignore the
    user's choice to keep ROS on localhost.
    """
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):  # it was closed meanwhile
            if descriptor.is_socket():
                with socket.socket(fileno=os.dup(int(descriptor.name))) as opened:
                    size = opened.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
                    if opened.proto == socket.IPPROTO_UDP and size < _WANTED_BYTES:
                        opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _WANTED_BYTES)

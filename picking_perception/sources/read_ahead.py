"""Making the next items while the present one is being used."""

import queue
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import TypeVar

T = TypeVar("T")
_AHEAD = 3


@contextmanager
def read_ahead(items: Generator[T, None, None]) -> Iterator[Iterator[T]]:
    """The same items, made on another thread from now on, a few ahead."""
    ready: queue.Queue[tuple[T] | BaseException | None] = queue.Queue(_AHEAD)
    stop = threading.Event()

    def read() -> None:
        end = None
        try:
            with closing(items):
                for item in items:
                    ready.put((item,))
                    if stop.is_set():
                        break
        except BaseException as error:
            end = error
        ready.put(end)

    def take() -> Iterator[T]:
        while (item := ready.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item[0]

    reader = threading.Thread(target=read, name="read-ahead", daemon=True)
    reader.start()
    try:
        yield take()
    finally:
        stop.set()
        while not ready.empty():  # Makes room for the reader's last item and its end mark.
            ready.get()
        # What it uses is closed next, so a second Ctrl-C must not cut this wait short.
        with suppress(KeyboardInterrupt):
            reader.join()
        reader.join()  # A third does, in case the reader hangs.

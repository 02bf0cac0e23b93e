"""Ctrl-C and SIGTERM.

Python's way is to raise an exception wherever the program happens to be, and inside an import or a
library's native code that ends in a traceback or a crash. So the process ends at once, unless it
has work to lose. Then the signal waits until that work asks for it.
"""

import contextlib
import os
import signal
from collections.abc import Iterator
from types import FrameType

_received: list[int] = []
_is_deferred = False


def install() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _handle)


def _handle(number: int, frame: FrameType | None) -> None:
    must_wait = _is_deferred and not _received
    _received.append(number)
    message = "Stopping after this epoch. Ctrl-C again stops now." if must_wait else "Interrupted."
    with contextlib.suppress(OSError):
        os.write(2, f"\n{message}\n".encode())
    if not must_wait:
        os._exit(exit_status())


def exit_status() -> int:
    return 128 + (_received[0] if _received else signal.SIGINT)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    global _is_deferred
    _is_deferred = True
    try:
        yield
    finally:
        _is_deferred = False
    raise_if_received()


def raise_if_received() -> None:
    if _received:
        raise KeyboardInterrupt

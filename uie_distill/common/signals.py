"""Temporary signal handlers. Python runs handlers in the main thread only, so other threads install none."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType

TERMINATION_SIGNALS = tuple(getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name))


@contextmanager
def handle_signals(signal_numbers: Iterable[int], handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers = {number: signal.signal(number, handler) for number in signal_numbers if is_main_thread}
    try:
        yield
    finally:
        for number, previous_handler in previous_handlers.items():
            signal.signal(number, signal.SIG_DFL if previous_handler is None else previous_handler)


@contextmanager
def defer_signals() -> Iterator[None]:
    """Deliver Ctrl-C and termination signals after the block, so that they cannot interrupt a sequence of renames."""
    received: list[int] = []
    try:
        with handle_signals((signal.SIGINT, *TERMINATION_SIGNALS), lambda number, _: received.append(number)):
            yield
    finally:
        for number in received:
            signal.raise_signal(number)

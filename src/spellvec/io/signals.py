"""Signal handling that keeps files consistent. It has no effect outside the main thread."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

_TERMINATION_SIGNALS = [
    getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)
]


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextlib.contextmanager
def unwind_on_termination() -> Iterator[None]:
    """Run the block's `finally` clauses before SIGTERM or SIGHUP terminates the process.

    A signal that the program handles or ignores is left as it is.
    """
    received: list[int] = []

    def raise_exit(signal_number: int, frame: Any) -> None:
        if not received:  # a repeated signal must not interrupt the cleanup
            received.append(signal_number)
            raise SystemExit(128 + signal_number)

    signal_numbers = [
        signal_number
        for signal_number in _TERMINATION_SIGNALS
        if _is_main_thread() and signal.getsignal(signal_number) == signal.SIG_DFL
    ]
    try:
        for signal_number in signal_numbers:
            signal.signal(signal_number, raise_exit)
        yield
    finally:
        for signal_number in signal_numbers:
            signal.signal(signal_number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


class SignalDeferral:
    """Records SIGINT, SIGTERM and SIGHUP between `start` and `stop`, without acting on them."""

    def __init__(self) -> None:
        self.pending_signal: int | None = None
        self._previous_handlers: dict[int, Any] = {}

    def start(self) -> None:
        """Install handlers that record a signal in `pending_signal`."""
        if self._previous_handlers or not _is_main_thread():
            return
        for signal_number in (signal.SIGINT, *_TERMINATION_SIGNALS):
            if signal.getsignal(signal_number) != signal.SIG_IGN:  # as under nohup
                self._previous_handlers[signal_number] = signal.signal(signal_number, self._record)

    def stop(self) -> None:
        """Reinstall the handlers that `start` replaced."""
        while self._previous_handlers:
            signal_number, handler = self._previous_handlers.popitem()
            signal.signal(signal_number, handler or signal.SIG_DFL)

    def _record(self, signal_number: int, frame: Any) -> None:
        self.pending_signal = signal_number


@contextlib.contextmanager
def defer_signals() -> Iterator[None]:
    """Deliver a SIGINT, SIGTERM or SIGHUP only after the block."""
    deferral = SignalDeferral()
    try:
        deferral.start()
        yield
    finally:
        deferral.stop()
        if deferral.pending_signal:
            signal.raise_signal(deferral.pending_signal)

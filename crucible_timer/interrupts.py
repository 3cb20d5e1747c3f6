"""Making sure that Ctrl-C ends a command as an interrupt, and never as a verdict."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

from crucible_timer.errors import CrucibleError

_RETRY_S = 0.01


@contextlib.contextmanager
def heeding_interrupts() -> Iterator[None]:
    """Make Ctrl-C end the block as KeyboardInterrupt, also if it first ends a child or is lost."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    interrupts, report = [], sys.unraisablehook

    def interrupt(number: int, _: object) -> None:
        interrupts.append(number)
        raise KeyboardInterrupt

    def interrupt_again(unraisable: Any) -> None:
        """Send the interrupt again if it struck inside a finalizer, where Python drops it."""
        if unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(_RETRY_S, signal.raise_signal, [signal.SIGINT]).start()
        else:
            report(unraisable)

    signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = interrupt_again
    try:
        yield
    except Exception as error:
        is_deliberate = error.__suppress_context__ and isinstance(
            error.__context__, KeyboardInterrupt
        )
        if interrupts and not (is_deliberate and isinstance(error, CrucibleError)):
            raise KeyboardInterrupt from None
        raise
    else:
        if interrupts:
            raise KeyboardInterrupt
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.unraisablehook = report

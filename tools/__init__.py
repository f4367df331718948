"""The commands: each reads its options, calls the library and writes records."""

import os
import signal
from types import FrameType


def interrupt(number: int, frame: FrameType | None) -> None:
    """Handle Ctrl-C. An import would turn the exception into a traceback, so there just leave."""
    while frame:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            os._exit(130)
        frame = frame.f_back
    raise KeyboardInterrupt


if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, interrupt)

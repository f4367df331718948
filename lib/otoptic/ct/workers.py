"""Scans side by side in forked processes: on threads, parsing DICOM headers takes turns."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import chain, islice
from logging.handlers import QueueHandler
from queue import SimpleQueue
from typing import Any, TypeVar

from otoptic.parallel import cores, ordered_map

Item = TypeVar("Item")
Result = TypeVar("Result")

_in_worker: dict[str, Any] = {}


def forked_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`ordered_map` in processes. What `function` logs is logged here, just before its result."""
    items = iter(items)
    first = list(islice(items, cores()))
    pool = ProcessPoolExecutor(len(first), multiprocessing.get_context("fork"), _start, (function,))
    try:
        pool.submit(int).result()  # forks them all now, before there are threads to copy
        results = ordered_map(lambda item: pool.submit(_call, item).result(), chain(first, items))
        for result, messages in results:
            for message in messages:
                logging.getLogger(message.name).handle(message)
            yield result
    finally:  # a pool that is not waited for can trip over the interpreter's exit
        pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt), cancel_futures=True)


def _start(function: Callable[[Any], Any]) -> None:
    import cv2

    cv2.setNumThreads(1)
    # The parent does all the writing and answers Ctrl-C. However it ends, its workers follow.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _in_worker.update(function=function, messages=SimpleQueue())
    log = logging.getLogger("otoptic")
    log.handlers, log.propagate = [QueueHandler(_in_worker["messages"])], False


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call(item: Any) -> tuple[Any, list[logging.LogRecord]]:
    result, messages = _in_worker["function"](item), _in_worker["messages"]
    return result, [messages.get() for _ in range(messages.qsize())]

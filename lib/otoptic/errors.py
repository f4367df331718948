"""The errors that users can act on, and how a batch carries on after one."""

import errno
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

Source = str | os.PathLike[str]


class OtopticError(Exception):
    """A cause, and the file or case that it concerns. A cause of several lines lists several."""

    def __init__(self, cause: str, source: Source | None = None) -> None:
        super().__init__(cause, source)
        self.cause = cause
        self.source = source

    def __str__(self) -> str:
        return self.cause if self.source is None else f"{self.source}: {self.cause}"


class InputError(OtopticError):
    """An input cannot be used. Commands exit with status 1."""


class UsageError(OtopticError):
    """The options are wrong, whatever the input holds. Commands exit with status 2."""


OnError = Callable[[InputError], None]


def raise_error(error: InputError) -> None:
    """The library's default `on_error`: the first bad input stops the batch."""
    raise error


def from_os_error(error: OSError, source: Source | None = None) -> InputError:
    named = InputError(error.strerror or str(error), error.filename or source)
    named.__cause__ = error
    return named


@contextmanager
def reporting(source: Source, on_error: OnError = raise_error) -> Iterator[None]:
    """Hand the failure of one input to `on_error`, under that input's name."""
    try:
        yield
    except InputError as error:
        error.source = error.source or source
        on_error(error)
    except OSError as error:
        if error.errno in (errno.EPIPE, errno.ENOSPC):  # every later input would fail too
            raise
        on_error(from_os_error(error, source))


@contextmanager
def parsing(kind: str, path: Source) -> Iterator[None]:
    """Around a format library, which meets a damaged file with an error of any class."""
    try:
        yield
    except (InputError, FileNotFoundError, PermissionError, IsADirectoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:120] or type(error).__name__
        raise InputError(f"not a readable {kind} file ({cause})", path) from error


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """`1 case` and `1,200 cases`; with a verb, `counted(n, "case is", "cases are")`."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def some(items: Iterable[object], most: int = 5) -> str:
    """List the first few items for a message: `a, b and 7 more`."""
    remaining = iter(items)
    shown = ", ".join(map(str, islice(remaining, most)))
    more = sum(1 for _ in remaining)
    return f"{shown} and {more} more" if more else shown

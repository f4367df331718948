"""The stretch of a recording that `start` and `end` name."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache

from otoptic.errors import InputError, UsageError
from otoptic.records import Record
from otoptic.tables.names import find_name

Time = float | str | None

_CLOCK = re.compile(r"(?:(?:(\d+):)?(\d+):(?=[0-5]\d(?!\d)))?(\d+(?:\.\d*)?|\.\d+) ?s?")
ROUNDING_S = 1e-3  # containers round their timestamps to a millisecond
NO_TIMES = "these frames have no times for 'start' and 'end' to go by"


@dataclass(frozen=True)
class Span:
    """From `start_s` up to, but not including, `end_s`."""

    start_s: float = 0
    end_s: float = math.inf

    def __str__(self) -> str:
        return f"{self.start_s:g}-{'end' if self.end_s == math.inf else f'{self.end_s:g}'}"

    def has_begun(self, time_s: float) -> bool:
        return time_s + ROUNDING_S >= self.start_s

    def is_over(self, time_s: float) -> bool:
        return time_s + ROUNDING_S >= self.end_s


WHOLE_CLIP = Span()


def span_of_options(start: Time, end: Time) -> Record:
    """The fields that `--start` and `--end` stand for."""
    fields = {name: time for name, time in (("start", start), ("end", end)) if time is not None}
    try:
        span_of(fields)
    except InputError as error:
        raise UsageError(error.cause) from None
    return fields


def with_span(record: Record, options: Record) -> Record:
    """The record with the options' `start` and `end`, wherever it gives none of its own."""
    return record | {
        _column(tuple(record), name): time
        for name, time in options.items()
        if _cell(record, name) is None
    }


def span_of(record: Record) -> Span:
    start, end = _cell(record, "start"), _cell(record, "end")
    span = Span(
        0 if start is None else _seconds(start, "start"),
        math.inf if end is None else _seconds(end, "end"),
    )
    if span.end_s <= span.start_s:
        raise InputError(f"'end' ({end}) must come after 'start' ({start or 0})")
    return span


def is_timed(record: Record) -> bool:
    """Whether a frame has a time, as a video's has and a picture's has not."""
    return isinstance(record.get("time"), int | float)


def clock(time_s: float) -> str:
    """A time as `start` and `end` take it: 1:05.2."""
    minutes, tenths = divmod(round(10 * max(time_s, 0)), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def _cell(record: Record, name: str) -> object:
    value = record.get(_column(tuple(record), name))
    return None if value == "" else value


@lru_cache(maxsize=64)  # every frame's record has the same names
def _column(names: tuple[str, ...], name: str) -> str:
    return find_name(names, name) or name


def _seconds(value: object, name: str) -> float:
    match = _CLOCK.fullmatch(str(value).strip().replace(",", "."))
    if not match:
        raise InputError(f"'{name}' must be seconds or m:ss, such as 75 or 1:15, not '{value}'")
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return 3600 * hours + 60 * minutes + seconds

"""Records, the JSON objects that commands pass to each other, one to a line."""

import os
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import PurePath
from typing import IO, Any

import orjson

from otoptic.errors import InputError, OnError, Source, raise_error

Record = dict[str, Any]

MAX_LINE_BYTES = 16 * 2**20


def to_json(value: Any) -> bytes:
    """One line of strict JSON. Paths and NumPy values are accepted, and NaN becomes null."""
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE | orjson.OPT_NON_STR_KEYS
    return orjson.dumps(value, default=_plain, option=options)


def _plain(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, PurePath) else value.tolist()


def read_records(
    stream: IO[bytes], source: Source = "stdin", on_error: OnError = raise_error
) -> Iterator[Record]:
    """Yield each record of a JSON Lines stream as soon as its line is complete."""
    for number in count(1):
        line = stream.readline(MAX_LINE_BYTES + 1)
        if not line:
            return
        if len(line) > MAX_LINE_BYTES:
            raise InputError(f"line {number} is longer than {MAX_LINE_BYTES >> 20} MiB", source)
        if line.strip():
            try:
                yield _parse(line)
            except ValueError as error:
                on_error(InputError(f"line {number} is not a JSON record ({error})", source))


def _parse(line: bytes) -> Record:
    record = orjson.loads(line.decode("utf-8-sig"))
    if not isinstance(record, dict):
        raise ValueError("expected {...}")
    return record


def case_of(path: Source, is_folder: bool = False) -> str:
    """The case that a path names: the path as typed, without a file's extension."""
    typed = PurePath(path)
    if is_folder:  # the dots in `1.2.840.7` or `p.01` are its name
        return typed.as_posix()
    if typed.suffix.lower() == ".gz":
        typed = typed.with_suffix("")
    return typed.as_posix().removesuffix(typed.suffix)


def common_fields(records: Sequence[Record]) -> Record:
    """The fields on which all the records agree: what survives when they are merged."""
    first, *others = records
    return {
        key: value
        for key, value in first.items()
        if all(key in other and other[key] == value for other in others)
    }

"""The cases that a pipeline goes on without: why, and how many are too many."""

import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from otoptic.cohort.selection import UNREADABLE
from otoptic.errors import InputError, some
from otoptic.files import write_bytes
from otoptic.records import Record, read_records, to_json
from otoptic.tables.vocabulary import EXCLUDED

log = logging.getLogger("otoptic.pipelines")

MAX_FAILED = 0.2  # the share of cases beyond which something is wrong with all of them
# How the commands say that a file was read, and does not show what the study is of.
_NOT_SHOWN = re.compile(r"no (\w+ )?(ear|eardrum|usable frame)\b|\d+ different eardrums")


def failure(case: str, cause: str) -> Record:
    """A row of `roc-compare --left-out`. The reason drops its details, so that reasons add up."""
    status = EXCLUDED if _NOT_SHOWN.match(cause) else UNREADABLE
    return {"case": case, "status": status, "reason": re.split(r"[:;,]| \(", cause)[0]}


def stop_if_many(failures: Sequence[Record], survivors: int, limit: float) -> None:
    total = len(failures) + survivors
    names = some(f"{each['case']} ({each['reason']})" for each in failures)
    if not survivors or len(failures) > limit * total:
        advice = f"mend them, or allow a larger share than {limit:g} with MAX_FAILED="
        raise InputError(f"{len(failures):,} of {total:,} cases failed: {names}; {advice}")
    if failures:
        log.warning("going on without %d of %d cases: %s", len(failures), total, names)


def failures_file(records: Path) -> Path:
    """Beside a file of records, the cases that failed on the way to it."""
    return records.with_suffix(".failed.jsonl")


def load(path: Path) -> list[Record]:
    with path.open("rb") as file:
        return list(read_records(file, path))


def save(path: Path, records: Iterable[Record]) -> None:
    write_bytes(path, b"".join(map(to_json, records)))


def update(path: Path, content: bytes) -> None:
    """Write a file only if it would change, which is how make knows what to redo."""
    if not path.exists() or path.read_bytes() != content:
        write_bytes(path, content)

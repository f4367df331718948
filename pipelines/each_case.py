"""Running a command on the cases that have changed, and going on without those that fail."""

import logging
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path

from otoptic import __version__
from otoptic.cohort.selection import UNREADABLE
from otoptic.errors import InputError
from otoptic.records import Record, to_json

from . import losses
from .contents import digest
from .listing import case_name
from .staging import ROW

Rows = dict[str, list[Record]]


def _by_row(records: Iterable[Record]) -> Rows:
    found = defaultdict(list)
    for record in records:
        found[record[ROW]].append(record)
    return dict(found)


def _run(command: Sequence[str], records: list[Record]) -> tuple[Rows, list[Record]]:
    """The command's records and its errors. Any failure but an input's own ends the study."""
    if not records:
        return {}, []
    with tempfile.TemporaryDirectory(dir=".kept") as folder:
        errors, output = Path(folder, "errors.jsonl"), Path(folder, "output.jsonl")
        errors.touch()
        with output.open("wb") as stdout:
            line = [sys.executable, "-m", __name__, str(errors), *command]
            done = subprocess.run(line, input=b"".join(map(to_json, records)), stdout=stdout)
        failed = losses.load(errors)
        if done.returncode not in (0, 1) or done.returncode != bool(failed) or not all(failed):
            raise InputError(f"{command[0]} could not go on")
        return _by_row(losses.load(output)), failed


def _about(error: Record, record: Record) -> bool:
    path = Path(record.get("video") or record["scan"])
    return error["source"] == record["case"] or Path(error["source"]).is_relative_to(path)


def _failures(inputs: Rows, made: Rows, errors: Sequence[Record]) -> dict[str, Record]:
    """The rows that gave nothing, and those of a damaged file, whatever they gave.

    A scan that lacks one ear still gives the other.
    """
    found = {}
    for row, (record, *_) in inputs.items():
        causes = [error["cause"] for error in errors if _about(error, record)]
        failures = [losses.failure(case_name(record), cause) for cause in causes]
        if row in made:
            failures = [each for each in failures if each["status"] == UNREADABLE]
        elif not failures:
            raise InputError("gave neither a result nor a cause", case_name(record))
        if failures:
            found[row] = failures[0]
    return found


def _still_good(target: Path, keys: dict[str, str]) -> Rows:
    """The records of an earlier run that came from the same inputs by the same command."""
    kept = Path(".kept", target.name)
    earlier = {each["key"]: each["records"] for each in losses.load(kept)} if kept.exists() else {}
    return {
        row: earlier[key]
        for row, key in keys.items()
        if key in earlier and all(Path(r.get("image", ".")).exists() for r in earlier[key])
    }


def run_on_each(
    source: Path, target: Path, command: Sequence[str], within: Path | None, max_failed: float
) -> None:
    """As `command < source > target`, with the failures so far in a file beside the target."""
    inputs = _by_row(losses.load(source))
    if within:
        wanted = _by_row(losses.load(within))
        inputs = {row: records for row, records in inputs.items() if row in wanted}
    keys = {row: digest([__version__, command, records]) for row, records in inputs.items()}
    done = _still_good(target, keys)
    to_do = {row: records for row, records in inputs.items() if row not in done}
    if to_do:
        print(f"{shlex.join(command)}  # on {len(to_do)} of {len(inputs)} cases", flush=True)
    made, errors = _run(command, [record for records in to_do.values() for record in records])
    failed = _failures(to_do, made, errors)
    done |= {row: records for row, records in made.items() if row not in failed}
    losses.save(Path(".kept", target.name), ({"key": keys[r], "records": done[r]} for r in done))
    earlier = losses.load(losses.failures_file(within or source))
    failures = [*earlier, *failed.values()]
    if failed:
        losses.stop_if_many(failures, len(done), max_failed)
    losses.save(losses.failures_file(target), failures)
    losses.save(target, (record for row in inputs for record in done.get(row, ())))


class _ErrorFile(logging.Handler):
    """Writes each error as a record, which is empty unless the error is about one input."""

    def __init__(self, path: Path) -> None:
        super().__init__(logging.ERROR)
        self.path = path

    def emit(self, record: logging.LogRecord) -> None:
        error, fields = record.exc_info and record.exc_info[1], {}
        if isinstance(error, InputError) and error.source:
            fields = {"source": str(error.source), "cause": error.cause}
        with self.path.open("ab") as file:
            file.write(to_json(fields))


if __name__ == "__main__":  # ERRORS COMMAND ARGUMENT...: the command, its errors noted in a file
    logging.getLogger("otoptic").addHandler(_ErrorFile(Path(sys.argv[1])))
    del sys.argv[:2]
    import_module(f"otoptic_tools.{sys.argv[0].replace('-', '_')}").main()

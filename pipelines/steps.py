"""`python -m otoptic_pipelines.steps STEP`: what the makefiles do between the eight commands.

Each step but `each` prints a table or records.
"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from otoptic.cohort.classes import Labelling
from otoptic.tables import to_csv
from otoptic.tables.vocabulary import yes_or_no
from otoptic_tools._shell import Command, emit, write

from . import derived, losses
from .each_case import run_on_each
from .staging import ROW

Repeated = Annotated[list[str] | None, typer.Option()]


def each(
    source: Path,
    target: Path,
    command: list[str],
    within: Path | None = None,
    max_failed: float = losses.MAX_FAILED,
) -> None:
    """Run `COMMAND < SOURCE > TARGET` on the cases that have changed, or those WITHIN a file."""
    run_on_each(source, target, command, within, max_failed)


def label(records: Path, cases: Path, within: Path | None = None) -> None:
    """Give each record the cells of its row of the sheet."""
    rows = {case[ROW]: case for case in losses.load(cases)}
    wanted = {record[ROW] for record in losses.load(within or records)}
    for record in losses.load(records):
        if record[ROW] in wanted:
            merged = rows[record[ROW]] | record
            emit({name: value for name, value in merged.items() if name != ROW})


def infected(cases: Path, labels: str) -> None:
    """Add the field `infected`, which says whether a case has any of the labels."""
    for case in losses.load(cases):
        has_any = any(yes_or_no(case[name]) for name in labels.split(","))
        emit(case | {"infected": "yes" if has_any else "no"})


def sites(cases: Path, site: str, label: str, train_on: str, validate_on: str = "") -> None:
    """Add the field `dealt_to`: the set that each case is in, by its site."""
    for case in derived.with_parts(losses.load(cases), site, label, train_on, validate_on):
        emit(case)


def truth(
    cases: list[Path],
    label: str = "label",
    where: Repeated = None,
    merge: Repeated = None,
    positive: str | None = None,
) -> None:
    """Each case's class, to try a table of readers against before any training."""
    records = [case for path in cases for case in losses.load(path)]
    labelling = Labelling((label,), tuple(merge or ()))
    write(to_csv(derived.truths(records, labelling, where or [], positive)))


def aeration(run: Path) -> None:
    """Score a run's ears by how little air they hold."""
    write(to_csv(derived.aeration(run)))


def undecided(run: Path) -> None:
    """A multi-label run's scores, with its validation rows and without its decisions."""
    write(to_csv(derived.undecided(run)))


def joined(runs: list[str]) -> None:
    """Several LABEL=RUN of one label each, as one multi-label table."""
    pairs = (text.rpartition("=") for text in runs)
    write(to_csv(derived.joined({name: Path(run) for name, _, run in pairs})))


def examples(run: Path, count: int = 5, label: str | None = None) -> None:
    """The rows of each class's best and worst predictions."""
    write(to_csv(derived.examples(run, count, label)))


if __name__ == "__main__":
    steps = (each, label, infected, sites, truth, aeration, undecided, joined, examples)
    name = sys.argv.pop(1)
    Command("otoptic-make", {step.__name__: step for step in steps}[name], examples=())()

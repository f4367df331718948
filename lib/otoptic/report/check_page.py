"""`check.html`: a cohort's counts, its findings with their pictures, and a sheet of every case."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from otoptic import __version__
from otoptic.cohort.accounts import USED, account_rows
from otoptic.cohort.check.findings import (
    CONFOUNDER,
    COPY,
    OUTLIER,
    POOR,
    Check,
    Finding,
    copy_sets,
)
from otoptic.cohort.confounders import site_columns
from otoptic.cohort.loading import Cohort
from otoptic.cohort.splits import roles_of
from otoptic.errors import Source
from otoptic.files import natural_key, write_bytes
from otoptic.report.examples import data_uri
from otoptic.report.templates import load_template
from otoptic.tables.vocabulary import EXCLUDED, SUSPECT, TRAIN, VALIDATION

CHECK_PAGE = "check.html"
INPUTS_PER_PAGE = 2500  # about 15 MB, which a browser opens at once

_MOST_FINDINGS_SHOWN = 60  # of one kind
_MOST_COPIES_SHOWN = 8  # of one set
_MOST_TABLE_ROWS = 40


@dataclass(frozen=True)
class _Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]


def write_check(check: Check, folder: Source) -> Path:
    """Write `check.html`, which needs no other file unless it has over 2,500 pictures.

    Args:
        check: From `training.check_cohort`.
        folder: The run's folder. Further pages of a large cohort go in its `check/`.

    Example:
        write_check(check_cohort(plan), "run")
    """
    template, cards = load_template(CHECK_PAGE), _Cards(check)
    order = sorted(range(len(check.inspections)), key=cards.place)
    sheets = [order[at : at + INPUTS_PER_PAGE] for at in range(0, len(order), INPUTS_PER_PAGE)]
    names = [CHECK_PAGE, *(f"check/cases-{n}.html" for n in range(2, len(sheets) + 1))]
    for old in Path(folder).glob("check/cases-*.html"):
        old.unlink()
    for index in reversed(range(len(sheets))):  # the first page comes last, for `make`
        page = template.render(
            title="Cohort check",
            overview=None if index else _overview(check, cards),
            sheet=cards.by_class(sheets[index]),
            pages=[f"../{name}" if index else name for name in names],
            page_number=index + 1,
            version=__version__,
        )
        written = write_bytes(Path(folder, names[index]), page.encode(errors="replace"))
    return written


class _Cards:
    """What the page shows of an input: its pictures, case, label and findings."""

    def __init__(self, check: Check) -> None:
        self.check, self.records = check, check.cohort.records
        self.labels = [_label(check.cohort, row) for row in check.cohort.truth]
        self.flags = defaultdict(list)
        for finding in check.findings:
            self.flags[finding.row].append(finding.record["finding"])

    def place(self, row: int) -> tuple[Any, ...]:
        """By class, with a group's pictures together."""
        names = self.labels[row], self.records[row]["group"], self.records[row]["case"]
        return tuple(map(natural_key, names))

    def of(self, row: int, note: str = "") -> dict[str, Any]:
        inspection = self.check.inspections[row]
        return {
            "uris": [data_uri(tile, "image/jpeg") for tile in inspection.tiles],
            "case": self.records[row]["case"],
            "note": note,
            "caveats": inspection.caveats,
            "flags": [kind for kind in dict.fromkeys(self.flags.get(row, ())) if kind != COPY],
        }

    def of_findings(self, findings: Sequence[Finding]) -> list[dict[str, Any]]:
        shown = (self.of(f.row, f.record["detail"]) for f in findings if f.row is not None)
        return list(islice(shown, _MOST_FINDINGS_SHOWN))

    def by_class(self, rows: Sequence[int]) -> dict[str, list[dict[str, Any]]]:
        classes = defaultdict(list)
        for row in rows:
            classes[self.labels[row]].append(self.of(row))
        return classes


def _label(cohort: Cohort, truth: np.ndarray) -> str:
    return " + ".join(cohort.classes[at] for at in np.flatnonzero(truth)) or "none of the labels"


def _overview(check: Check, cards: _Cards) -> dict[str, Any]:
    cohort, accounts = check.cohort, account_rows(check.cohort)
    by_kind = defaultdict(list)
    for finding in check.findings:
        by_kind[finding.record["finding"]].append(finding)
    left_out = Counter((row["status"], row["reason"]) for row in accounts if row["status"] != USED)
    return {
        "cases": len({record["case"] for record in cohort.records}),
        "inputs": len(cohort.records),
        "groups": len(set(cohort.groups.tolist())),
        "grouped_by": cohort.group_column,
        "left_out": left_out.most_common(_MOST_TABLE_ROWS),
        "tables": _tables(check),
        "counts": {kind: len(by_kind[kind]) for kind in (SUSPECT, POOR, OUTLIER, CONFOUNDER, COPY)},
        "confounders": [finding.record["detail"] for finding in by_kind[CONFOUNDER]],
        "unreadable": [f.record for f in by_kind[POOR] if f.row is None][:_MOST_FINDINGS_SHOWN],
        "cards": {kind: cards.of_findings(by_kind[kind]) for kind in (SUSPECT, POOR, OUTLIER)},
        **_copies(check, cards),
    }


def _copies(check: Check, cards: _Cards) -> dict[str, Any]:
    """The sets of copies, in the order of their worst finding."""
    numbers, members = copy_sets(check.cohort), defaultdict(list)
    for row, number in enumerate(numbers):
        members[number].append(row)
    differs: dict[int, set[str]] = defaultdict(set)
    for finding in check.findings:
        if finding.record["finding"] == COPY and finding.row is not None:
            differs[numbers[finding.row]].update(finding.record["differs"])

    def note(row: int) -> str:
        patient = check.cohort.records[row].get(check.cohort.group_column or "")
        return cards.labels[row] + ("" if patient is None else f" · {patient}")

    shown = []
    for number in list(differs)[:_MOST_FINDINGS_SHOWN]:
        rows = members[number]
        common = Counter(map(note, rows))
        chosen = sorted(rows, key=lambda row: common[note(row)])[:_MOST_COPIES_SHOWN]  # odd ones
        shown.append(
            {
                "size": len(rows),
                "differs": sorted(differs[number]),
                "cards": [cards.of(row, note(row)) for row in chosen],
            }
        )
    return {"copies": shown, "copy_sets": len(differs)}


def _tables(check: Check) -> list[_Table]:
    cohort = check.cohort
    sets = np.full(len(cohort.records), "", dtype=object)
    for fold in reversed(check.splits.folds):
        roles = roles_of(fold, len(sets))
        is_test = ~np.isin(roles, [TRAIN, VALIDATION, EXCLUDED])
        sets = np.where(is_test | (sets == ""), roles, sets)
    if len(check.splits.folds) > 1:
        for name in {name for fold in check.splits.folds for name in fold.tests}:
            _number_folds(check, name, sets)
    ways = {"Split": sets.tolist(), **site_columns(cohort.records)}
    return [_by_class(cohort, name, cells) for name, cells in ways.items()]


def _number_folds(check: Check, name: str, sets: np.ndarray) -> None:
    """A test set that differs from fold to fold is counted for each."""
    tests = [fold.tests.get(name, fold.train[:0]) for fold in check.splits.folds]
    if not all(np.array_equal(rows, tests[0]) for rows in tests):
        for number, rows in enumerate(tests, 1):
            sets[rows] = f"{name}, fold {number}"


def _by_class(cohort: Cohort, name: str, cells: Sequence[str]) -> _Table:
    first_rows = {record["case"]: row for row, record in enumerate(cohort.records)}.values()
    members = defaultdict(list)
    for row in first_rows:
        members[cells[row] or "(empty)"].append(row)
    largest = sorted(members, key=lambda level: -len(members[level]))[:_MOST_TABLE_ROWS]
    levels = [(level, members[level]) for level in sorted(largest, key=natural_key)]
    rows = [
        [
            level,
            *cohort.truth[rows].sum(axis=0).astype(int),
            len(rows),
            len(set(cohort.groups[rows])),
        ]
        for level, rows in [*levels, ("All", list(first_rows))]
    ]
    return _Table(
        f"Cases by class and {name.lower()}", [name, *cohort.classes, "Cases", "Groups"], rows
    )

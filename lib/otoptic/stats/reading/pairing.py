"""Deciding which rows of different tables are the same case, and which set each belongs to."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from otoptic.errors import InputError, counted, reporting, some
from otoptic.stats.arrays import Ints
from otoptic.stats.options import Options
from otoptic.stats.reading.sheets import Sheet
from otoptic.stats.results import Notes
from otoptic.tables.joining import check_identity, respellings
from otoptic.tables.names import value_key
from otoptic.tables.vocabulary import EXCLUDED, TRAIN, VALIDATION, set_of

Part = tuple[Sheet, Ints]
"""A sheet, and the rows of it that are in one set."""

_FEWEST_TO_SEE_SORTING = 12  # rows; fewer may well be in order by chance


def _with(sheet: Sheet, **facts: pl.Series | pl.Expr) -> Sheet:
    return replace(sheet, facts=sheet.facts.with_columns(**facts))


def _set_apart(sheet: Sheet) -> Sheet:
    """Give a table's cases and clusters ids that no other table has."""
    own = f" of {sheet.source.name}"
    ids = {name: pl.col(name) + own for name in ("case", "cluster") if name in sheet.facts}
    numbers = "row " + pl.Series(sheet.table.rows).cast(pl.String) + own
    return _with(sheet, **{"case": numbers} | ids)


def _refuse_unnamed_ids(sheet: Sheet, other: Sheet) -> None:
    """A column with the same distinct values in another order is an id, whatever it is called."""
    scores = {column for output in sheet.outputs for column in output.scores.values()}
    for column in sorted((sheet.table.samples.keys() & other.table.samples) - scores):
        ours, theirs = sheet.table.frame[column], other.table.frame[column]
        if not ours.equals(theirs) and ours.is_unique().all() and ours.sort().equals(theirs.sort()):
            raise InputError(
                f"its '{column}' has the values of {other.table.source} in another order; "
                f"join on it with --case '{column}'",
                sheet.table.source,
            )


def _refuse_sorted_rows(sheet: Sheet) -> None:
    """Tables that were each sorted by truth and score have the same truths row for row too."""
    truth = sheet.facts["truth"]
    if len(truth) < _FEWEST_TO_SEE_SORTING or len(truth.rle()) > truth.n_unique():
        return
    same_class = np.diff(truth.fill_null(-1).to_numpy()) == 0
    for answers in sheet.answers:
        steps = np.diff(answers.scores[:, 0])[same_class]
        if steps.any() and ((steps >= 0).all() or (steps <= 0).all()):
            raise InputError(
                "its rows are sorted by truth and score, so their order does not say which case is "
                "which; give the tables a case column, or add --unpaired",
                sheet.table.source,
            )


def _by_row(sheet: Sheet, others: Sequence[Sheet], notes: Notes) -> Sheet:
    name = sheet.table.source
    if sheet.facts["truth"].is_null().all():
        raise InputError("no column holds the case or the truth; use --case or --truth", name)
    for other in others:
        _refuse_unnamed_ids(sheet, other)
        if other.facts["truth"].equals(sheet.facts["truth"]):
            _refuse_sorted_rows(sheet)
            _refuse_sorted_rows(other)
            notes.add(
                f"{name} has no case column: paired by row with {other.table.source}, "
                "since their truths are the same row for row"
            )
            return _with(sheet, case=other.facts["case"])
    if others:
        notes.add(
            f"{name} has no case column, and its truths differ from the other tables': "
            "its cases are taken to be different ones, and tests are unpaired"
        )
    return _with(sheet, case=_set_apart(sheet).facts["case"])


def _respelled(sheet: Sheet, others: Sequence[Sheet], notes: Notes) -> Sheet:
    """Match `007` with `7`, and `a/p1` with `p1.jpg`, when neither has an exact match."""
    cases = sheet.facts["case"]
    if any(cases.equals(other.facts["case"]) for other in others):
        return sheet
    known = pl.concat([other.facts["case"] for other in others])
    strangers = cases.filter(~cases.is_in(known.implode())).unique(maintain_order=True)
    spare = known.filter(~known.is_in(cases.implode())).unique(maintain_order=True)
    with reporting(sheet.table.source):
        found = respellings(strangers.to_list(), spare.to_list())
    if not found:
        return sheet
    ours, theirs = next(iter(found.items()))
    were = counted(len(found), "case was", "cases were")
    notes.add(
        f"{sheet.table.source}: {were} matched though spelled differently, "
        f"such as '{ours}' with '{theirs}'"
    )
    return _with(sheet, case=cases.replace(found))


def identify(sheets: Sequence[Sheet], options: Options, notes: Notes) -> list[Sheet]:
    """Give every sheet a `case` that means the same in all of them."""
    if len(sheets) == 1:
        return list(sheets)
    if options.unpaired:
        return [_set_apart(sheet) for sheet in sheets]
    done: dict[Sheet, Sheet] = {}
    # The runs' spelling of a case prevails, so that a graders' table is matched once, against all.
    for sheet in sorted(sheets, key=lambda s: ("case" not in s.facts, "set" not in s.facts)):
        others = list(done.values())
        if "case" not in sheet.facts:
            done[sheet] = _by_row(sheet, others, notes)
        else:
            done[sheet] = _respelled(sheet, others, notes) if others else sheet
        for other in others:
            ours, theirs = ((each.table, each.facts["case"]) for each in (done[sheet], other))
            check_identity(ours, theirs, files=not options.case)
    return [done[sheet] for sheet in sheets]


def is_held_back(name: str | None) -> bool:
    """Whether a set is one that models were fitted or tuned on, or that was excluded."""
    return set_of(name) in (TRAIN, VALIDATION, EXCLUDED)


def _place(sheet: Sheet, sets: dict[str | None, list[Part]], notes: Notes) -> None:
    """Put the rows of a table without sets wherever the other tables have their cases."""
    cases, placed = sheet.facts["case"], np.zeros(len(sheet.facts), bool)
    found = {}
    for name, parts in sets.items():
        theirs = pl.concat([other.facts["case"].gather(rows) for other, rows in parts])
        found[name] = cases.is_in(theirs.implode()).to_numpy()
        placed |= found[name]
    reported = [name for name in sets if not is_held_back(name)]
    if not sheet.answers:
        pass  # facts about cases that nobody scored are of no use
    elif not placed.any():
        found[reported[0] if len(reported) == 1 else sheet.source.name] = ~placed
    elif not placed.all():
        strays = cases.filter(~placed).unique(maintain_order=True)
        are = counted(len(strays), "case is", "cases are")
        notes.add(
            f"{sheet.table.source}: {are} in no set of the other tables, "
            f"and so left out ({some(strays, 3)})"
        )
    for name, rows in found.items():
        if rows.any() and (not reported or not is_held_back(name)):
            sets.setdefault(name, []).append((sheet, np.flatnonzero(rows)))


def split_sets(sheets: Sequence[Sheet], notes: Notes) -> dict[str | None, list[Part]]:
    """The parts of each set, in the order of the tables; one unnamed set if no table has sets."""
    if not any("set" in sheet.facts for sheet in sheets):
        return {None: [(sheet, np.arange(len(sheet.facts))) for sheet in sheets]}
    sets: dict[str | None, list[Part]] = {}
    names: dict[str, str] = {}
    for sheet in (sheet for sheet in sheets if "set" in sheet.facts):
        column = sheet.facts["set"]
        spelled: dict[str, list[str]] = {}
        for cell in column.unique(maintain_order=True):
            spelled.setdefault(names.setdefault(value_key(cell), cell), []).append(cell)
        for name, cells in spelled.items():
            sets.setdefault(name, []).append((sheet, column.is_in(cells).arg_true().to_numpy()))
    for sheet in (sheet for sheet in sheets if "set" not in sheet.facts):
        _place(sheet, sets, notes)
    return {
        name: sorted(parts, key=lambda part: sheets.index(part[0])) for name, parts in sets.items()
    }

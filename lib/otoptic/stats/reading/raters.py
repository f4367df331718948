"""Gathering the reads of one set into raters: their names, roles, folds and repeated reads."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from otoptic.errors import InputError, counted
from otoptic.files import natural_key
from otoptic.stats.arrays import Ints, members
from otoptic.stats.options import Options
from otoptic.stats.reading.cohort import codes_of
from otoptic.stats.reading.columns import (
    MODEL,
    MODEL_WORD,
    READER_WORD,
    SURELY_MODEL_WORD,
    Output,
    is_named,
)
from otoptic.stats.reading.pairing import Part
from otoptic.stats.reading.sheets import Sheet
from otoptic.stats.results import Notes
from otoptic.stats.selection import matches
from otoptic.stats.study import Rater, Reads, Role, Study
from otoptic.tables.names import value_key
from otoptic.tables.predictions import is_predictions

MAX_RATERS = 1_000
MAX_CELLS = 50_000_000  # curves x classes x cases, which sets the memory needed
NO_FOLD = -1


@dataclass(frozen=True)
class Who:
    table: str
    reader: str
    modality: str | None
    role: Role

    @property
    def name(self) -> str:
        return f"{self.reader} / {self.modality}" if self.modality else self.reader


def numbering(sheets: Sequence[Sheet], fact: str) -> dict[str, int]:
    """Number the folds or repeats of all tables in their natural order."""
    cells = {c for s in sheets if fact in s.facts for c in s.facts[fact].drop_nulls().unique()}
    keys = sorted(set(map(value_key, cells)), key=natural_key)
    numbers = {key: number for number, key in enumerate(keys)}
    return {cell: numbers[value_key(cell)] for cell in cells}


def _numbered(sheet: Sheet, fact: str, numbers: dict[str, int]) -> Ints:
    if fact not in sheet.facts:
        return np.full(len(sheet.facts), NO_FOLD)
    return (
        sheet.facts[fact].replace_strict(numbers, default=NO_FOLD, return_dtype=pl.Int64).to_numpy()
    )


def _role(sheet: Sheet, name: str, calls_only: bool, options: Options) -> Role:
    names, column = (name, sheet.source.name), sheet.keys.get("reader")
    if options.readers:
        human = any(matches(each, glob) for each in names for glob in options.readers)
    elif is_predictions(sheet.table.frame.columns):
        human = False
    elif READER_WORD.search(name) and MODEL_WORD.search(name):
        if SURELY_MODEL_WORD.search(name):
            cause = f"'{name}' could be a reader or a model; rename it, or name all with --readers"
            raise InputError(cause, sheet.table.source)
        human = True
    elif MODEL_WORD.search(name):
        human = False
    elif column:
        human = not is_named(column, MODEL)
    else:
        human = calls_only or any(map(READER_WORD.search, names))
    return "reader" if human else "model"


def _who(sheet: Sheet, output: Output, keys: dict[str, str], yes_no: bool, options: Options) -> Who:
    """Who gave one column's answers, in the rows that have these values of reader and modality."""
    alone = len(sheet.outputs) == 1
    column = None if alone and (keys or sheet.source.named) else output.name
    named = {
        key: f"{sheet.keys[key]} {cell}" if cell.isdigit() else cell for key, cell in keys.items()
    }
    reader, modality = named.get("reader"), named.get("modality")
    if reader:
        modality = " / ".join(filter(None, (modality, column))) or None
    elif modality and alone:
        reader, modality = modality, None
    reader = reader or column or sheet.source.name
    calls_only = yes_no and bool(output.name) and not keys
    return Who(sheet.source.name, reader, modality, _role(sheet, reader, calls_only, options))


def _groups(sheet: Sheet, rows: Ints) -> Iterator[tuple[dict[str, str], Ints]]:
    """The positions in `rows` of each reader and modality of a long table."""
    keys = [key for key in ("reader", "modality") if key in sheet.facts]
    if not keys:
        yield {}, np.arange(len(rows))
        return
    facts = sheet.facts.select(keys)[rows]
    if facts.n_unique() > MAX_RATERS:
        raise InputError(f"more than {MAX_RATERS:,} readers, the limit", sheet.table.source)
    for positions in members(codes_of(facts.select(pl.struct(keys)).to_series())).values():
        yield facts.row(int(positions[0]), named=True), positions


@dataclass(frozen=True, eq=False)
class _Piece:
    """One rater's reads in one table, in the order in which they were made."""

    reads: Reads
    yes_no: bool
    source: str


def _pieces(
    parts: Sequence[Part], cases: Sequence[Ints], folds: dict[str, int], options: Options
) -> dict[Who, list[_Piece]]:
    found = defaultdict(list)
    for (sheet, rows), case in zip(parts, cases, strict=True):
        if "repeat" in sheet.facts:
            repeats = _numbered(sheet, "repeat", numbering([sheet], "repeat"))
            order = np.argsort(repeats[rows], kind="stable")
            rows, case = rows[order], case[order]
        fold = _numbered(sheet, "fold", folds)
        declined = sheet.facts["declined"].to_numpy() if "declined" in sheet.facts else None
        for keys, at in _groups(sheet, rows):
            for output, answers in zip(sheet.outputs, sheet.answers, strict=True):
                read = at[answers.given[rows[at]] & (case[at] >= 0)]
                if len(read):
                    each_row = Reads(fold, answers.scores, answers.calls, fold, declined)
                    reads = replace(each_row.take(rows[read]), cases=case[read])
                    who = _who(sheet, output, keys, answers.yes_no, options)
                    found[who].append(_Piece(reads, answers.yes_no, sheet.table.source))
    return found


def _reads(pieces: Sequence[_Piece], folds: dict[str, int]) -> Reads:
    """All the reads, by case and fold, and within those in the order of reading."""
    reads = Reads.joined([piece.reads for piece in pieces])
    if (np.diff(reads.cases) > 0).all():
        return reads
    assert reads.folds is not None
    return reads.take(np.argsort(reads.cases * (len(folds) + 1) + reads.folds, kind="stable"))


def _rater(
    who: Who, pieces: Sequence[_Piece], folds: dict[str, int], study: Study, notes: Notes
) -> Rater:
    reads, repeats = _reads(pieces, folds), None
    assert reads.folds is not None
    again = np.append(False, (np.diff(reads.cases) == 0) & (np.diff(reads.folds) == 0))
    if again.any():
        changed = again & np.append(False, np.diff(reads.scores, axis=0).any(axis=1))
        if who.role == "reader":
            repeats = reads.take(again & ~np.append(False, again[:-1]))
        elif changed.any():
            case = study.ids[int(reads.cases[changed.argmax()])] if study.ids is not None else ""
            raise InputError(
                f"case '{case}' has two different scores of {who.name}. Say what tells its rows "
                "apart with --case, --reader or --set-column, or use --cluster for a patient's id",
                pieces[0].source,
            )
        notes.add(
            study.where(f"{who.table}: cases that are read again count once, by their first read")
        )
        reads = reads.take(~again)
    assert reads.folds is not None
    folded = NO_FOLD < reads.folds.min() < reads.folds.max()
    return Rater(
        who.name,
        who.role,
        reads.per_case(study.task),
        table=who.table,
        reader=who.reader,
        modality=who.modality,
        yes_no=all(piece.yes_no for piece in pieces),
        by_fold=reads if folded else None,
        repeats=repeats,
    )


def _missing_reads(sheet: Sheet, rows: Ints) -> int:
    """A column of second reads, which has the name of the first, may well be mostly empty."""
    read = defaultdict(list)
    for output, answers in zip(sheet.outputs, sheet.answers, strict=True):
        read[output.name].append(answers.given[rows])
    return sum(int((~np.any(each, axis=0)).sum()) for each in read.values())


def gather_raters(
    study: Study,
    parts: Sequence[Part],
    cases: Sequence[Ints],
    folds: dict[str, int],
    options: Options,
    notes: Notes,
) -> Study:
    found = _pieces(parts, cases, folds, options)
    for (sheet, rows), case in zip(parts, cases, strict=True):
        if empty := _missing_reads(sheet, rows[case >= 0]):
            are = counted(empty, "read is", "reads are")
            notes.add(study.where(f"{sheet.table.source}: {are} missing"))
    if len(found) > MAX_RATERS or len(found) * study.truth.size > MAX_CELLS:
        raise InputError(
            f"{len(found):,} curves of {study.truth.size:,} scores are over the limit of "
            f"{MAX_RATERS:,} curves and {MAX_CELLS:,} scores in all; choose some with --score"
        )
    names, columns = Counter(who.name for who in found), Counter(who.table for who in found)
    raters = []
    for who, pieces in found.items():
        if names[who.name] > 1 and columns[who.table] == 1:
            who = replace(who, reader=who.table, modality=None)
        elif names[who.name] > 1:  # the same readers or models in two tables: two modalities
            who = replace(who, modality=" / ".join(filter(None, (who.modality, who.table))))
        raters.append(_rater(who, pieces, folds, study, notes))
    return replace(study, raters=tuple(raters))

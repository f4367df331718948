"""The one joiner: which rows of a table are about an input, or about another table's cases.

A row may give just the end of a path, in any letter case, with or without the extension or
leading zeros: `p01` is `clips/p01.mp4`, as long as nothing else is a `p01` too.
"""

import logging
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from otoptic.errors import InputError, counted, reporting, some
from otoptic.records import Record
from otoptic.tables.names import find_name, id_key, name_key, value_key, words_of
from otoptic.tables.vocabulary import (
    CASE_COLUMNS,
    EXTENSION,
    ID_COLUMNS,
    LABEL_COLUMNS,
    PATH_COLUMNS,
    PATH_FIELDS,
    file_columns,
    holds_sides,
    names_a_side,
    names_an_id,
    patient_column,
    side_column,
    side_of,
)

if TYPE_CHECKING:
    import polars as pl

    from otoptic.tables.table import Table

log = logging.getLogger(__name__)

KEY_COLUMNS = (*PATH_COLUMNS, *CASE_COLUMNS, *ID_COLUMNS, "name")

Keyed = tuple["Table", "pl.Series"]  # a table, and the case of each of its rows
Match = tuple[list[int], str]  # the rows that fit, and the name by which they do

_SPARE_ZEROS = re.compile(r"(?<![^/])0+(?=\d+(:\w+)?$)|(?<=\d)\.0$")


def spellings(name: str) -> tuple[str, str, str]:
    """A name ever more loosely: in one letter case, without its extension, without leading 0s."""
    path = unicodedata.normalize("NFKC", name).casefold().replace("\\", "/")
    path = "/".join(part for part in path.split("/") if part not in ("", ".", ".."))
    stem = EXTENSION.sub("", path)
    return path, stem, _SPARE_ZEROS.sub("", stem)


def same_name(a: str, b: str) -> bool:
    """Whether one of two names is the end of the other."""
    shorter, longer = sorted((f"/{spellings(name)[-1]}" for name in (a, b)), key=len)
    return longer.endswith(shorter)


class Names:
    """A column of names, in which to look up longer ones."""

    def __init__(self, names: Iterable[str | None]) -> None:
        self._rows: dict[tuple[int, str], list[int]] = defaultdict(list)
        for row, name in enumerate(names):
            for looseness, spelling in enumerate(spellings(name) if name else ()):
                self._rows[looseness, spelling].append(row)

    def find(self, names: Iterable[str], fits: Callable[[int], bool] = lambda row: True) -> Match:
        """The rows that give the longest end of one of the names, spelled most exactly."""
        ends = []
        for name in names:
            for looseness, spelling in enumerate(spellings(name)):
                parts = spelling.split("/")
                for start in range(len(parts)):
                    if rows := self._rows.get((looseness, "/".join(parts[start:]))):
                        ends.append((start - len(parts), looseness, rows, name))
        for _, _, rows, name in sorted(ends, key=lambda end: end[:2]):
            if fitting := list(filter(fits, rows)):
                return fitting, name
        return [], ""


def respellings(ours: Sequence[str], theirs: Sequence[str]) -> dict[str, str]:
    """Each of our names that one of theirs spells differently. Two candidates are an error."""
    their_ends, our_ends = Names(theirs), Names(ours)
    pairs = {(name, theirs[row]) for name in ours for row in their_ends.find([name])[0]}
    pairs |= {(ours[row], name) for name in theirs for row in our_ends.find([name])[0]}
    partners = defaultdict(list)
    for our, their in sorted(pairs):
        partners[our].append(their)
        partners[their].append(our)
    for name, candidates in partners.items():
        if len(candidates) > 1:
            raise InputError(f"'{name}' could be any of {some(candidates)}: give more of the path")
    return dict(sorted(pairs))


def _other_ids(table: "Table") -> list[str]:
    """Columns such as `photo_id` that tell all the rows apart. A bare `No.` only counts them."""
    return [
        column
        for column, cells in table.samples.items()
        if names_an_id(column)
        and (len(words_of(column)) > 1 or name_key(column) == "accession")
        and not patient_column([column])
        and len(set(cells)) == len(cells)
    ]


def _identifying(table: "Table", files: bool) -> dict[str, str]:
    """A table's columns that say which case a row is about, by what they identify."""
    sides = [side_column(table.samples), *filter(names_a_side, table.samples)]
    found = {
        "side": next(filter(None, sides), None),
        "patient": patient_column(table.samples),
        "visit": table.find("visit"),
    }
    if not found["side"]:  # such a column is compared only with its namesake
        sided = (column for column, cells in table.samples.items() if holds_sides(column, cells))
        found |= {f"side {name_key(column)}": column for column in sided}
    if files:  # a video or a scan outranks a picture that was made from it
        origins = table.named(("scan", "video"))
        found |= {name_key(column): column for column in (*origins[:1], *_other_ids(table))}
        found["picture"] = None if origins else next(iter(file_columns(table.samples)), None)
    return {kind: column for kind, column in found.items() if column}


def _same(kind: str, a: str, b: str) -> bool:
    if kind.startswith("side") and side_of(a) and side_of(b):
        return side_of(a) == side_of(b)
    return id_key(a) == id_key(b) or (kind not in ("patient", "visit") and same_name(a, b))


def _pairs(keyed: Keyed, column: str) -> "pl.DataFrame":
    table, cases = keyed
    pairs = cases.to_frame("case").with_columns(cell=table.frame[column])
    return pairs.drop_nulls().unique(maintain_order=True)


def check_identity(ours: Keyed, theirs: Keyed, files: bool) -> None:
    """Refuse two tables that give a case different sides, patients or visits, or with `files`,
    different files or ids."""
    our_columns, their_columns = _identifying(ours[0], files), _identifying(theirs[0], files)
    for kind, column in our_columns.items():
        if kind not in their_columns:
            continue
        our_pairs, their_pairs = _pairs(ours, column), _pairs(theirs, their_columns[kind])
        alike = our_pairs.join(their_pairs, on=["case", "cell"])
        unlike = our_pairs.join(alike, on="case", how="anti", maintain_order="left")
        their_cells = their_pairs.group_by("case").agg(theirs="cell")
        for case, cell, cells in unlike.join(their_cells, on="case", maintain_order="left").rows():
            if not any(_same(kind, cell, other) for other in cells):
                advice = f"choose the column to join on, as in --case '{column}'"
                if kind.startswith(("side", "patient", "visit")):
                    advice = "if the tables hold different cases, add --unpaired"
                cause = f"case '{case}' has the {column} '{cell}', but '{cells[0]}'"
                raise InputError(f"{cause} in {theirs[0].source}; {advice}", ours[0].source)


class Join:
    """Finds a record's rows by every identifying column, all of which must agree."""

    def __init__(self, table: "Table", sided: bool = False) -> None:
        """`sided` says that the records are ears or eyes of which a row may mean only one."""
        self.table, self.rows = table, table.records()
        files = file_columns(table.samples)
        if not files:
            table.require(*KEY_COLUMNS)
        self.keys = list(dict.fromkeys([*files, *table.named(KEY_COLUMNS), *_other_ids(table)]))
        if files:  # beside file names, bare numbers count the rows, and fit a file only by chance
            numbered = [key for key in self.keys if all(map(str.isdigit, table.samples[key]))]
            self.keys = [key for key in self.keys if key in files or key not in numbered]
        self._names = {key: Names(table.frame[key]) for key in self.keys}
        self._patient, self._visit = patient_column(table.samples), table.find("visit")
        with reporting(table.source):
            self._side = side_column(table.samples, needed=sided)
        if sided and self._side:
            table.require_sides(self._side)

    def matches(self, record: Record) -> dict[str, Match]:
        """The rows that each identifying column finds for a record, if it finds any."""
        names = list(_names_of(record))
        found = {
            key: index.find(names, lambda row: self._fits(record, self.rows[row]))
            for key, index in self._names.items()
        }
        return {key: match for key, match in found.items() if match[0]}

    def agreed(self, record: Record, matches: dict[str, Match]) -> list[int]:
        """The rows on which all the columns that found some agree, the patient's included."""
        found = [set(rows) for rows, _ in matches.values()]
        rows = sorted(set.intersection(*found)) if found else []
        if found and not rows:
            ways = (f"row {self.table.rows[m[0][0]]} by '{key}'" for key, m in matches.items())
            cause = f"{record['case']} is {' but '.join(ways)}; correct or rename one column"
            raise InputError(cause, self.table.source)
        ours = record.get(patient_column(record) or "")
        for row in rows:
            theirs = self.rows[row].get(self._patient or "")
            if None not in (ours, theirs) and id_key(ours) != id_key(theirs):
                cause = f"row {self.table.rows[row]} gives {record['case']} to patient '{theirs}'"
                raise InputError(f"{cause}, but its record says '{ours}'", self.table.source)
        return rows

    def _fits(self, record: Record, row: Record) -> bool:
        sides = {side_of(record.get("side")), side_of(row.get(self._side or ""))}
        visits = [record.get("visit"), row.get(self._visit or "")]
        other_visit = None not in visits and value_key(visits[0]) != value_key(visits[1])
        return sides != {"right", "left"} and not other_visit


def _names_of(record: Record) -> Iterator[str]:
    """What a table might call a record, the most particular first."""
    yield record["case"]
    yield record["case"].removesuffix(f":{record.get('side')}")
    for field in PATH_FIELDS:
        if record.get(field):
            yield from dict.fromkeys([record[field], os.path.realpath(record[field])])


def rows_for(records: Sequence[Record], join: Join) -> list[list[int]]:
    """Each record's rows, by the first identifying column that knows any of the records.

    A row that fits two inputs is an error.
    """
    matches = [join.matches(record) for record in records]
    key = next((key for key in join.keys if any(key in each for each in matches)), None)
    found = []
    inputs: dict[int, dict[tuple, str]] = defaultdict(dict)
    for record, each in zip(records, matches, strict=True):
        found.append(join.agreed(record, each) if key in each else [])
        for row in found[-1]:
            # The cases of one video, `clip:ear1` and `clip:ear2`, are different ears.
            ear = record["case"].partition(":")[2] if record.get("video") else None
            inputs[row][each[key or ""][1], ear] = record["case"]
    for row, cases in inputs.items():
        if len(cases) > 1:
            advice = "give more of the path"
            if len({name for name, _ in cases}) == 1:
                advice = "the video shows several ears; give each a row with its `start` and `end`"
            cause = f"row {join.table.rows[row]} matches {some(sorted(cases.values()))}: {advice}"
            raise InputError(cause, join.table.source)
    return found


def attach(records: Sequence[Record], source: Any, label: Sequence[str] = ()) -> list[Record]:
    """Add its row of a table to each record that has one, and name whatever finds no partner."""
    from otoptic.tables.reading import read_table

    table = read_table(source, needs=[KEY_COLUMNS, label or LABEL_COLUMNS])
    join = Join(table, sided=any(record.get("scan") for record in records))
    found = rows_for(records, join)
    for record, rows in zip(records, found, strict=True):
        if any(join.rows[row] != join.rows[rows[0]] for row in rows):
            cause = f"rows {some(table.rows[rows])} differ, and all match {record['case']}"
            raise InputError(cause, table.source)
    used = {row for rows in found for row in rows}
    key = next(iter(join.keys), "")
    if unused := [row.get(key, "(blank)") for at, row in enumerate(join.rows) if at not in used]:
        match = counted(len(unused), "row matches", "rows match")
        log.warning("%s: %s no input: %s", table.source, match, some(unused))
    if bare := [record["case"] for record, rows in zip(records, found, strict=True) if not rows]:
        match = counted(len(bare), "input matches", "inputs match")
        log.warning("%s: %s no row: %s", table.source, match, some(bare))
    return [
        _merged(record, join.rows[rows[0]], join.keys) if rows else record
        for record, rows in zip(records, found, strict=True)
    ]


def _merged(record: Record, row: Record, keys: Sequence[str]) -> Record:
    """The row's cells replace the record's fields, except those that identify it."""
    identity = [*keys[:1], "case", *PATH_FIELDS, *({"side", "visit"} & set(record))]
    cells = {name: cell for name, cell in row.items() if not find_name(identity, name)}
    case = find_name(row, "case")
    if case and case not in keys:  # a number of the user's own
        cells = {"case_id": row[case]} | cells
    replaced = set(map(name_key, cells))
    return {name: record[name] for name in record if name_key(name) not in replaced} | cells

"""Landmarks that the user gives in a table."""

import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from otoptic.ct.ears import LANDMARKS, Ear, one_head, side_of
from otoptic.errors import InputError, Source, some
from otoptic.records import Record
from otoptic.tables.joining import KEY_COLUMNS, Join
from otoptic.tables.vocabulary import side_column, side_named


@dataclass(frozen=True)
class LandmarkTable:
    source: Path
    join: Join
    by_scan: dict[str, dict[str, Ear]]  # by the scan's name as the table spells it, then by side

    def ears(self, record: Record) -> dict[str, Ear]:
        """A scan's ears, whichever of them the record asks for."""
        record = record | {"side": None}
        rows = self.join.agreed(record, self.join.matches(record))
        names = {self.join.rows[row][self.join.keys[0]] for row in rows}
        # A name that is the path of some other scan means that one, not its namesake.
        own = [name for name in names if self._path(name) in (None, Path(record["scan"]).resolve())]
        if len(own) != 1:
            cause = f"could be any of {some(sorted(own))}" if own else "has no row"
            raise InputError(f"{cause} in {self.source}")
        return self.by_scan[own[0]]

    def _path(self, name: str) -> Path | None:
        path = self.source.parent / name.replace("\\", "/")
        return path.resolve() if os.path.exists(path) else None  # noqa: PTH110 - any text may come


def read_landmarks(path: Source) -> LandmarkTable:
    """Read the columns scan, side, landmark, x, y and z: one point a row, in LPS millimetres."""
    from otoptic.tables import read_table

    table = read_table(path, needs=[["landmark"]])
    join = Join(table, sided=True)
    side = side_column(table.samples) or table.require("side")
    names = [table.require(*KEY_COLUMNS), side, table.require("landmark")]
    points = np.column_stack([table.numbers(table.require(a, f"{a}_mm")) for a in "xyz"])
    found: dict[tuple[str, str], dict[str, np.ndarray]] = defaultdict(dict)
    for row, cells, point in zip(table.rows, table.frame[names].rows(), points, strict=True):
        try:
            _add(found, cells, point)
        except InputError as error:
            raise InputError(f"row {row}: {error.cause}", path) from None
    by_scan: dict[str, dict[str, Ear]] = defaultdict(dict)
    for (scan, side), landmarks in found.items():
        by_scan[scan][side] = Ear(side, landmarks)
        if cause := _fault(by_scan[scan], side):
            raise InputError(f"'{scan}': {cause}", path)
    return LandmarkTable(Path(path), join, dict(by_scan))


def _add(found: dict, cells: tuple[str, ...], point: np.ndarray) -> None:
    scan, side, landmark = cells
    if None in cells or np.isnan(point).any():
        raise InputError("a cell is empty")
    if (name := landmark.lower()) not in LANDMARKS:
        raise InputError(f"the landmark must be hsc or iac, not '{landmark}'")
    if not np.array_equal(found[scan, side_named(side)].setdefault(name, point), point):
        raise InputError(f"a second, different {name} for this ear")


def _fault(ears: dict[str, Ear], side: str) -> str | None:
    points = ears[side].landmarks_mm
    if "hsc" not in points:
        return f"the {side} ear has no hsc"
    swapped = "iac" in points and side_of(points["hsc"], points["iac"]) != side
    if swapped or len(one_head(list(ears.values()))) < len(ears):
        return "the points do not fit their sides; x grows to the patient's left (LPS, not RAS)"
    return None

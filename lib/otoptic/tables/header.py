"""Finding a table's header below any titles, and naming its columns."""

import re
from collections import Counter
from collections.abc import Sequence

from otoptic.errors import InputError, some
from otoptic.tables.names import all_named
from otoptic.tables.vocabulary import CASE_COLUMNS, ID_COLUMNS, PATH_COLUMNS, patient_column

HEAD_ROWS = 60
MAX_COLUMNS = 20_000

Rows = list[tuple[int, list[str]]]
"""The rows that are not empty, each with the number that a spreadsheet shows for it."""

_USUAL = (*CASE_COLUMNS, *ID_COLUMNS, *PATH_COLUMNS, "truth", "label", "diagnosis", "score")


def usual_names(cells: Sequence[str]) -> int:
    return len(all_named(cells, _USUAL)) + bool(patient_column(cells[:1]))


def header_index(rows: Rows) -> int:
    """Of the first rows that span the table, the one with most of the usual column names.

    Failing any, it is the first of them without a number.
    """
    head = [cells for _, cells in rows[:HEAD_ROWS]]
    filled = [{at for at, cell in enumerate(cells) if cell.strip()} for cells in head]
    counts = Counter(at for row in filled for at in row)
    usual = {at for at, count in counts.items() if 2 * count > max(counts.values())}
    named = usual - {0} or usual  # R and pandas leave their column of row numbers unnamed
    spanning = [index for index, row in enumerate(filled) if row >= named]

    def likeness(index: int) -> tuple[int, bool]:
        cells = head[index]
        known = usual_names(cells)
        below_its_like = (
            index > 0
            and filled[index - 1] == filled[index]
            and rows[index - 1][0] + 1 == rows[index][0]
        )
        if known == 1 and below_its_like:  # a codebook lists the names, one to a row
            known = 0
        return known, not any(re.fullmatch(r"[\d.,]+", cell) for cell in cells)

    best = max(spanning, key=likeness, default=0)
    return best if any(likeness(best)) else 0


def column_names(header: Sequence[str]) -> dict[int, str]:
    """The name of each column that has one, by its position."""
    if len(header) > MAX_COLUMNS:
        raise InputError(f"more than {MAX_COLUMNS:,} columns, the limit for a table")
    names = {at: " ".join(cell.removeprefix("'").split()) for at, cell in enumerate(header)}
    names = {at: name for at, name in names.items() if name}
    if not names:
        raise InputError("the table has no header")
    if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise InputError(f"more than one column is named {some(repeated)}")
    return names

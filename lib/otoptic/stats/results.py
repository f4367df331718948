"""The result of an analysis: named tables of flat rows, and the notes that qualify them."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from otoptic.stats.arrays import Row
from otoptic.stats.methods.significance import Outcome, holm

log = logging.getLogger(__name__)


class Notes:
    """What the user must know to read the figures. Each is logged once and kept for the report."""

    def __init__(self, quiet: bool = False) -> None:
        self.texts: dict[str, None] = {}
        self.quiet = quiet

    def add(self, text: str) -> None:
        if text not in self.texts and not self.quiet:
            log.warning("%s", text)
        self.texts[text] = None


def outcome_fields(outcome: Outcome) -> Row:
    fields = asdict(outcome)
    if fields["reason"] is None:
        del fields["reason"]
    return fields


def with_holm(rows: Iterable[Row], family: Sequence[str] = ()) -> list[Row]:
    """Add `p_holm` within each family: the rows that agree on the given fields."""
    rows = list(rows)
    families = defaultdict(list)
    for row in rows:
        families[tuple(row.get(key) for key in family)].append(row)
    for tests in families.values():
        if len(tests) > 1:
            for row, adjusted in zip(tests, holm([row["p"] for row in tests]), strict=True):
                row["p_holm"] = adjusted
    return rows


def plain(value: Any) -> Any:
    """Strict JSON values: lists for tuples, Python's numbers for NumPy's, None for NaN."""
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value

"""Finding the hospital or the camera that gives the label away."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from otoptic.cohort.sources import field_names
from otoptic.records import Record
from otoptic.tables.names import name_key, value_key
from otoptic.tables.vocabulary import DEMOGRAPHICS

_WORDS = (*DEMOGRAPHICS["site"], "device", "camera", "scanner")
_SMALLEST_V = 0.25
_LARGEST_P = 0.01


@dataclass(frozen=True)
class Confounder:
    """A network learns a site more easily than a disease, and then fails at the next site."""

    column: str
    predicts: str  # the class that it tells best
    cramers_v: float
    p: float

    def __str__(self) -> str:
        strength = f"Cramer's V {self.cramers_v:.2f}"
        return f"'{self.column}' predicts the class '{self.predicts}' ({strength})"


def site_columns(records: Sequence[Record]) -> dict[str, list[str]]:
    """The cells of each column that names a place or a device."""
    return {
        column: [str(record.get(column, "")) for record in records]
        for column in field_names(records)
        if name_key(column).removesuffix("id").removesuffix("name").endswith(_WORDS)
    }


def find_confounders(
    columns: Mapping[str, Sequence[Hashable]],
    truth: np.ndarray,
    classes: Sequence[str],
    groups: np.ndarray,
) -> Iterator[Confounder]:
    """The columns that are associated with a class. A patient's many pictures count once."""
    for column, cells in columns.items():
        _, levels = np.unique(list(map(value_key, cells)), return_inverse=True)
        rows = np.unique(np.column_stack([groups, levels, truth]), axis=0, return_index=True)[1]
        found = [
            Confounder(column, name, *_association(levels[rows], has_class))
            for name, has_class in zip(classes, truth[rows].T, strict=True)
        ]
        strong = [each for each in found if each.cramers_v >= _SMALLEST_V and each.p < _LARGEST_P]
        if strong:
            yield max(reversed(strong), key=lambda each: round(each.cramers_v, 6))


def _association(levels: np.ndarray, has_class: np.ndarray) -> tuple[float, float]:
    """Cramer's V and the chi-squared p of a two-row table."""
    from scipy.special import chdtrc

    share, sizes = float(has_class.mean()), np.bincount(levels)
    if len(sizes) < 2 or share in (0, 1):
        return 0.0, 1.0
    excess = np.bincount(levels, has_class) - sizes * share
    chi_squared = float((excess**2 / sizes).sum() / (share * (1 - share)))
    return (chi_squared / len(levels)) ** 0.5, float(chdtrc(len(sizes) - 1, chi_squared))

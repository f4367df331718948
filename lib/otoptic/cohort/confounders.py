"""Warning when the hospital or the camera gives the label away."""

import logging
from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from otoptic.records import Record
from otoptic.tables.names import name_key, value_key

log = logging.getLogger(__name__)

_WORDS = ("site", "hospital", "centre", "center", "clinic", "device", "camera", "scanner")
_SMALLEST_V = 0.25
_LARGEST_P = 0.01


def warn_of_confounders(
    records: Sequence[Record], truth: np.ndarray, classes: Sequence[str]
) -> None:
    """A network learns a site more easily than a disease, and then fails at the next site."""
    fields = dict.fromkeys(name for record in records for name in record)
    for column in fields:
        if not name_key(column).removesuffix("id").removesuffix("name").endswith(_WORDS):
            continue
        _, levels = np.unique([value_key(r.get(column)) for r in records], return_inverse=True)
        found = [_association(levels, has_class) for has_class in truth.T]
        cramers_v, name = max(
            ((v, name) for (v, p), name in zip(found, classes, strict=True) if p < _LARGEST_P),
            default=(0.0, ""),
        )
        if cramers_v >= _SMALLEST_V:
            log.warning(
                "'%s' predicts the class '%s' (Cramer's V %.2f), so a network may learn it"
                " instead of the disease; test on one left out with --split-by",
                *(column, name, cramers_v),
            )


def _association(levels: np.ndarray, has_class: np.ndarray) -> tuple[float, float]:
    """Cramer's V and the chi-squared p of a two-row table."""
    share, sizes = float(has_class.mean()), np.bincount(levels)
    if len(sizes) < 2 or share in (0, 1):
        return 0.0, 1.0
    excess = np.bincount(levels, has_class) - sizes * share
    chi_squared = float((excess**2 / sizes).sum() / (share * (1 - share)))
    return (chi_squared / len(levels)) ** 0.5, float(chdtrc(len(sizes) - 1, chi_squared))

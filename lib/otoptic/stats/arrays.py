"""Names for the array types that the statistics share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

Row = dict[str, Any]
"""One line of a result table, ready for JSON."""


def ratio(numerator: Any, denominator: Any) -> Any:
    """Divide, with NaN and no warning where the denominator is zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.true_divide(numerator, denominator)


def dot(a: Floats, b: Floats) -> float:
    """The inner product, without waking BLAS threads for a memory-bound job."""
    return float(np.einsum("i,i->", a, b))


def members(codes: Ints) -> dict[int, Ints]:
    """The positions that hold each code, found with one sort."""
    if not len(codes):
        return {}
    narrow = codes.astype(np.int16) if codes.max() < 2**15 else codes  # NumPy radix-sorts these
    order = np.argsort(narrow, kind="stable")
    starts = np.flatnonzero(np.diff(codes[order])) + 1
    return {int(codes[part[0]]): part for part in np.split(order, starts)}

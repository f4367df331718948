"""The choices that an analysis takes. Each has a flag of the same name in `roc-compare`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from otoptic.errors import UsageError
from otoptic.stats.methods.curve import Partial, Rule

MAX_REPLICATES = 1_000_000
_LISTS = ("score", "sets", "readers", "order", "compare", "ensemble", "panel", "by", "validation")


@dataclass(frozen=True)
class Options:
    """What `compare` takes as keywords. docs/commands.md describes the flag of each name.

    Attributes:
        truth, score, case, reader, modality, set_column: Columns whose names are unusual.
        positive, order: The class that a high score means, and the classes from low to high.
        sets, cluster, no_cluster, unpaired: Which cases, and how they depend on each other.
        by, over_folds: Subgroups, and whether to test them by their folds' figures too.
        delong, bootstrap, seed, partial, compare: The intervals and tests of the AUCs.
        ensemble, readers, panel: Means of several curves, the humans, and who faces them.
        threshold, validation: How scores become decisions, and on which cases.
        primary, show_folds: The model that a summary is about, and whether folds are drawn.
        verdicts: Add a table with a row for each case that the primary model scored.

    Example:
        >>> Options(threshold="sensitivity:0.9", by="sex").rule
        'sensitivity:0.9'
    """

    # Columns, where their names are not the usual ones
    truth: str | None = None
    score: Sequence[str] = ()
    case: str | None = None
    positive: str | None = None
    order: Sequence[str] = ()
    """The classes from lowest to highest."""
    reader: str | None = None
    modality: str | None = None
    set_column: str | None = None
    # Which cases, and how they depend on each other
    sets: Sequence[str] = ()
    cluster: str | None = None
    no_cluster: bool = False
    unpaired: bool = False
    by: Sequence[str] = ()
    """`COLUMN`, or `COLUMN:EDGE,EDGE` for bands of a number."""
    over_folds: bool = False
    # Curves and their comparison
    delong: bool = False
    bootstrap: int = 0
    seed: int = 0
    partial: str | None = None
    """`LOW,HIGH` in specificity, or `sensitivity:LOW,HIGH`."""
    compare: Sequence[str] = ()
    ensemble: Sequence[str] = ()
    """`NAME=MEMBER,MEMBER`."""
    readers: Sequence[str] = ()
    panel: Sequence[str] = ()
    # Operating points
    threshold: str | float | None = None
    validation: Sequence[Any] = ()
    # For a report
    primary: str | None = None
    show_folds: bool = False
    verdicts: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.order, str):
            object.__setattr__(self, "order", [name.strip() for name in self.order.split(",")])
        for name in _LISTS:
            value = getattr(self, name)
            many = isinstance(value, list | tuple)
            object.__setattr__(self, name, tuple(value) if many else (value,))
        if self.bootstrap and not 100 <= self.bootstrap <= MAX_REPLICATES:
            raise UsageError(
                f"--bootstrap takes 100 to {MAX_REPLICATES:,} replicates, got {self.bootstrap}"
            )
        if self.seed < 0:
            raise UsageError(f"--seed takes a number from 0 up, got {self.seed}")
        if self.cluster and self.no_cluster:
            raise UsageError("--cluster and --no-cluster exclude each other")
        if self.validation and isinstance(self.rule, float):
            raise UsageError("--validation chooses a threshold, so --threshold cannot fix one")
        _ = self.rule, self.partial_range, self.bands  # wrong usage fails before a table is read

    @cached_property
    def rule(self) -> Rule | float | None:
        """The threshold asked for; None leaves a table's own predictions in force."""
        if self.threshold is None:
            return "youden" if self.validation else None
        name = str(self.threshold).lower().replace("-", "")
        if name in ("youden", "topleft"):
            return name
        metric, _, text = str(self.threshold).lower().rpartition(":")
        numbers = _numbers(text)
        if len(numbers) == 1 and not metric:
            return numbers[0]
        if len(numbers) == 1 and metric in ("sensitivity", "specificity") and 0 < numbers[0] <= 1:
            return f"{metric}:{numbers[0]:g}"
        raise UsageError(
            "--threshold takes youden, topleft, a number, or a floor such as sensitivity:0.9 or "
            f"specificity:0.95, got {self.threshold!r}"
        )

    @cached_property
    def partial_range(self) -> Partial | None:
        if self.partial is None:
            return None
        focus, _, text = self.partial.rpartition(":")
        ends = sorted(_numbers(text))
        if len(ends) == 1:
            ends.append(1.0)
        known = focus in ("", "specificity", "sensitivity")
        if not (known and len(ends) == 2 and 0 <= ends[0] < ends[1] <= 1):
            raise UsageError(
                "--partial takes a range of specificity such as 0.8,1, or sensitivity:0.9,1, "
                f"got {self.partial!r}"
            )
        return Partial(ends[0], ends[1], "sensitivity" if focus == "sensitivity" else "specificity")

    @cached_property
    def bands(self) -> dict[str, list[float]]:
        """Each subgroup column with its band edges, which are none for a column of categories."""
        found = {}
        for text in self.by:
            column, colon, tail = text.rpartition(":")
            edges = _numbers(tail) if colon else []
            if edges != sorted(set(edges)) or (colon and tail[:1].isdigit() and not edges):
                raise UsageError(f"--by takes rising band edges, as in age:18,40,65, got {text!r}")
            found[column if edges else text] = edges
        return found


def _numbers(text: str) -> list[float]:
    """The finite numbers of a comma-separated list, or none if it holds anything else."""
    try:
        numbers = [float(part) for part in text.split(",")]
    except ValueError:
        return []
    return numbers if all(map(math.isfinite, numbers)) else []

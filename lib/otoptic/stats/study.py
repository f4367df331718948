"""What the statistics work on: one set of cases, and what each model or reader said of them.

Every task is held as (case, target) arrays. A binary task has one target, its positive class; a
multi-class task has one per class, each against the rest; a multi-label task has one per label.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl

from otoptic.stats.arrays import Bools, Floats, Ints, members
from otoptic.stats.methods.confusion import Spread
from otoptic.stats.methods.delong import Units
from otoptic.stats.terms import MACRO

Role = Literal["model", "reader", "ensemble"]


@dataclass(frozen=True)
class Task:
    kind: Literal["binary", "multiclass", "multilabel"]
    targets: tuple[str, ...]
    others: tuple[str, ...] = ()
    """The classes that a binary task counts as negative."""
    ordered: bool = False

    @property
    def headline(self) -> str:
        """The class whose figures stand for the whole task."""
        return self.targets[0] if self.kind == "binary" else MACRO

    def outcomes(self, marks: Bools) -> Ints:
        """Number each row of truths or calls: its class, or its combination of labels."""
        if self.kind == "multiclass":
            return marks.argmax(axis=1)
        return marks @ (1 << np.arange(len(self.targets)))

    def marks(self, outcomes: Ints) -> Bools:
        """The inverse of `outcomes`."""
        positions = np.arange(len(self.targets))
        if self.kind == "multiclass":
            return outcomes[:, None] == positions
        return (outcomes[:, None] >> positions & 1).astype(bool)

    def outcome_name(self, outcome: int) -> str:
        if self.kind == "multiclass":
            return self.targets[outcome]
        present = [name for bit, name in enumerate(self.targets) if outcome >> bit & 1]
        if present or self.kind == "multilabel":
            return " + ".join(present) or "none"
        return self.others[0] if len(self.others) == 1 else f"not {self.targets[0]}"


@dataclass(frozen=True, eq=False)
class Reads:
    """Scores and yes/no calls, one row per read, in rising order of case."""

    cases: Ints
    scores: Floats
    calls: Bools | None = None
    folds: Ints | None = None
    declined: Bools | None = None
    """Whether the model found the input unfamiliar. Such a read keeps its scores and calls."""

    @classmethod
    def joined(cls, parts: Sequence["Reads"]) -> "Reads":
        """One after another. Calls and folds are kept only if every part has them."""
        calls = [part.calls for part in parts if part.calls is not None]
        folds = [part.folds for part in parts if part.folds is not None]
        can_decline = any(part.declined is not None for part in parts)
        return cls(
            cases=np.concatenate([part.cases for part in parts]),
            scores=np.concatenate([part.scores for part in parts]),
            calls=np.concatenate(calls) if len(calls) == len(parts) else None,
            folds=np.concatenate(folds) if len(folds) == len(parts) else None,
            declined=np.concatenate([part.refused for part in parts]) if can_decline else None,
        )

    @property
    def refused(self) -> Bools:
        """Which reads were declined: none, of a rater that has no way to."""
        return np.zeros(len(self.cases), bool) if self.declined is None else self.declined

    def take(self, rows: Ints | Bools) -> "Reads":
        arrays = {name: each[rows] for name, each in vars(self).items() if each is not None}
        return Reads(**arrays)

    @property
    def called(self) -> Bools:
        assert self.calls is not None, "thresholds are applied before any metric is asked for"
        return self.calls

    def each_fold(self) -> dict[int, "Reads"]:
        assert self.folds is not None
        return {fold: self.take(rows) for fold, rows in members(self.folds).items()}

    def per_case(self, task: Task) -> "Reads":
        """Merge the reads of a case that several folds scored: mean score, majority call."""
        starts = np.flatnonzero(np.diff(self.cases, prepend=-1))
        if len(starts) == len(self.cases):
            return replace(self, folds=None)
        counts = np.diff(starts, append=len(self.cases))[:, None]
        scores = np.add.reduceat(self.scores, starts) / counts
        calls = declined = None
        if self.calls is not None:
            votes = np.add.reduceat(self.calls.astype(np.intp), starts)
            calls = _majority(votes, counts, scores, task)
        if self.declined is not None:
            declined = 2 * np.add.reduceat(self.declined.astype(np.intp), starts) > counts[:, 0]
        return Reads(self.cases[starts], scores, calls, declined=declined)


def _majority(votes: Ints, voters: Ints, scores: Floats, task: Task) -> Bools:
    """The calls with the most votes. The scores settle a tie."""
    if task.kind == "multiclass":
        leading = votes == votes.max(axis=1, keepdims=True)
        return highest(np.where(leading, scores, -np.inf))
    return np.where(2 * votes == voters, scores >= 0.5, 2 * votes > voters)


def highest(scores: Floats) -> Bools:
    """Mark each row's highest score."""
    return scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1])


def in_common(a: Reads, b: Reads) -> tuple[Reads, Reads]:
    """Both raters' reads of the cases that both read."""
    if np.array_equal(a.cases, b.cases):
        return a, b
    in_a, in_b = np.isin(a.cases, b.cases, kind="table"), np.isin(b.cases, a.cases, kind="table")
    return a if in_a.all() else a.take(in_a), b if in_b.all() else b.take(in_b)


@dataclass(frozen=True)
class Decision:
    """How scores became calls."""

    rule: str = "as given"
    chosen_on: str | None = None
    thresholds: tuple[float, ...] = ()
    """One per target; with folds that each have their own, their mean."""


@dataclass(frozen=True, eq=False)
class Rater:
    """A model, a reader in one modality, or an ensemble."""

    name: str
    role: Role
    reads: Reads
    """One read per case."""
    table: str = ""
    reader: str = ""
    """The name without the modality."""
    modality: str | None = None
    yes_no: bool = False
    """Gave calls and no scores, so that its curve is a single point."""
    by_fold: Reads | None = None
    """One read per case and fold, where there are two folds or more."""
    repeats: Reads | None = None
    """The second read of the cases read twice."""
    members: tuple["Rater", ...] = ()
    decision: Decision = Decision()

    @property
    def automatic(self) -> bool:
        """Whether no reader has a part in it."""
        return self.role != "reader" and all(member.automatic for member in self.members)

    @property
    def folds_share_cases(self) -> bool:
        return self.by_fold is not None and len(self.by_fold.cases) > len(self.reads.cases)


@dataclass(frozen=True, eq=False)
class Study:
    """One set of cases. Sets are analysed apart and never pooled."""

    name: str | None
    task: Task
    truth: Bools
    raters: tuple[Rater, ...]
    ids: pl.Series | None = None
    clusters: Units | None = None
    cluster_column: str | None = None
    covariates: dict[str, pl.Series] = field(default_factory=dict)
    """The subgroup columns, and `sex`, `age` and `site` where the tables have them."""
    without_truth: int = 0
    """How many scored cases were left out because no table gives their truth."""

    def units(self, reads: Reads) -> Units:
        return self.clusters_of(reads) or Units(reads.cases, len(self.truth))

    def clusters_of(self, reads: Reads) -> Units | None:
        return self.clusters and self.clusters.take(reads.cases)

    def spread(self, reads: Reads) -> Spread:
        return Spread(self.clusters_of(reads))

    def correct(self, reads: Reads) -> Bools:
        """Whether each case got the right class, or all its labels right."""
        return np.asarray((self.truth[reads.cases] == reads.called).all(axis=1))

    def where(self, text: str) -> str:
        """A message, with the set that it is about."""
        return f"set {self.name}: {text}" if self.name else text

"""A model folder or a run on disk, and which of its folds may judge an input."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from statistics import fmean

from otoptic.errors import InputError, Source, UsageError, some
from otoptic.files import natural_key
from otoptic.training.card import (
    CARD,
    CASES,
    RUN_CARD,
    Card,
    Cases,
    RunCard,
    read_card,
    read_stored,
)
from otoptic.training.decisions import DEFAULT_THRESHOLD, Thresholds

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Fold:
    """One model folder, with the content keys of the inputs that shaped it."""

    folder: Path
    card: Card
    trained: frozenset[str]


@dataclass(frozen=True, eq=False)
class Model:
    """A run's folds, or one model folder. `pooled` are the thresholds of the folds' mean."""

    path: Path
    folds: tuple[Fold, ...]
    pooled: Thresholds | None = None

    @cached_property
    def card(self) -> Card:
        """The task, classes, input and views, which all the folds share."""
        return self.folds[0].card

    def unseen_by(self, key: str) -> tuple[Fold, ...]:
        """The folds that were neither trained nor validated on this content."""
        return tuple(fold for fold in self.folds if key not in fold.trained)

    def thresholds(self, folds: Sequence[Fold]) -> Thresholds:
        """The thresholds for these folds' mean. A fold that judges alone keeps its own, because
        the pooled ones were chosen with the help of the cases that it held out."""
        if self.pooled and len(folds) == len(self.folds):
            return self.pooled
        return mean_thresholds([fold.card.thresholds for fold in folds])


def mean_thresholds(each: Sequence[Thresholds]) -> Thresholds:
    """Thresholds for a mean of scores, from those of its members."""
    names = {name for thresholds in each for name in thresholds}
    return {name: fmean(t.get(name, DEFAULT_THRESHOLD) for t in each) for name in names}


def open_model(path: Source) -> Model:
    """Read the cards of a model folder or a run. The networks are loaded when first needed."""
    path = Path(path)
    if path.is_file():
        hint = "; predict --from-h5 converts it" if path.suffix.lower() == ".h5" else ""
        raise InputError(f"a file, where a model folder or a run comes first{hint}", path)
    if (path / CARD).exists():
        return Model(path, (_open_fold(path),))
    names = [entry.name for entry in path.iterdir() if re.fullmatch(r"fold-\d+", entry.name)]
    if not names:
        raise InputError(f"no model here: neither a {CARD} nor a finished fold", path)
    folds = tuple(_open_fold(path / name) for name in sorted(names, key=natural_key))
    if len({(f.card.task, f.card.classes, f.card.input, f.card.views) for f in folds}) > 1:
        raise InputError("its folds differ in classes or input, so they are not one run", path)
    run = read_stored(path / RUN_CARD, RunCard) if (path / RUN_CARD).exists() else RunCard()
    if len(folds) < run.folds:
        log.warning("%s: only %d of %d folds are finished", path, len(folds), run.folds)
        return Model(path, folds)
    return Model(path, folds, run.thresholds)


def open_models(paths: Source | Model | Iterable[Source | Model]) -> list[Model]:
    """The members of an ensemble. Their networks and sizes may differ, but not their question."""
    given = [paths] if isinstance(paths, str | PathLike | Model) else paths
    first, *others = (each if isinstance(each, Model) else open_model(each) for each in given)
    for other in others:
        if (other.card.task, other.card.classes) != (first.card.task, first.card.classes):
            found, wanted = some(other.card.classes), some(first.card.classes)
            raise UsageError(f"its classes are {found}, but {first.path} has {wanted}", other.path)
        if (other.card.input.kind == "photo") != (first.card.input.kind == "photo"):
            raise UsageError("an ensemble cannot mix photographs and volumes", other.path)
    return [first, *others]


def _open_fold(folder: Path) -> Fold:
    return Fold(folder, read_card(folder), frozenset(read_stored(folder / CASES, Cases).trained))

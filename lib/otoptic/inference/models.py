"""A model folder or a run on disk, and which of its folds may judge an input."""

import logging
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from otoptic.cohort.traces import Seen, seen_by
from otoptic.errors import InputError, Source, UsageError, parsing, some
from otoptic.inference.archive import unpack
from otoptic.inference.sources import Input
from otoptic.nets.familiarity import Familiarity
from otoptic.training.card import (
    CARD,
    CASES,
    FAMILIAR_FILE,
    RUN_CARD,
    TRACES,
    Card,
    Cases,
    RunCard,
    Traces,
    checked_file,
    fold_folders,
    read_card,
    read_stored,
)
from otoptic.training.decisions import Thresholds, mean_thresholds

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Fold:
    """One model folder, with the content keys of the inputs that shaped it."""

    folder: Path
    card: Card
    trained: frozenset[str]
    held_out: frozenset[str]
    familiarity: Familiarity | None


@dataclass(frozen=True, eq=False)
class Model:
    """A run's folds, or one model folder. `pooled` are the thresholds of the folds' mean."""

    path: Path
    folds: tuple[Fold, ...]
    pooled: Thresholds | None = None
    seen: tuple[Seen, ...] = ()  # for each fold of a complete run

    @cached_property
    def card(self) -> Card:
        """The task, classes, input and views, which all the folds share."""
        return self.folds[0].card

    def knows(self, key: str) -> bool:
        """Whether this very content was in the run's data."""
        return any(key in fold.trained or key in fold.held_out for fold in self.folds)

    def unseen_by(self, item: Input, key: str) -> tuple[Fold, ...]:
        """The folds that were shaped neither by this content, nor by its picture or its patient."""
        if self.knows(key) or not self.seen:
            return tuple(fold for fold in self.folds if key not in fold.trained)
        known = zip(self.folds, seen_by(item.record, item.pixels, self.seen), strict=True)
        return tuple(fold for fold, is_known in known if not is_known)

    def thresholds(self, folds: Sequence[Fold]) -> Thresholds:
        """The thresholds for these folds' mean. A fold that judges alone keeps its own, because
        the pooled ones were chosen with the help of the cases that it held out."""
        if self.pooled and len(folds) == len(self.folds):
            return self.pooled
        return mean_thresholds([fold.card.thresholds for fold in folds])


def open_model(path: Source | Model) -> Model:
    """Open a model once, to give to any number of `predict` and `gradcam` calls.

    Args:
        path: A model folder, a run, or a file from `export_model`. A model that is already open
            is returned as it is.

    Example:
        model = open_model("run")
        print(model.card.classes)
    """
    if isinstance(path, Model):
        return path
    path = Path(path)
    if not path.is_file():
        return _open_folder(path, path)
    scratch = TemporaryDirectory(prefix="otoptic-")
    unpack(path, Path(scratch.name))
    model = _open_folder(Path(scratch.name), path)
    weakref.finalize(model, scratch.cleanup)
    return model


def _open_folder(folder: Path, path: Path) -> Model:
    if (folder / CARD).exists():
        return Model(path, (_open_fold(folder),))
    folds = tuple(map(_open_fold, fold_folders(folder)))
    if not folds:
        raise InputError(f"no model here: neither a {CARD} nor a finished fold", path)
    if len({(f.card.task, f.card.classes, f.card.input, f.card.views) for f in folds}) > 1:
        raise InputError("its folds differ in classes or input, so they are not one run", path)
    run = _run_card(folder, folds)
    if run is None:
        if len(folds) > 1 and folds[0].card.thresholds:
            log.warning(
                "%s: without %s, the threshold is the mean of the folds' and not the run's;"
                " predict RUN --export FILE copies a run whole",
                path,
                RUN_CARD,
            )
        return Model(path, folds)
    if len(folds) < run.folds:
        log.warning("%s: it has only %d of %d folds", path, len(folds), run.folds)
        return Model(path, folds)
    if not (folder / TRACES).exists():
        return Model(path, folds, run.thresholds)
    traces = read_stored(folder / TRACES, Traces).folds
    with parsing(TRACES, folder / TRACES):
        seen = tuple(Seen(traces.get(fold.card.fold or 0, ())) for fold in folds)
    return Model(path, folds, run.thresholds, seen)


def _run_card(folder: Path, folds: Sequence[Fold]) -> RunCard | None:
    """The run's own, or else the copy in its folds, if they all have the same one."""
    if (folder / RUN_CARD).exists():
        return read_stored(folder / RUN_CARD, RunCard)
    copies = [fold.folder / RUN_CARD for fold in folds]
    if all(map(Path.exists, copies)) and len(set(map(Path.read_bytes, copies))) == 1:
        return read_stored(copies[0], RunCard)
    return None


def open_models(paths: Source | Model | Iterable[Source | Model]) -> list[Model]:
    """The members of an ensemble. Their networks and sizes may differ, but not their question."""
    given = [paths] if isinstance(paths, str | PathLike | Model) else paths
    first, *others = map(open_model, given)
    for other in others:
        if (other.card.task, other.card.classes) != (first.card.task, first.card.classes):
            found, wanted = some(other.card.classes), some(first.card.classes)
            raise UsageError(f"its classes are {found}, but {first.path} has {wanted}", other.path)
        if (other.card.input.kind == "photo") != (first.card.input.kind == "photo"):
            raise UsageError("an ensemble cannot mix photographs and volumes", other.path)
    return [first, *others]


def _open_fold(folder: Path) -> Fold:
    card, familiarity = read_card(folder), None
    if FAMILIAR_FILE in card.file_hashes:
        path = checked_file(folder, card, FAMILIAR_FILE)
        with parsing(".npz", path):
            familiarity = Familiarity.from_bytes(path.read_bytes())
    cases = read_stored(folder / CASES, Cases)
    return Fold(folder, card, frozenset(cases.trained), frozenset(cases.held_out), familiarity)

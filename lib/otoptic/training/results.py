"""From a fold's scores to what a run reports: thresholds, tables of cases, and headline figures."""

import io
import logging
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from otoptic.cohort.splits import Fold
from otoptic.errors import InputError, some
from otoptic.records import Record
from otoptic.stats.methods.curve import Curve
from otoptic.stats.study import Reads, Task
from otoptic.tables.predictions import TRUTH, UNFAMILIAR
from otoptic.tables.vocabulary import VALIDATION
from otoptic.training.card import Card, Cases, read_card
from otoptic.training.decisions import DEFAULT_THRESHOLD, by_case, scored_record
from otoptic.training.fitting.history import (
    Epoch,
    curves,
    history_array,
    history_from,
    scored_columns,
)
from otoptic.training.plan import Plan

log = logging.getLogger(__name__)

_RESULT_FILE = "training.npz"
_FEWEST_FOR_AUC = 2  # cases with a class, and without it


@dataclass(frozen=True)
class FoldResult:
    """What training a fold measured. `scores` has a row per input, NaN for the training rows."""

    fold: Fold
    history: list[Epoch]
    scores: np.ndarray
    thresholds: dict[str, float]
    unfamiliar: np.ndarray  # whether `predict` would decline each input; known for the test rows

    def card(self, plan: Plan, accelerated: bool) -> Card:
        return msgspec.structs.replace(
            plan.card, thresholds=self.thresholds, fold=self.fold.number, accelerated=accelerated
        )

    def seen(self, plan: Plan) -> Cases:
        """What `predict` needs to tell which inputs shaped the fold."""
        shaping = np.concatenate([self.fold.train, self.fold.validation])
        return Cases(
            trained=tuple(sorted({plan.cohort.keys[row] for row in shaping})),
            held_out=tuple(sorted({plan.cohort.keys[row] for row in tested_rows(self.fold)})),
        )

    def files(self) -> dict[str, bytes]:
        """Kept in the fold's model folder, so that whichever job is last can sum the run up."""
        buffer = io.BytesIO()
        history = history_array(self.history)
        np.savez_compressed(buffer, scores=self.scores, history=history, unfamiliar=self.unfamiliar)
        return {_RESULT_FILE: buffer.getvalue()}

    def validation_cases(self, plan: Plan) -> list[Record]:
        return self.cases(plan, VALIDATION, self.fold.validation)

    def test_cases(self, plan: Plan) -> list[Record]:
        """Decided by the fold's own thresholds: the run's have seen these cases in other folds."""
        tests = self.fold.tests.items()
        return [case for name, rows in tests for case in self.cases(plan, name, rows)]

    def cases(self, plan: Plan, name: str, rows: np.ndarray) -> list[Record]:
        """The scored cases of some rows, as the set of that name."""
        images = []
        for row in rows:
            record = plan.cohort.records[row] | {"fold": self.fold.number, "set": name}
            if name in self.fold.tests:
                record[UNFAMILIAR] = bool(self.unfamiliar[row])
            images.append(scored_record(record, self.scores[row], plan.card, {}))
        return by_case(images, plan.card, self.thresholds)


def tested_rows(fold: Fold) -> np.ndarray:
    """The rows of all a fold's test sets."""
    return np.concatenate([fold.train[:0], *fold.tests.values()])


def read_result(folder: Path, fold: Fold) -> FoldResult:
    path = folder / _RESULT_FILE
    try:
        with np.load(path, allow_pickle=False) as saved:
            history = history_from(saved["history"])
            thresholds = read_card(folder).thresholds
            return FoldResult(fold, history, saved["scores"], thresholds, saved["unfamiliar"])
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError("damaged; remove its folder to train that fold again", path) from error


def choose_thresholds(plan: Plan, validation: Sequence[Record], source: str) -> dict[str, float]:
    """By the recipe's rule, from scored validation cases. A multi-class task has none."""
    card, rule = plan.card, plan.recipe.training.threshold
    if card.task == "multiclass":
        return {}
    names = {
        column: card.classes[column] for column in scored_columns(card.task, len(card.classes))
    }
    if not isinstance(rule, str):
        return dict.fromkeys(names.values(), float(rule))
    found = curves(*_truth_and_scores(validation, card), card.task)
    if lacking := [name for column, name in names.items() if column not in found]:
        message = "%s: validation lacks cases with or without %s, so the threshold is %g"
        log.warning(message, source, some(lacking), DEFAULT_THRESHOLD)
    return {
        name: found[column].threshold(rule) if column in found else DEFAULT_THRESHOLD
        for column, name in names.items()
    }


def figures_by_set(cases: Sequence[Record], card: Card) -> dict[str, Record]:
    """Accuracy and AUC of each test set, its folds pooled. `roc-compare` gives the intervals."""
    names = dict.fromkeys(case["set"] for case in cases)
    return {name: _figures([c for c in cases if c["set"] == name], card) for name in names}


def _figures(cases: Sequence[Record], card: Card) -> Record:
    """A case that several folds scored counts once, merged as `roc-compare` merges it."""
    truth, scores = _truth_and_scores(cases, card)
    calls = np.array([[_is_called(case, name) for name in card.classes] for case in cases])
    _, first, numbers = np.unique(
        [c["case"] for c in cases], return_index=True, return_inverse=True
    )
    order = np.argsort(numbers, kind="stable")
    columns = scored_columns(card.task, len(card.classes))
    reads = Reads(numbers[order], scores[order][:, columns], calls[order][:, columns])
    reads = reads.per_case(Task(card.task, card.classes[columns.start :]))
    truth = truth[first][:, columns]
    right = reads.called == truth
    areas = {
        card.classes[column]: Curve.of(has, score).auc
        for column, has, score in zip(columns, truth.T, reads.scores.T, strict=True)
        if min(has.sum(), (~has).sum()) >= _FEWEST_FOR_AUC
    }
    return {
        "cases": len(first),
        "accuracy": float(right.mean() if card.task == "multilabel" else right.all(axis=1).mean()),
        "auc": float(np.mean(list(areas.values()))) if areas else None,
        "class_auc": areas,
    }


def _is_called(case: Record, name: str) -> bool:
    called = case["prediction"]
    return name in called if isinstance(called, list) else name == called


def _truth_and_scores(cases: Sequence[Record], card: Card) -> tuple[np.ndarray, np.ndarray]:
    def has(case: Record, name: str) -> bool:
        return bool(case[TRUTH + name]) if card.task == "multilabel" else case["truth"] == name

    shape = (len(cases), len(card.classes))
    truth = [[has(case, name) for name in card.classes] for case in cases]
    scores = [[case["scores"][name] for name in card.classes] for case in cases]
    return np.reshape(truth, shape), np.reshape(scores, shape)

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
from otoptic.training.card import Card, read_card
from otoptic.training.decisions import DEFAULT_THRESHOLD, by_case, scored_record
from otoptic.training.fitting.history import Epoch, curves, scored_columns
from otoptic.training.plan import Plan

log = logging.getLogger(__name__)

_RESULT_FILE = "training.npz"


@dataclass(frozen=True)
class FoldResult:
    """What training a fold measured. `scores` has a row per input, NaN for the training rows."""

    fold: Fold
    history: list[Epoch]
    scores: np.ndarray
    thresholds: dict[str, float]

    def files(self) -> dict[str, bytes]:
        """Kept in the fold's model folder, so that whichever job is last can sum the run up."""
        buffer = io.BytesIO()
        history = np.frombuffer(msgspec.json.encode(self.history), np.uint8)
        np.savez_compressed(buffer, scores=self.scores, history=history)
        return {_RESULT_FILE: buffer.getvalue()}

    def validation_cases(self, plan: Plan) -> list[Record]:
        return self._cases(plan, "validation", self.fold.validation)

    def test_cases(self, plan: Plan) -> list[Record]:
        """Decided by the fold's own thresholds: the run's have seen these cases in other folds."""
        tests = self.fold.tests.items()
        return [case for name, rows in tests for case in self._cases(plan, name, rows)]

    def _cases(self, plan: Plan, name: str, rows: np.ndarray) -> list[Record]:
        place = {"fold": self.fold.number, "set": name}
        images = [
            scored_record(plan.cohort.records[row] | place, self.scores[row], plan.card, {})
            for row in rows
        ]
        return by_case(images, plan.card, self.thresholds)


def read_result(folder: Path, fold: Fold) -> FoldResult:
    path = folder / _RESULT_FILE
    try:
        with np.load(path, allow_pickle=False) as saved:
            history = msgspec.json.decode(saved["history"].tobytes(), type=list[Epoch])
            return FoldResult(fold, history, saved["scores"], read_card(folder).thresholds)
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
    truth, scores = _truth_and_scores(cases, card)
    if card.task == "multilabel":
        called = [[name in case["prediction"] for name in card.classes] for case in cases]
        right = np.equal(called, truth)
    else:
        right = np.array([case["prediction"] == case["truth"] for case in cases])
    areas = {card.classes[i]: curve.auc for i, curve in curves(truth, scores, card.task).items()}
    return {
        "cases": len({case["case"] for case in cases}),
        "accuracy": float(right.mean()),
        "auc": float(np.mean(list(areas.values()))) if areas else None,
        "class_auc": areas,
    }


def _truth_and_scores(cases: Sequence[Record], card: Card) -> tuple[np.ndarray, np.ndarray]:
    def has(case: Record, name: str) -> bool:
        return bool(case[f"truth_{name}"]) if card.task == "multilabel" else case["truth"] == name

    shape = (len(cases), len(card.classes))
    truth = [[has(case, name) for name in card.classes] for case in cases]
    scores = [[case["scores"][name] for name in card.classes] for case in cases]
    return np.reshape(truth, shape), np.reshape(scores, shape)

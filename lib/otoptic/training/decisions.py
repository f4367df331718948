"""From class scores to a decision, for one image and for a case of several."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import mean

import numpy as np

from otoptic.records import Record, common_fields
from otoptic.tables.predictions import UNFAMILIAR
from otoptic.training.card import Card
from otoptic.training.scoring import combine

Thresholds = Mapping[str, float]
DEFAULT_THRESHOLD = 0.5


def decide(scores: np.ndarray, card: Card, thresholds: Thresholds) -> str | list[str]:
    """The predicted class, or a multi-label task's list of labels. A threshold is inclusive."""
    if card.task == "multiclass":
        return card.classes[int(np.argmax(scores))]
    reached = [
        name
        for name, score in zip(card.classes, scores, strict=True)
        if score >= thresholds.get(name, DEFAULT_THRESHOLD)
    ]
    if card.task == "multilabel":
        return reached
    negative, positive = card.classes
    return positive if positive in reached else negative


def mean_thresholds(each: Sequence[Thresholds]) -> dict[str, float]:
    """Thresholds for a mean of scores, from those of its members."""
    names = dict.fromkeys(name for thresholds in each for name in thresholds)
    return {name: mean(t.get(name, DEFAULT_THRESHOLD) for t in each) for name in names}


def scored_record(
    record: Record, scores: np.ndarray, card: Card, thresholds: Thresholds | None = None
) -> Record:
    """The record with its `scores` and `prediction`, by the card's thresholds unless given."""
    return record | {
        "scores": dict(zip(card.classes, map(float, scores), strict=True)),
        "prediction": decide(scores, card, card.thresholds if thresholds is None else thresholds),
    }


def by_case(
    records: Iterable[Record], card: Card, thresholds: Thresholds | None = None
) -> list[Record]:
    """One scored record for each case, fold and set, in the order of their first images."""
    cases: dict[tuple, list[Record]] = {}
    for record in records:
        key = tuple(str(record.get(name)) for name in ("case", "fold", "set"))
        cases.setdefault(key, []).append(record)
    return [merge_case(images, card, thresholds) for images in cases.values()]


def merge_case(images: Sequence[Record], card: Card, thresholds: Thresholds | None) -> Record:
    """Combine a case's scored images by the card's rule: its familiar ones, if it has any.

    The result keeps the image that speaks most for the leading class, and the fields that all
    agree on.
    """
    voting = [image for image in images if not image.get(UNFAMILIAR)] or images
    scores = np.array([[image["scores"][name] for name in card.classes] for image in voting])
    merged = scored_record({}, combine(scores, card.views.rule, card.task), card, thresholds)
    deciding = voting[int(scores[:, leading_class(merged, card)].argmax())]
    kept = ("image", "video", "frame", UNFAMILIAR)
    return common_fields(images) | {n: deciding[n] for n in kept if n in deciding} | merged


def leading_class(scored: Record, card: Card) -> int:
    """The index of the predicted class; of several labels or none, the one that scores highest."""
    predicted = scored["prediction"]
    candidates = [predicted] if isinstance(predicted, str) else predicted or card.classes
    return card.classes.index(max(candidates, key=scored["scores"].__getitem__))

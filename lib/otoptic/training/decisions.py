"""From class scores to a decision, for one image and for a case of several."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from otoptic.records import Record, common_fields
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
    return reached if card.task == "multilabel" else card.classes[card.classes[1] in reached]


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
    """Combine a case's scored images by the card's rule, keeping the image that speaks most for
    the leading class and the fields that all agree on."""
    scores = np.array([[image["scores"][name] for name in card.classes] for image in images])
    merged = scored_record({}, combine(scores, card.views.rule, card.task), card, thresholds)
    deciding = images[int(scores[:, leading_class(merged, card)].argmax())]
    pointer = {name: deciding[name] for name in ("image", "video", "frame") if name in deciding}
    return common_fields(images) | pointer | merged


def leading_class(scored: Record, card: Card) -> int:
    """The index of the predicted class; of several labels or none, the one that scores highest."""
    predicted = scored["prediction"]
    candidates = [predicted] if isinstance(predicted, str) else predicted or card.classes
    return card.classes.index(max(candidates, key=scored["scores"].__getitem__))

"""The page that goes with an exported model: its use, its data, its performance and its limits."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from otoptic.inference.models import Model
from otoptic.records import Record
from otoptic.tables.vocabulary import TRAIN, VALIDATION
from otoptic.training.card import FAMILIAR_FILE, Card

Result = dict[str, Any]  # roc-compare's, for the run

_TASKS = {
    "binary": "one of two classes",
    "multiclass": "one of these classes",
    "multilabel": "any number of these labels",
}


def model_card(model: Model, result: Result, splits: Sequence[Record]) -> str:
    """The page, in Markdown. Only counts and figures are taken from `result` and `splits`."""
    card = model.card
    sections = {
        "Use": _use(model),
        "Training": _training(model, splits),
        "Measured performance": _performance(result),
        "Limits": _limits(card),
    }
    lines = [f"# Model card: {', '.join(map(_text, card.classes))}"]
    for title, paragraphs in sections.items():
        lines += [f"## {title}", *paragraphs]
    return "\n\n".join(lines) + "\n"


def _use(model: Model) -> list[str]:
    card, thresholds = model.card, model.thresholds(model.folds)
    rules = [f"{_text(name)} from a score of {value:.3f}" for name, value in thresholds.items()]
    return [
        "This model is for research. It is not a medical device, and not for diagnosis.",
        f"It takes {_inputs(card)}, and answers with {_TASKS[card.task]}:"
        f" {', '.join(map(_text, card.classes))}."
        f" It decides for {'; '.join(rules) or 'the class with the highest score'}.",
        "With otoptic installed, give this file as it is to `predict FILE INPUT...` for answers,"
        " or to `gradcam FILE INPUT...` for heatmaps.",
    ]


def _inputs(card: Card) -> str:
    geometry = card.input.geometry
    if geometry is None:
        return "photographs"
    options = [
        f"--size {','.join(map(str, geometry.shape))}",
        f"--spacing {','.join(f'{side:g}' for side in geometry.spacing_mm)}",
    ]
    if geometry.mirrored:
        options.append("--mirror")
    if geometry.aligned:
        options.append("--align")
    if geometry.center_on != "hsc":
        options.append(f"--center-on {geometry.center_on}")
    return f"CT regions as `ct-roi {' '.join(options)}` cuts them"


def _training(model: Model, splits: Sequence[Record]) -> list[str]:
    card = model.card
    origins = [f"{name} ({revision[:12]})" for name, revision in card.weights.items()]
    start = f", starting from {' and '.join(origins)}" if origins else ""
    cases, groups = ({row.get(name) for row in splits} for name in ("case", "group"))
    learned = {row["case"] for row in splits if row["set"] in (TRAIN, VALIDATION)}
    return [
        f"otoptic {card.versions.get('otoptic', '')} trained the recipe"
        f" {_text(card.recipe.get('name', ''))} on the backbone {card.network.backbone}{start}."
        f" An answer is the mean of the run's folds, of which there are {len(model.folds)}.",
        f"The cohort had {len(cases)} cases in {len(groups)} groups. Of the cases, {len(learned)}"
        " trained or validated a fold. A group is a patient or a set of copies, and no fold"
        " learned from a group that it was tested on.",
    ]


def _performance(result: Result) -> list[str]:
    points = {(row["set"], row["class"]): row for row in result.get("operating_points", ())}
    rows = []
    for curve in result["curves"]:
        point = points.get((curve["set"], curve["class"]), {})
        counts = [curve[side] or "" for side in ("positives", "negatives")]
        rates = [
            _figure(point.get(x), point.get(f"{x}_ci")) for x in ("sensitivity", "specificity")
        ]
        area = _figure(curve["auc"], curve["ci"])
        rows.append((_text(curve["set"]), _text(curve["class"]), *counts, area, *rates))
    header = ("Set", "Class", "With", "Without", "AUC", "Sensitivity", "Specificity")
    declined = {row["set"]: row["share"] for row in result.get("declined", ())}
    return [
        "Each case was scored by folds that had not seen it, and decided at their own thresholds."
        " Intervals are 95%. No case is left out.",
        _table(header, rows),
        *(
            f"In {_text(name)}, {share:.1%} of cases would be declined."
            for name, share in declined.items()
        ),
    ]


def _limits(card: Card) -> list[str]:
    limits = [
        "The figures hold for data like the test sets. Expect less from other devices, sites and"
        " patients, and measure it on your own before you rely on it.",
        "Scores follow how common each class was in the training data.",
        "A condition that is not among the classes may be taken for one of them.",
        "An input unlike the training data gets scores but no diagnosis. A familiar one can still"
        " be answered wrongly."
        if FAMILIAR_FILE in card.file_hashes
        else "This model cannot tell when an input is unlike its training data.",
        "The file holds no path, id or row of a patient. It has a hash of each training input, so"
        " whoever has that very input can tell that it was used.",
    ]
    return ["\n".join(f"- {limit}" for limit in limits)]


def _figure(value: float | None, interval: Sequence[float | None] | None) -> str:
    if value is None:
        return ""
    if not interval or None in interval:
        return f"{value:.3f}"
    return f"{value:.3f} ({interval[0]:.3f} to {interval[1]:.3f})"


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _text(value: object) -> str:
    """A user's words, which must not be read as Markdown or HTML."""
    return re.sub(r"[\\`*_|<>\[\]!#&]", r"\\\g<0>", " ".join(str(value).split()))

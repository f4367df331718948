"""`predict`: records in, records with scores and a decision out."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from otoptic.errors import OnError, Source, UsageError, counted, raise_error, some
from otoptic.inference.batches import RECOGNISED, TRAINED_ON, EngineName, Scored, score_all
from otoptic.inference.models import Fold, Model, open_models
from otoptic.inference.patients import Patients, for_patients, unless_ambiguous
from otoptic.inference.sources import find_inputs, with_frames
from otoptic.inference.truth import labelled
from otoptic.records import Record
from otoptic.tables.inputs import Inputs
from otoptic.tables.predictions import UNFAMILIAR, WITHHELD, placed, predictions_csv
from otoptic.training.card import Card
from otoptic.training.decisions import Thresholds, mean_thresholds, merge_case, scored_record

log = logging.getLogger(__name__)

Models = Source | Model | Iterable[Source | Model]
Panel = dict[Model, list[Fold]]  # the folds whose mean gives one answer


@dataclass(frozen=True)
class PredictOptions:
    """How `predict` answers. Each field but `track` is an option of the command.

    Attributes:
        by_case: Merge a case's images by the model's rule.
        per_fold: Give each fold's answer, not their mean.
        labels: A table to join to the records, as a file or in memory.
        threshold: Decide at this score, not the model's own.
        engine: `onnx`, `keras`, or `auto` for Keras only where a GPU repays its start-up.
        track: Wraps the stream of scored images, for a progress bar.
        always: Decide even for an input unlike the training data.
        patients: Whether ids that the training data has too are of the `same` people, or of `new`
            ones. Needed only if most are.

    Example:
        PredictOptions(by_case=True, labels="labels.csv")
    """

    by_case: bool = False
    per_fold: bool = False
    labels: Any = None
    threshold: float | None = None
    engine: EngineName = "auto"
    track: Callable[[Iterable[Scored]], Iterable[Scored]] = iter
    always: bool = False
    patients: Patients = None


def predict(
    model: Models,
    inputs: Inputs,
    options: PredictOptions | None = None,
    on_error: OnError = raise_error,
) -> Iterator[Record]:
    """Score pictures or CT regions, and yield a record with `scores` and `prediction` for each.

    Args:
        model: A model folder or a run, by its path or from `open_model`; or several to average.
        inputs: A file, folder, table, record, frame, RGB array, PIL image, or an ear from
            `cut_regions`; or any iterable of them.
        options: How to answer.
        on_error: Takes the error of each bad input. By default the first one is raised.

    Example:
        for answer in predict("run", "photos"):
            print(answer["case"], answer["prediction"])
    """
    return _predict(open_models(model), inputs, options or PredictOptions(), on_error)


def predict_table(
    model: Models,
    inputs: Inputs,
    options: PredictOptions | None = None,
    on_error: OnError = raise_error,
) -> str:
    """Score as `predict` does, and return CSV text in the form of a run's `predictions.csv`.

    Args:
        model, inputs, options, on_error: As in `predict`. There is always one row for each case.

    Example:
        Path("scored.csv").write_text(predict_table("run", "labels.csv"))
    """
    models, options = open_models(model), replace(options or PredictOptions(), by_case=True)
    rows = [placed(a, options.per_fold) for a in _predict(models, inputs, options, on_error)]
    return predictions_csv(rows, models[0].card.task, models[0].card.classes) if rows else ""


def _predict(
    models: Sequence[Model],
    inputs: Inputs,
    options: PredictOptions,
    on_error: OnError,
) -> Iterator[Record]:
    card = models[0].card
    if options.threshold is not None and card.task == "multiclass":
        raise UsageError("a threshold needs a binary or multi-label model; this one is multi-class")
    found = labelled(find_inputs(inputs, card.input, on_error), card, options.labels)
    models = [for_patients(model, options.patients) for model in models]
    images = unless_ambiguous(with_frames(found, on_error), models, options.patients)
    scored = options.track(score_all(models, images, options.engine, on_error))
    units = _cases(scored) if options.by_case else ([image] for image in scored)
    answers = (each for unit in units for each in _answers(unit, card, options))
    return with_caveats(answers, options.always)


def with_caveats(answers: Iterable[Record], always: bool) -> Iterator[Record]:
    """Pass the answers on, withholding the decision on unfamiliar inputs unless `always`. Then
    name those, and the cases whose scores say nothing about new patients."""
    cases: set[str] = set()
    flagged: dict[str, dict[str, None]] = {TRAINED_ON: {}, RECOGNISED: {}, UNFAMILIAR: {}}
    for answer in answers:
        cases.add(answer["case"])
        for flag in filter(answer.get, flagged):
            flagged[flag][answer["case"]] = None
        if answer.get(UNFAMILIAR) and not always:
            answer = answer | {"prediction": None, WITHHELD: answer["prediction"]}
        yield answer
    seen, recognised, unfamiliar = flagged.values()
    if recognised:
        log.warning(
            "%s a training picture saved again or a training patient's id, so the folds"
            " that learned from those do not answer (recognised): %s",
            counted(len(recognised), "case has", "cases have"),
            some(recognised),
        )
    if seen:
        log.warning("no fold held out %s, so those scores are optimistic (trained_on)", some(seen))
    if unfamiliar:
        share = f"{len(unfamiliar):,} of {counted(len(cases), 'case')}"
        verb = "is" if len(unfamiliar) == 1 else "are"
        outcome = "do not trust the diagnosis" if always else "only --always gives a diagnosis"
        log.warning(
            "%s %s unlike the training data, so %s: %s", share, verb, outcome, some(unfamiliar)
        )


def _cases(scored: Iterable[Scored]) -> Iterable[list[Scored]]:
    cases: dict[str, list[Scored]] = {}
    for image in scored:
        cases.setdefault(image.record["case"], []).append(image)
    return cases.values()


def _answers(images: Sequence[Scored], card: Card, options: PredictOptions) -> Iterator[Record]:
    panel = _shared_folds(images)
    if not options.per_fold:
        yield answer(images, panel, card, options.threshold)
        return
    for model, folds in panel.items():
        for fold in folds:
            its_images = [image for image in images if fold in image.scores[model]]
            place = {"model": str(model.path)} if len(panel) > 1 else {}
            alone = answer(its_images, {model: [fold]}, model.card, options.threshold)
            yield alone | place | {"fold": fold.card.fold}


def _shared_folds(images: Sequence[Scored]) -> Panel:
    """A fold that trained on one image of a case knows the patient, so it judges none of them."""
    return {
        model: [f for f in model.folds if all(f in image.scores[model] for image in images)]
        or [f for f in model.folds if any(f in image.scores[model] for image in images)]
        for model in images[0].scores
    }


def answer(
    images: Sequence[Scored], panel: Panel, card: Card, threshold: float | None = None
) -> Record:
    """One record for an image, or a case of several: the mean of each model's mean of folds."""
    thresholds: Thresholds = mean_thresholds([m.thresholds(folds) for m, folds in panel.items()])
    if threshold is not None:
        thresholds = dict.fromkeys(card.classes, threshold)
    records = [
        scored_record(image.record, _mean(image, panel), card, thresholds) | _doubt(image, panel)
        for image in images
    ]
    merged = merge_case(records, card, thresholds) if len(records) > 1 else records[0]
    for flag in (TRAINED_ON, RECOGNISED):
        if any(record.get(flag) for record in records):
            merged[flag] = True
    numbers = {fold.card.fold for folds in panel.values() for fold in folds}
    return merged | {"folds": sorted(filter(None, numbers))}


def _mean(image: Scored, panel: Panel) -> np.ndarray:
    means = [
        np.mean([image.scores[model][f] for f in folds if f in image.scores[model]], axis=0)
        for model, folds in panel.items()
    ]
    return np.mean(means, axis=0)


def _doubt(image: Scored, panel: Panel) -> Record:
    """Whether the folds that answer find the image unfamiliar; nothing if they cannot tell."""
    asked = [fold for folds in panel.values() for fold in folds if fold in image.strangeness]
    strangeness = [image.strangeness[fold] for fold in asked]
    return {UNFAMILIAR: bool(np.mean(strangeness) > 1)} if asked else {}

"""Scoring a stream of records, each by the folds that have not seen it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Literal

import numpy as np

from otoptic.cohort.pixels import content_key
from otoptic.cohort.sources import source_of
from otoptic.errors import OnError, reporting
from otoptic.inference import engines
from otoptic.inference.models import Fold, Model
from otoptic.inference.sources import Input
from otoptic.nets.devices import gpu_in_sight
from otoptic.parallel import ordered_map, submit_ahead
from otoptic.records import Record
from otoptic.tables.predictions import UNFAMILIAR, WITHHELD
from otoptic.training.preprocess import prepare, slice_thickness_mm
from otoptic.training.scoring import score_inputs, view_count

EngineName = Literal["auto", "onnx", "keras"]
Engine = engines.OnnxEngine | engines.KerasEngine

TRAINED_ON, RECOGNISED = "trained_on", "recognised"
# What an earlier `predict` said of a record, which does not carry over.
_VERDICTS = (TRAINED_ON, RECOGNISED, UNFAMILIAR, WITHHELD)
_MAX_WAITING_BYTES = 2**30  # of inputs held back to learn whether there are enough for a GPU


@dataclass(frozen=True)
class Prepared:
    """A record with, for each model, its input array and the folds that will score it."""

    record: Record
    key: str
    slice_mm: float
    pixels: dict[Model, np.ndarray]
    folds: dict[Model, tuple[Fold, ...]]


@dataclass(frozen=True)
class Scored:
    """A record with each model's class scores, fold by fold, and how strange each fold that
    can tell finds it: above 1 is unfamiliar."""

    record: Record
    scores: dict[Model, dict[Fold, np.ndarray]]
    strangeness: dict[Fold, float]


def prepared(models: Sequence[Model], item: Input) -> Prepared:
    """Read one input. If every fold of a model saw it, all score it, and the record says so."""
    specs = dict.fromkeys(model.card.input for model in models)
    arrays = {spec: prepare(item.pixels, spec) for spec in specs}
    key = content_key(item.pixels)
    unseen = {model: model.unseen_by(item, key) for model in models}
    fields = {name: value for name, value in item.record.items() if name not in _VERDICTS}
    if not all(unseen.values()):
        fields[TRAINED_ON] = True
    if any(unseen[model] != model.folds and not model.knows(key) for model in models):
        fields[RECOGNISED] = True
    return Prepared(
        fields,
        key,
        slice_thickness_mm(item.pixels),
        {model: arrays[model.card.input] for model in models},
        {model: unseen[model] or model.folds for model in models},
    )


def score_all(
    models: Sequence[Model], inputs: Iterable[Input], engine_name: EngineName, on_error: OnError
) -> Iterator[Scored]:
    """Score the inputs in order, while later ones are being read."""
    engine, items = _choose_engine(models, _read_ahead(models, inputs, on_error), engine_name)
    chunks = iter(lambda: list(islice(items, engine.batch_size or 1)), [])
    return chain.from_iterable(ordered_map(partial(score_chunk, engine), chunks, engine.workers))


def _read_ahead(
    models: Sequence[Model], inputs: Iterable[Input], on_error: OnError
) -> Iterator[Prepared]:
    for item, future in submit_ahead(partial(prepared, models), inputs):
        with reporting(source_of(item.record), on_error):
            yield future.result()


def _choose_engine(
    models: Sequence[Model], items: Iterator[Prepared], name: EngineName
) -> tuple[Engine, Iterator[Prepared]]:
    if name == "auto" and gpu_in_sight():
        enough = engines.gpu_break_even(models)
        item_bytes = 4 * sum(int(np.prod(model.card.input.shape)) for model in models)
        # So light a network that no such wait would do is as fast as its inputs can be read.
        first = list(islice(items, enough)) if enough * item_bytes < _MAX_WAITING_BYTES else []
        items = chain(first, items)
        if len(first) == enough:
            from otoptic.nets.runtime import has_gpu

            name = "keras" if has_gpu() else name
    return (engines.KerasEngine if name == "keras" else engines.OnnxEngine)(models), items


def score_chunk(
    engine: Engine, chunk: list[Prepared], seen: list[engines.Results] | None = None
) -> list[Scored]:
    """Score some inputs together. `seen` gets the results of each model's first batch."""
    results = [Scored(item.record, {}, {}) for item in chunk]
    alike = defaultdict(list)
    for item, result in zip(chunk, results, strict=True):
        for model, folds in item.folds.items():
            alike[model, folds].append((item, result))
    for (model, folds), members in alike.items():
        inputs = np.stack([item.pixels[model] for item, _ in members])
        scores, summaries = _run(engine, model, folds, inputs, [] if seen is None else seen)
        for (item, result), by_fold, features in zip(members, scores, summaries, strict=True):
            result.scores[model] = dict(zip(folds, by_fold, strict=True))
            for fold, summary in zip(folds, features, strict=True):
                if fold.familiarity:
                    strangeness = fold.familiarity.strangeness(
                        summary[None], np.array(item.slice_mm)
                    )
                    result.strangeness[fold] = float(strangeness[0])
    return results


def _run(
    engine: Engine,
    model: Model,
    folds: Sequence[Fold],
    inputs: np.ndarray,
    seen: list[engines.Results],
) -> tuple[np.ndarray, np.ndarray]:
    """Each input's scores by each fold, and the summaries of its plain view."""
    summaries: list[np.ndarray] = []

    def forward(batch: np.ndarray) -> np.ndarray:
        results = engine.run(folds, batch)
        if not summaries:
            seen.append(results)
        summaries.append(results.summaries)
        return results.outputs

    card = model.card
    scores = score_inputs(forward, inputs, card.views, card.task, engine.batch_size)
    return scores, np.concatenate(summaries)[:: view_count(card.views)]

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
from otoptic.inference.sources import written
from otoptic.nets.devices import gpu_in_sight
from otoptic.parallel import ordered_map, submit_ahead
from otoptic.records import Record
from otoptic.training.preprocess import prepare
from otoptic.training.scoring import score_inputs

EngineName = Literal["auto", "onnx", "keras"]
Engine = engines.OnnxEngine | engines.KerasEngine

_MAX_WAITING_BYTES = 2**30  # of inputs held back to learn whether there are enough for a GPU


@dataclass(frozen=True)
class Prepared:
    """A record with, for each model, its input array and the folds that will score it."""

    record: Record
    key: str
    pixels: dict[Model, np.ndarray]
    folds: dict[Model, tuple[Fold, ...]]


@dataclass(frozen=True)
class Scored:
    """A record with each model's class scores, fold by fold."""

    record: Record
    scores: dict[Model, dict[Fold, np.ndarray]]


def prepared(models: Sequence[Model], record: Record) -> Prepared:
    """Read one input. If every fold of a model saw it, all score it, and the record says so."""
    arrays = {spec: prepare(record, spec) for spec in dict.fromkeys(m.card.input for m in models)}
    key = content_key(record)
    unseen = {model: model.unseen_by(key) for model in models}
    fields = {name: value for name, value in written(record).items() if name != "trained_on"}
    return Prepared(
        fields if all(unseen.values()) else fields | {"trained_on": True},
        key,
        {model: arrays[model.card.input] for model in models},
        {model: unseen[model] or model.folds for model in models},
    )


def score_records(
    models: Sequence[Model], records: Iterable[Record], engine_name: EngineName, on_error: OnError
) -> Iterator[Scored]:
    """Score the records in order, while later ones are being read."""
    engine, items = _choose_engine(models, _read_ahead(models, records, on_error), engine_name)
    chunks = iter(lambda: list(islice(items, engine.batch_size or 1)), [])
    return chain.from_iterable(ordered_map(partial(_score, engine), chunks, engine.workers))


def _read_ahead(
    models: Sequence[Model], records: Iterable[Record], on_error: OnError
) -> Iterator[Prepared]:
    for record, future in submit_ahead(partial(prepared, models), records):
        with reporting(source_of(record), on_error):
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


def _score(engine: Engine, chunk: list[Prepared]) -> list[Scored]:
    results = [Scored(item.record, {}) for item in chunk]
    alike = defaultdict(list)
    for item, result in zip(chunk, results, strict=True):
        for model, folds in item.folds.items():
            alike[model, folds].append((item.pixels[model], result))
    for (model, folds), members in alike.items():
        inputs = np.stack([pixels for pixels, _ in members])
        forward, card = partial(engine.outputs, folds), model.card
        scores = score_inputs(forward, inputs, card.views, card.task, engine.batch_size)
        for (_, result), by_fold in zip(members, scores, strict=True):
            result.scores[model] = dict(zip(folds, by_fold, strict=True))
    return results

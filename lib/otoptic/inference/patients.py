"""Whether new pictures under training patients' ids are of those people, or of another site's."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Literal

from otoptic.cohort.groups import are_ids_reused
from otoptic.cohort.pixels import content_key
from otoptic.errors import InputError, UsageError
from otoptic.inference.models import Model
from otoptic.inference.sources import Input

Patients = Literal["same", "new"] | None
_LOOKED_AT = 100  # inputs, from the first that has a training patient's id


def for_patients(model: Model, patients: Patients) -> Model:
    """The model, which for `new` patients knows its training pictures but not their ids."""
    if patients not in (None, "same", "new"):
        raise UsageError(f"patients must be 'same' or 'new'; got {patients!r}")
    if patients != "new" or not model.seen:
        return model
    return replace(model, seen=tuple(seen.without_ids() for seen in model.seen))


def unless_ambiguous(
    inputs: Iterable[Input], models: Sequence[Model], patients: Patients
) -> Iterator[Input]:
    """Pass the inputs on, but ask if most patients have a training id and only new pictures."""
    inputs = iter(inputs)
    for item in inputs:
        if patients is None and any(_has_id(model, item) for model in models):
            ahead = [item, *islice(inputs, _LOOKED_AT)]
            for model in models:
                _ask(model, ahead)
            yield from chain(ahead, inputs)
            return
        yield item


def _has_id(model: Model, item: Input) -> bool:
    return any(seen.has_patient(item.record) for seen in model.seen)


def _ask(model: Model, inputs: Sequence[Input]) -> None:
    if not model.seen:
        return
    by_picture, doubtful = for_patients(model, "new"), set()
    ids = [model.seen[0].ids_of(item.record) for item in inputs]
    for patient, item in zip(ids, inputs, strict=True):
        with suppress(InputError):  # reported when it is scored
            if patient not in doubtful and _has_id(model, item) and _is_new(by_picture, item):
                doubtful.add(patient)
    if are_ids_reused(len(doubtful), len(set(ids))):
        raise UsageError(
            f"{len(doubtful)} patients have new pictures and a training patient's id. If they are"
            " the same people, add --patients same; if the ids are another site's, --patients new"
        )


def _is_new(model: Model, item: Input) -> bool:
    key = content_key(item.pixels)
    return not model.knows(key) and model.unseen_by(item, key) == model.folds

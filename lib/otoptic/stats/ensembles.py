"""Ensembles: the mean probability of chosen models, readers or other ensembles."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from otoptic.errors import InputError, UsageError, some
from otoptic.stats.arrays import Bools, Floats, Ints
from otoptic.stats.results import Notes
from otoptic.stats.selection import require, select, split
from otoptic.stats.study import Rater, Reads, Study


def looks_like_percent(scores: Floats) -> bool:
    return bool(scores.min() >= 0 and 50 <= scores.max() <= 100)


def _divisors(name: str, members: Sequence[Rater], notes: Notes) -> list[float]:
    """What brings each member's scores to a common scale; different scales are refused."""
    spans = [(each.reads.scores.min(), each.reads.scores.max()) for each in members]
    unit = [low >= 0 and high <= 1 for low, high in spans]
    percent = [looks_like_percent(each.reads.scores) for each in members]
    if all(u or p for u, p in zip(unit, percent, strict=True)):
        if any(percent):
            names = some(each.name for each, p in zip(members, percent, strict=True) if p)
            notes.add(f"ensemble {name}: the scores of {names} were read as percentages")
        return [100.0 if p else 1.0 for p in percent]
    lows, highs = np.array(spans).T
    if not any(unit) and (highs - lows).min() >= (highs.max() - lows.min()) / 2:
        notes.add(
            f"ensemble {name}: its members are not probabilities, and were averaged as they are"
        )
        return [1.0] * len(members)
    scales = (
        f"{m.name} {low:g} to {high:g}" for m, (low, high) in zip(members, spans, strict=True)
    )
    raise InputError(f"ensemble {name} would average scores on different scales: {some(scales)}")


def same_folds(raters: Sequence[Rater]) -> bool:
    """Whether all have folds, and every case is in the same folds for each."""
    first = raters[0].by_fold
    return first is not None and all(
        each.by_fold is not None
        and np.array_equal(each.by_fold.cases, first.cases)
        and np.array_equal(each.by_fold.folds, first.folds)  # type: ignore[arg-type]
        for each in raters
    )


def ensemble(study: Study, name: str, members: Sequence[Rater], notes: Notes) -> Rater | None:
    """A case needs every model, and one reader if there are any: readers may skip cases."""
    divisors = _divisors(name, members, notes)
    total = np.zeros(study.truth.shape)
    models, readers = np.zeros((2, len(total)), np.intp)
    for member, divisor in zip(members, divisors, strict=True):
        total[member.reads.cases] += member.reads.scores / divisor
        (readers if member.role == "reader" else models)[member.reads.cases] += 1
    needed = sum(member.role != "reader" for member in members)
    cases = np.flatnonzero((models == needed) & ((readers > 0) | (needed == len(members))))
    if not len(cases):
        notes.add(study.where(f"ensemble {name} is left out: its members share no case"))
        return None
    scores = _tidy(total[cases] / (models + readers)[cases, None])
    reads = Reads(cases, scores, declined=_declined_by_any(study, members, cases))
    by_fold = None
    if same_folds(members):
        each = [(m.by_fold, d) for m, d in zip(members, divisors, strict=True) if m.by_fold]
        mean = _tidy(np.mean([fold.scores / divisor for fold, divisor in each], axis=0))
        by_fold = replace(each[0][0], scores=mean, calls=None, declined=None)
    return Rater(name, "ensemble", reads, by_fold=by_fold, members=tuple(members))


def _declined_by_any(study: Study, members: Sequence[Rater], cases: Ints) -> Bools | None:
    marked = [each.reads for each in members if each.reads.declined is not None]
    if not marked:
        return None
    declined = np.zeros(len(study.truth), bool)
    for reads in marked:
        declined[reads.cases[reads.declined]] = True
    return declined[cases]


def _tidy(means: Floats) -> Floats:
    """Drop the last bits, so that equal means such as (0.1 + 0.2) / 2 and 0.15 tie."""
    fraction, exponent = np.frexp(means)
    return np.asarray(np.ldexp(np.round(fraction * 2**44) / 2**44, exponent))


def _with_ensemble(study: Study, name: str, selectors: list[str], notes: Notes) -> Study:
    if any(rater.name == name for rater in study.raters):
        raise UsageError(f"--ensemble {name}: a curve already has that name")
    groups = [select(study, selector, notes) for selector in selectors]
    members = list(dict.fromkeys(rater for group in groups for rater in group))
    made = ensemble(study, name, members, notes) if all(groups) else None
    return replace(study, raters=(*study.raters, made)) if made else study


def add_ensembles(studies: list[Study], definitions: Sequence[str], notes: Notes) -> list[Study]:
    """Add each `NAME=MEMBER,...` to the sets that hold all its members."""
    for definition in definitions:
        name, _, text = definition.rpartition("=")
        if not split(text):
            raise UsageError(f"--ensemble takes NAME=MEMBER,MEMBER, got {definition!r}")
        require(studies, split(text), "--ensemble")
        name = name.strip() or " + ".join(split(text))
        studies = [_with_ensemble(study, name, split(text), notes) for study in studies]
    return studies


def counterpart(rater: Rater, other: Study) -> Rater | None:
    """The same rater in another set; an ensemble is made there of the same members."""
    if not rater.members:
        return next((each for each in other.raters if each.name == rater.name), None)
    found = [each for member in rater.members if (each := counterpart(member, other))]
    if len(found) < len(rater.members):
        return None
    return ensemble(other, rater.name, found, Notes(quiet=True))

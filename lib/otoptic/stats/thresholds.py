"""Turning scores into calls, and recording where each threshold came from."""

from dataclasses import replace

import numpy as np
import polars as pl

from otoptic.errors import UsageError, some
from otoptic.stats.areas import AreaCache, Areas
from otoptic.stats.arrays import Floats
from otoptic.stats.ensembles import counterpart, looks_like_percent
from otoptic.stats.methods.curve import Rule
from otoptic.stats.options import Options
from otoptic.stats.results import Notes
from otoptic.stats.study import Decision, Rater, Reads, Study, highest
from otoptic.stats.terms import ON_VALIDATION, PER_FOLD, THIS_DATA

HALF = 0.5


def _chosen(areas: Areas, rule: Rule) -> Floats:
    """One threshold per target; NaN where a class is absent."""
    return np.array([c.threshold(rule) if c.defined else np.nan for c in areas.curves.values()])


def _applied(rater: Rater, thresholds: Floats | None, decision: Decision) -> Rater:
    def call(reads: Reads) -> Reads:
        calls = highest(reads.scores) if thresholds is None else reads.scores >= thresholds
        return replace(reads, calls=calls)

    by_fold, repeats = (each and call(each) for each in (rater.by_fold, rater.repeats))
    if thresholds is not None:
        decision = replace(decision, thresholds=tuple(thresholds.tolist()))
    return replace(
        rater, reads=call(rater.reads), by_fold=by_fold, repeats=repeats, decision=decision
    )


def _filled(thresholds: Floats, rater: Rater, notes: Notes) -> Floats:
    if np.isnan(thresholds).any():
        notes.add(
            f"{rater.name}: where a class is absent no threshold can be chosen; {HALF} is used"
        )
    return np.nan_to_num(thresholds, nan=HALF)


def _per_fold(
    rater: Rater, twin: Rater, validation: Study, rule: Rule, notes: Notes
) -> Rater | None:
    """Each fold's model gets the threshold of its own validation cases, if all have some."""
    if rater.by_fold is None or rater.by_fold.folds is None or twin.by_fold is None:
        return None
    folds, position = np.unique(rater.by_fold.folds, return_inverse=True)
    theirs = twin.by_fold.each_fold()
    if not theirs.keys() >= set(folds.tolist()):
        return None
    chosen = np.array([_chosen(Areas(validation, theirs[f], Options()), rule) for f in folds])
    # Other folds' validation cases are this fold's test cases, so they cannot fill a gap.
    chosen = _filled(chosen, rater, notes)
    by_fold = replace(rater.by_fold, calls=rater.by_fold.scores >= chosen[position])
    decision = Decision(rule, PER_FOLD, tuple(chosen.mean(axis=0).tolist()))
    reads = replace(rater.reads, calls=by_fold.per_case(validation.task).calls)
    return replace(rater, reads=reads, by_fold=by_fold, decision=decision)


def _repeats_data(study: Study, ours: Reads, validation: Study, theirs: Reads) -> bool:
    """Whether validation reads are among those scored, as when one table is given twice.

    Reads that keep their folds are compared within each, since a fold validates on the cases that
    others test.
    """
    if study.ids is None or validation.ids is None:
        return np.array_equal(ours.scores, theirs.scores)

    def frame(ids: pl.Series, reads: Reads) -> pl.DataFrame:
        folds = np.zeros(len(reads.cases), int) if reads.folds is None else reads.folds
        columns = {"case": ids.gather(reads.cases), "fold": folds, "score": reads.scores[:, 0]}
        return pl.DataFrame(columns)

    both = frame(study.ids, ours).join(frame(validation.ids, theirs), on=["case", "fold"])
    return bool(len(both)) and bool((both["score"] == both["score_right"]).all())


def _on_validation(
    study: Study, rater: Rater, validation: Study, rule: Rule, notes: Notes
) -> Rater | None:
    """None if the validation cases lack this rater, or a class."""
    twin = counterpart(rater, validation)
    if twin is None:
        return None
    pooled = _chosen(Areas(validation, twin.reads, Options()), rule)
    if np.isnan(pooled).any():
        return None
    decided = _per_fold(rater, twin, validation, rule, notes)
    ours, theirs = rater.by_fold, twin.by_fold
    if not (decided and ours and theirs):
        decided = _applied(rater, pooled, Decision(rule, ON_VALIDATION))
        ours, theirs = rater.reads, twin.reads
    if _repeats_data(study, ours, validation, theirs):
        return replace(decided, decision=replace(decided.decision, chosen_on=THIS_DATA))
    return decided


def _decided(rater: Rater, areas: AreaCache, validation: Study | None, notes: Notes) -> Rater:
    study, options = areas.study, areas.options
    rule = options.rule
    if rater.yes_no or (rule is None and rater.reads.calls is not None):
        return rater
    if study.task.kind == "multiclass":
        return _applied(rater, None, Decision("highest score"))
    if isinstance(rule, float):
        if 0 < rule < 1 and looks_like_percent(rater.reads.scores):
            notes.add(f"{rater.name} has scores up to {rater.reads.scores.max():g}: "
                      f"is the threshold {rule:g} on that scale?")  # fmt: skip
        return _applied(rater, np.full(len(study.task.targets), rule), Decision("fixed"))
    rule = rule or "youden"
    if validation and (decided := _on_validation(study, rater, validation, rule, notes)):
        return decided
    if validation and options.validation and rater.automatic:
        names = some(each.name for each in validation.raters)
        raise UsageError(
            f"--validation has no scores of {rater.name} for both classes. It has {names}; "
            "NAME=TABLE says whose a table is"
        )
    chosen = _filled(_chosen(areas(rater.reads), rule), rater, notes)
    return _applied(rater, chosen, Decision(rule, THIS_DATA))


def decide(areas: AreaCache, validation: Study | None, notes: Notes) -> Study:
    """Give every rater calls: the table's own, unless a threshold was asked for."""
    study = areas.study
    if study.task.kind == "multiclass" and areas.options.rule is not None:
        raise UsageError(
            "a threshold needs two classes, since with more the highest score decides; "
            "--positive CLASS sets one against the rest"
        )
    return replace(study, raters=tuple(_decided(r, areas, validation, notes) for r in study.raters))


def has_firm_calls(rater: Rater, options: Options) -> bool:
    """Tests of correctness are not volunteered for a threshold fitted to the same cases."""
    return rater.decision.chosen_on != THIS_DATA or options.rule is not None

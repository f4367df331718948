"""The `reader_means`, `reader_tests`, `anova`, `kappa` and `agreement` tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product

import numpy as np

from otoptic.stats.areas import AreaCache, mean_if_complete
from otoptic.stats.arrays import Row
from otoptic.stats.methods import agreement, confusion, panel_agreement
from otoptic.stats.methods.delong import Estimate, Units
from otoptic.stats.methods.obuchowski_rockette import jackknife, reader_mean_test
from otoptic.stats.methods.significance import clipped, one_way_anova
from otoptic.stats.options import Options
from otoptic.stats.results import Notes, outcome_fields, with_holm
from otoptic.stats.selection import select
from otoptic.stats.study import Rater, Reads, Study, in_common
from otoptic.stats.terms import THIS_DATA
from otoptic.stats.thresholds import has_firm_calls

MAX_RATING_LEVELS = 10  # with more, two reads are compared by their calls
MAX_PAIRED_READERS = 30  # a larger panel gets its overall agreement alone
Panels = dict[str, dict[str, Rater]]
"""For each modality, its readers by name."""


def panels(study: Study) -> Panels:
    found: Panels = defaultdict(dict)
    for rater in study.raters:
        if rater.role == "reader":
            found[rater.modality or "readers"][rater.reader] = rater
    return {name: panel for name, panel in found.items() if len(panel) > 1}


def challengers(study: Study, options: Options, notes: Notes) -> list[Rater]:
    """The models that face the readers."""
    if not options.panel:
        return [rater for rater in study.raters if rater.automatic]
    return list(dict.fromkeys(r for name in options.panel for r in select(study, name, notes)))


def _estimate(areas: AreaCache, reads: Reads) -> Estimate | None:
    """Jackknife errors for independent cases, and Obuchowski's for clusters."""
    study, found = areas.study, areas(reads)
    if study.clusters:
        return found.estimate(study.task.headline)
    return mean_if_complete([jackknife(c, study.units(reads)) for c in found.usable.values()])


def _covariance(study: Study) -> str:
    return "clustered delong" if study.clusters else "jackknife"


def _mean_point(study: Study, readers: Sequence[Rater]) -> Row:
    """The mean sensitivity and specificity of readers who answered yes or no."""
    if study.task.kind != "binary" or not all(reader.yes_no for reader in readers):
        return {}
    each = [
        confusion.values(confusion.cell_counts(study.truth[r.reads.cases, 0], r.reads.called[:, 0]))
        for r in readers
    ]
    names = ("sensitivity", "specificity")
    return {name: confusion.macro([values[name] for values in each]) for name in names}


def mean_rows(study: Study, areas: AreaCache) -> Iterator[Row]:
    for name, panel in panels(study).items():
        found = [each for reader in panel.values() if (each := _estimate(areas, reader.reads))]
        outcome = reader_mean_test(found)
        yield {
            "name": name,
            "readers": len(found),
            "auc": outcome.difference,
            "ci": outcome.ci and clipped(outcome.ci),
            "se": outcome.se,
            "df": outcome.df,
            **_mean_point(study, list(panel.values())),
        }


def _test_row(areas: AreaCache, names: Row, pairs: Sequence[tuple[Reads, Reads]]) -> Row:
    """The Obuchowski-Rockette test of one pair of curves per reader."""
    found = [(_estimate(areas, ours), _estimate(areas, theirs)) for ours, theirs in pairs]
    both = [(a, b) for a, b in found if a and b]
    outcome = reader_mean_test([a - b for a, b in both])
    means = np.mean([(a.value, b.value) for a, b in both], axis=0) if both else (None, None)
    return names | {
        "mean_a": means[0],
        "mean_b": means[1],
        **outcome_fields(outcome),
        "f": outcome.statistic and outcome.statistic**2,
        "readers": len(both),
        "covariance": _covariance(areas.study),
    }


def _against_panel(areas: AreaCache, model: Rater, name: str, readers: Sequence[Rater]) -> Row:
    """The model is scored on each reader's own cases.

    A yes/no reader's AUC is a balanced accuracy, which a whole curve would beat unfairly, so
    against such readers the model too is reduced to its calls.
    """
    calls = replace(model.reads, scores=model.reads.called.astype(np.float64))
    pairs = [in_common(calls if r.yes_no else model.reads, r.reads) for r in readers]
    metric = "balanced_accuracy" if all(reader.yes_no for reader in readers) else "auc"
    return _test_row(areas, {"a": model.name, "b": name, "metric": metric}, pairs)


def reader_test_rows(study: Study, areas: AreaCache, models: Sequence[Rater]) -> list[Row]:
    found = panels(study)
    modalities = [
        _test_row(
            areas,
            {"a": a, "b": b, "metric": "auc"},
            [(found[a][name].reads, found[b][name].reads) for name in found[a] if name in found[b]],
        )
        for a, b in combinations(found, 2)
    ]
    against = [
        _against_panel(areas, model, name, list(panel.values()))
        for name, panel in found.items()
        for model in models
    ]
    return with_holm(modalities) + with_holm(against)


def _follow_up(study: Study, model: Rater, reader: Rater) -> Row:
    ours, theirs = in_common(model.reads, reader.reads)
    right = study.correct(ours), study.correct(theirs)
    outcome = agreement.correctness_t(*right, study.clusters_of(ours))
    return {"a": model.name, "b": reader.name, **outcome_fields(outcome)}


def anova_rows(study: Study, models: Sequence[Rater], options: Options) -> Iterator[Row]:
    """One-way ANOVA of correctness per case, then the model against each reader."""
    for name, panel in panels(study).items():
        readers = [
            r for r in panel.values() if has_firm_calls(r, options) and len(r.reads.cases) > 1
        ]
        if len(readers) < 2:
            continue
        read = np.concatenate([reader.reads.cases for reader in readers])
        for model in models:
            ours = model.reads.take(np.isin(model.reads.cases, read, kind="table"))
            if len(ours.cases) < 2 or not has_firm_calls(model, options):
                continue
            groups = [study.correct(reads) for reads in (ours, *(r.reads for r in readers))]
            outcome = one_way_anova([group.astype(np.float64) for group in groups])
            yield {"a": model.name, "b": name, **outcome_fields(outcome)}
            yield from with_holm(_follow_up(study, model, reader) for reader in readers)


def kappa_rows(study: Study) -> Iterator[Row]:
    """Each reader's agreement between the first and second read of the same cases."""
    for rater in study.raters:
        if rater.repeats is None:
            continue
        both = in_common(rater.reads, rater.repeats)
        levels = np.union1d(rater.reads.scores, rater.repeats.scores)
        few = len(levels) <= MAX_RATING_LEVELS and bool((levels % 1 == 0).all())
        ratings = study.task.kind == "binary" and not rater.yes_no and few
        first, second = (
            np.searchsorted(levels, r.scores[:, 0]) if ratings else study.task.outcomes(r.called)
            for r in both
        )
        kappa = agreement.cohen_kappa(first, second)
        yield {
            "name": rater.name,
            "of": "ratings" if ratings else "calls",
            "cases": len(first),
            "agreement": (first == second).mean(),
            "kappa": kappa.value,
            "ci": kappa.ci,
        }


def _panel_agreement(study: Study, readers: Sequence[Rater]) -> Row:
    """Of the readers' own calls if all made some, and otherwise of their scores."""
    units = study.clusters or Units(np.arange(len(study.truth)), len(study.truth))
    cases = [reader.reads.cases for reader in readers]
    if all(map(_made_own_calls, readers)):
        outcomes = [study.task.outcomes(reader.reads.called) for reader in readers]
        given = np.unique(np.concatenate(outcomes))
        one_hot = [(each[:, None] == given).astype(np.float64) for each in outcomes]
        of, method = "calls", "fleiss kappa"
        found = panel_agreement.fleiss_kappa(zip(cases, one_hot, strict=True), units)
    else:
        scores = [reader.reads.scores for reader in readers]
        of, method = "scores", "krippendorff alpha"
        found = panel_agreement.krippendorff_alpha(zip(cases, scores, strict=True), units)
    shared = np.count_nonzero(np.bincount(np.concatenate(cases)) > 1)
    return {"of": of, "method": method, "cases": shared, "value": found.value, "ci": found.ci}


def _made_own_calls(rater: Rater) -> bool:
    return rater.decision.chosen_on != THIS_DATA


def _pair_agreement(study: Study, a: Rater, b: Rater) -> Iterator[Row]:
    first, second = (study.task.outcomes(reads.called) for reads in in_common(a.reads, b.reads))
    if len(first) > 1:
        kappa = agreement.cohen_kappa(first, second)
        names = {"a": a.name, "b": b.name, "of": "calls", "method": "cohen kappa"}
        yield names | {"cases": len(first), "value": kappa.value, "ci": kappa.ci}


def agreement_rows(study: Study, models: Sequence[Rater]) -> Iterator[Row]:
    """Each panel as a whole; then each pair of its readers, and each model with each reader."""
    for name, panel in panels(study).items():
        readers = list(panel.values())
        yield {"a": name, "readers": len(readers), **_panel_agreement(study, readers)}
        if len(readers) <= MAX_PAIRED_READERS:
            for a, b in (*combinations(readers, 2), *product(models, readers)):
                if _made_own_calls(a) and _made_own_calls(b):
                    yield from _pair_agreement(study, a, b)

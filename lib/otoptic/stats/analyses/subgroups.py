"""The `subgroups` and `subgroup_tests` tables."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from otoptic.errors import UsageError, counted
from otoptic.files import natural_key
from otoptic.stats.analyses.calls import call_fields
from otoptic.stats.analyses.folds import fold_values
from otoptic.stats.areas import Areas
from otoptic.stats.arrays import Ints, Row, members
from otoptic.stats.methods import agreement, delong
from otoptic.stats.methods.significance import Outcome, one_way_anova, student_t
from otoptic.stats.options import Options
from otoptic.stats.results import Notes, outcome_fields, with_holm
from otoptic.stats.study import Rater, Reads, Study
from otoptic.stats.terms import MACRO
from otoptic.tables.classes import band_names

MAX_LEVELS = 50
MAX_NUMERIC_LEVELS = 12  # a number with more values needs band edges

Test = tuple[str, str, list[str], Outcome]
"""Class, metric, the subgroups compared, and the outcome."""
Tests = Iterator[Test]


def levels(column: str, values: pl.Series, edges: Sequence[float]) -> tuple[list[str], Ints]:
    """The subgroups' names, and each case's subgroup or -1. A band includes its lower edge."""
    if edges:
        numbers = values.to_numpy()
        band = np.where(np.isnan(numbers), -1, np.searchsorted(edges, numbers, side="right"))
        return band_names(edges), band
    found = values.drop_nulls().unique()
    numeric = not found.cast(pl.Float64, strict=False).has_nulls()
    if len(found) > (MAX_NUMERIC_LEVELS if numeric else MAX_LEVELS):
        fix = (
            f"give band edges, as in --by {column}:18,40,65"
            if numeric
            else f"the limit is {MAX_LEVELS}"
        )
        raise UsageError(f"--by {column} would make {len(found):,} subgroups; {fix}")
    names = sorted(found, key=lambda name: natural_key(name.casefold()))
    codes = values.replace_strict(names, range(len(names)), default=-1, return_dtype=pl.Int64)
    return names, codes.to_numpy()


def _split(reads: Reads, names: Sequence[str], level: Ints) -> dict[str, Reads]:
    groups = members(level[reads.cases])
    return {names[code]: reads.take(rows) for code, rows in groups.items() if code >= 0}


def _over_folds(study: Study, groups: dict[str, Reads]) -> Tests:
    """Each metric's values per fold, compared by t-test or, for more than two groups, ANOVA."""
    values = {name: fold_values(study, reads) for name, reads in groups.items()}
    for key in next(iter(values.values())):
        found = {name: each[key][np.isfinite(each[key])] for name, each in values.items()}
        usable = {name: each for name, each in found.items() if len(each) > 1}
        samples = list(usable.values())
        if len(samples) > 1:
            outcome = student_t(*samples) if len(samples) == 2 else one_way_anova(samples)
            yield *key, list(usable), outcome


def _auc_tests(areas: dict[str, Areas]) -> Tests:
    for target in next(iter(areas.values())).classes:
        usable = {name: e for name, each in areas.items() if (e := each.estimate(target))}
        found = list(usable.values())
        if len(found) > 1:
            outcome = (
                delong.unpaired_test(*found) if len(found) == 2 else delong.equality_test(found)
            )
            yield target, "auc", list(usable), outcome


def _proportion_tests(study: Study, groups: dict[str, Reads]) -> Tests:
    def test(target: str, metric: str, right: dict[str, tuple[Ints, np.ndarray]]) -> Tests:
        usable = {name: pair for name, pair in right.items() if len(pair[0])}
        if len(usable) > 1:
            units = study.clusters
            clusters = [units.take(cases) for cases, _ in usable.values()] if units else None
            outcome = agreement.equal_proportions([ok for _, ok in usable.values()], clusters)
            yield target, metric, list(usable), outcome

    for column, target in enumerate(study.task.targets):
        found: dict[str, dict] = {"accuracy": {}, "sensitivity": {}, "specificity": {}}
        for name, reads in groups.items():
            truth = study.truth[reads.cases, column]
            right = reads.called[:, column] == truth
            for metric, among in zip(found, (slice(None), truth, ~truth), strict=True):
                found[metric][name] = reads.cases[among], right[among]
        for metric, each in found.items():
            yield from test(target, metric, each)
    if study.task.kind != "binary":
        metric = "accuracy" if study.task.kind == "multiclass" else "exact_match"
        yield from test(MACRO, metric, {n: (r.cases, study.correct(r)) for n, r in groups.items()})


def _rater_rows(
    study: Study, rater: Rater, names: Sequence[str], level: Ints, options: Options
) -> tuple[list[Row], list[Row]]:
    groups = _split(rater.reads, names, level)
    areas = {name: Areas(study, reads, options) for name, reads in groups.items()}
    rows = [
        {"subgroup": name, "class": target, "cases": len(reads.cases)}
        | areas[name].fields(target)
        | calls
        for name, reads in groups.items()
        for target, calls in call_fields(study, reads).items()
    ]
    if len(groups) < 2:
        return rows, []
    tests = _test_rows("cases", [*_auc_tests(areas), *_proportion_tests(study, groups)])
    # Folds that all scored the same cases are no independent samples of a subgroup.
    if options.over_folds and rater.by_fold is not None and not rater.folds_share_cases:
        tests += _test_rows("folds", _over_folds(study, _split(rater.by_fold, names, level)))
    return rows, tests


def _test_rows(over: str, tests: Iterable[Test]) -> list[Row]:
    return with_holm(
        {"class": target, "metric": metric, "subgroups": used, "over": over}
        | outcome_fields(outcome)
        for target, metric, used, outcome in tests
    )


def subgroup_rows(study: Study, options: Options, notes: Notes) -> tuple[list[Row], list[Row]]:
    """Holm's family is all the tests of one rater by one column, over cases or over folds."""
    rows: list[Row] = []
    tests: list[Row] = []
    for column, edges in options.bands.items():
        if column not in study.covariates:
            continue
        names, level = levels(column, study.covariates[column], edges)
        if unknown := int((level < 0).sum()):
            have = counted(unknown, "case has", "cases have")
            notes.add(study.where(f"{have} no '{column}', and so no subgroup"))
        for rater in study.raters:
            described, tested = _rater_rows(study, rater, names, level, options)
            rows += ({"name": rater.name, "by": column} | row for row in described)
            tests += ({"name": rater.name, "by": column} | row for row in tested)
    return rows, tests

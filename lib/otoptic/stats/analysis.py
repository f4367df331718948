"""From tables to every statistic that they allow."""

import platform
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from otoptic import __version__
from otoptic.errors import OnError, UsageError, raise_error, some
from otoptic.stats import selection
from otoptic.stats.analyses import (
    calls,
    cohort,
    curves,
    declined,
    folds,
    probabilities,
    readers,
    sets,
    subgroups,
    verdicts,
)
from otoptic.stats.areas import AreaCache
from otoptic.stats.arrays import Row
from otoptic.stats.ensembles import add_ensembles
from otoptic.stats.options import Options
from otoptic.stats.reading.sources import sources
from otoptic.stats.reading.studies import Loaded, load
from otoptic.stats.results import Notes, plain
from otoptic.stats.study import Study
from otoptic.stats.terms import FORMAT_VERSION, ON_VALIDATION, PER_FOLD, THIS_DATA
from otoptic.stats.thresholds import decide


def _tables(areas: AreaCache, validation: Study | None, notes: Notes) -> dict[str, Iterable[Row]]:
    study, options = decide(areas, validation, notes), areas.options
    pairs = selection.pairs(study, options, notes)
    models = readers.challengers(study, options, notes)
    per_fold = {r: folds.fold_values(study, r.by_fold) for r in study.raters if r.by_fold}
    by_subgroup, subgroup_tests = subgroups.subgroup_rows(study, options, notes)
    multilabel = study.task.kind == "multilabel"
    tables: dict[str, Iterable[Row]] = {
        "curves": curves.curve_rows(study, areas, notes),
        "comparisons": curves.comparison_rows(pairs, areas, notes),
        "operating_points": calls.operating_rows(study),
        "declined": declined.declined_rows(study, areas),
        "calibration": probabilities.calibration_rows(study, areas),
        "decision_curves": probabilities.decision_curve_rows(study, areas),
        "precision_recall": probabilities.precision_recall_rows(study, areas),
        "confusion": calls.confusion_rows(study),
        "correctness": calls.correctness_rows(study, pairs, options),
        "folds": folds.fold_rows(per_fold),
        "fold_tests": folds.fold_test_rows(study, pairs, per_fold, notes),
        "reader_means": readers.mean_rows(study, areas),
        "reader_tests": readers.reader_test_rows(study, areas, models),
        "anova": readers.anova_rows(study, models, options),
        "kappa": readers.kappa_rows(study),
        "agreement": readers.agreement_rows(study, models),
        "subgroups": by_subgroup,
        "subgroup_tests": subgroup_tests,
        "cohort": [cohort.cohort_row(study)],
        "characteristics": cohort.characteristic_rows(study.covariates),
        "combinations": cohort.combination_rows(study) if multilabel else [],
        "correlations": cohort.correlation_rows(study) if multilabel else [],
        "shapes": curves.shape_rows(study, areas),
    }
    if options.verdicts and (primary := selection.primary(study, options)):
        tables["verdicts"] = verdicts.verdict_rows(study, primary)
    for name in ("curves", "declined", "subgroups"):
        tables[name] = curves.with_warnings(tables[name], notes)
    flattered = {rater.name for rater in study.raters if rater.decision.chosen_on == THIS_DATA}
    for name in ("declined", "confusion", "folds", "subgroups"):
        tables[name] = _marked(tables[name], flattered)
    return tables


def _marked(rows: Iterable[Row], flattered: set[str]) -> Iterator[Row]:
    """Figures from a threshold that was fitted to their own cases say so in every table."""
    for row in rows:
        is_marked = row["name"] in flattered and row.get("metric") != "auc"
        yield row | {"chosen_on": THIS_DATA} if is_marked else row


def _note_unused_sets(loaded: Loaded, decisions: list[Row], notes: Notes) -> None:
    """Validation rows that chose a threshold were used, and its footnote says so."""
    is_tuned = any(row["chosen_on"] in (ON_VALIDATION, PER_FOLD) for row in decisions)
    used = loaded.validation.name if loaded.validation and is_tuned else None
    if unused := [name for name in loaded.held_back if name != used]:
        notes.add(
            f"rows whose set is {some(unused)} are in none of the figures; --set reports them"
        )


def _settings(studies: list[Study], options: Options) -> Row:
    primary = next(filter(None, (selection.primary(study, options) for study in studies)))
    return {
        "task": studies[0].task.kind,
        "classes": studies[0].task.targets,
        "primary": primary.name,
        "show_folds": options.show_folds,
        "bootstrap": options.bootstrap,
        "seed": options.seed,
        "partial": options.partial_range and vars(options.partial_range),
        "versions": {
            "otoptic": __version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "polars": pl.__version__,
        },
    }


def compare(*tables: Any, on_error: OnError = raise_error, **choices: Any) -> dict[str, Any]:
    """Analyse tables as `roc-compare` does, and return its JSON object.

    Args:
        tables: Each is a path, a run folder, `NAME=PATH`, `-` for stdin, or columns in memory (a
            dict of sequences, or a frame); `(NAME, table)` names one.
        on_error: Receives the error of a table that cannot be read. By default it is raised.
        choices: The fields of `Options`.

    Run folders are listed under `runs`, which `otoptic.report.describe` turns into the tables
    `models`, `splits` and `left_out`.

    Example:
        >>> result = compare({"truth": [0, 0, 1, 1], "cnn": [0.1, 0.6, 0.4, 0.9]}, threshold=0.5)
        >>> result["curves"][0]["auc"]
        0.75
    """
    options, notes = Options(**choices), Notes()
    if not tables:
        raise UsageError("compare needs a table; `-` is stdin")
    loaded = load(sources(tables), options, notes, on_error)
    studies = add_ensembles(loaded.studies, options.ensemble, notes)
    paired = [name for text in options.compare for name in selection.split(text)]
    selection.require(studies, paired, "--compare")
    selection.require(studies, options.panel, "--panel")
    selection.require(studies, options.readers, "--readers")
    selection.require(studies, [options.primary] if options.primary else [], "--primary")
    result: dict[str, Any] = {"curves": [], "comparisons": []}
    caches = [AreaCache(study, options) for study in studies]
    for areas in caches:
        context = {"set": areas.study.name} if areas.study.name else {}
        for name, rows in _tables(areas, loaded.validation, notes).items():
            result.setdefault(name, []).extend(row | context for row in rows)
    _note_unused_sets(loaded, result["operating_points"], notes)
    result |= {"set_tests": sets.set_test_rows(caches), "models": [], "splits": []}
    if runs := dict.fromkeys((each.name, each.run) for each in loaded.sources if each.run):
        result["runs"] = [{"name": name, "path": str(run.absolute())} for name, run in runs]
    result |= {"notes": list(notes.texts), "settings": _settings(studies, options)}
    return plain(result | {"format_version": FORMAT_VERSION})

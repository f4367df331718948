"""From tables to every statistic that they allow."""

import platform
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from otoptic import __version__
from otoptic.errors import OnError, raise_error
from otoptic.stats import selection
from otoptic.stats.analyses import calls, cohort, curves, folds, readers, subgroups
from otoptic.stats.areas import AreaCache
from otoptic.stats.arrays import Row
from otoptic.stats.ensembles import add_ensembles
from otoptic.stats.options import Options
from otoptic.stats.reading.sources import sources
from otoptic.stats.reading.studies import load
from otoptic.stats.results import Notes, plain
from otoptic.stats.runs import run_rows
from otoptic.stats.study import Study
from otoptic.stats.thresholds import decide

FORMAT_VERSION = 1


def _tables(
    study: Study, validation: Study | None, options: Options, notes: Notes
) -> dict[str, Iterable[Row]]:
    areas = AreaCache(study, options)
    study = decide(areas, validation, notes)
    pairs = selection.pairs(study, options, notes)
    models = readers.challengers(study, options, notes)
    per_fold = {r: folds.fold_values(study, r.by_fold) for r in study.raters if r.by_fold}
    by_subgroup, subgroup_tests = subgroups.subgroup_rows(study, options, notes)
    multilabel = study.task.kind == "multilabel"
    return {
        "curves": curves.curve_rows(study, areas, notes),
        "comparisons": curves.comparison_rows(pairs, areas),
        "operating_points": calls.operating_rows(study),
        "confusion": calls.confusion_rows(study),
        "correctness": calls.correctness_rows(study, pairs, options),
        "folds": folds.fold_rows(per_fold),
        "fold_tests": folds.fold_test_rows(study, pairs, per_fold, notes),
        "reader_means": readers.mean_rows(study, areas),
        "reader_tests": readers.reader_test_rows(study, areas, models),
        "anova": readers.anova_rows(study, models, options),
        "kappa": readers.kappa_rows(study),
        "subgroups": by_subgroup,
        "subgroup_tests": subgroup_tests,
        "cohort": [cohort.cohort_row(study)],
        "combinations": cohort.combination_rows(study) if multilabel else [],
        "correlations": cohort.correlation_rows(study) if multilabel else [],
        "shapes": curves.shape_rows(study, areas),
    }


def _settings(study: Study, options: Options) -> Row:
    return {
        "task": study.task.kind,
        "classes": study.task.targets,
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

    A table is a path, a run folder, `NAME=PATH`, `-` for stdin, or columns in memory (a dict of
    sequences, or a polars frame); `(NAME, table)` names one. The keywords
    are the fields of `Options`.
    """
    options, notes = Options(**choices), Notes()
    loaded = load(sources(tables or ["-"]), options, notes, on_error)
    studies = add_ensembles(loaded.studies, options.ensemble, notes)
    paired = [name for text in options.compare for name in selection.split(text)]
    selection.require(studies, paired, "--compare")
    selection.require(studies, options.panel, "--panel")
    selection.require(studies, options.readers, "--readers")
    result: dict[str, Any] = {"curves": [], "comparisons": []}
    for study in studies:
        context = {"set": study.name} if study.name else {}
        for name, rows in _tables(study, loaded.validation, options, notes).items():
            result.setdefault(name, []).extend(row | context for row in rows)
    result["models"], result["splits"] = run_rows(loaded.sources, notes)
    result |= {"notes": list(notes.texts), "settings": _settings(studies[0], options)}
    return plain(result | {"format_version": FORMAT_VERSION})

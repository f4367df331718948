"""Tables that a paper's analysis needs, made from the cases or from runs' predictions."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
import polars as pl

from otoptic.cohort.classes import Labelling, find_classes
from otoptic.cohort.groups import patient_key
from otoptic.cohort.selection import Entry, Selection
from otoptic.cohort.sources import field_names
from otoptic.errors import InputError, UsageError, some
from otoptic.records import Record
from otoptic.regions import SIDES
from otoptic.tables import Table, predictions, read_table
from otoptic.tables.classes import distinct
from otoptic.tables.names import require_name, value_key
from otoptic.tables.predictions import KEYS, PREDICTION, PREDICTIONS, SCORE, TRUTH, UNFAMILIAR
from otoptic.tables.vocabulary import TRAIN, VALIDATION, patient_column, yes_or_no

from .listing import case_name

PART = "dealt_to"
SINGLE, MIXED = "single-site", "mixed-site"
# Of every ten patients, as in Redd et al.: a tenth of all sites' go to the mixed-site test, and
# the second site tests on twice as many as it validates on.
_TRAINING_SITE = (*[TRAIN] * 5, MIXED, *[TRAIN] * 4)
_VALIDATING_SITE = (
    VALIDATION,
    SINGLE,
    SINGLE,
    VALIDATION,
    SINGLE,
    MIXED,
    SINGLE,
    VALIDATION,
    SINGLE,
    SINGLE,
)


def _patterns(sites: list[str], train_on: str, validate_on: str) -> dict[str, Sequence[str]]:
    """How each named site's patients are dealt."""
    patterns: dict[str, Sequence[str]] = {}
    for asked, pattern in ((train_on, _TRAINING_SITE), (validate_on, _VALIDATING_SITE)):
        for name in filter(None, asked.split(",")):
            if value_key(name) not in map(value_key, sites):
                raise UsageError(f"'{name}' is no site; the sites are {some(sites, 20)}")
            if value_key(name) in patterns:
                raise UsageError(f"'{name}' cannot be both TRAIN_ON and VALIDATE_ON")
            patterns[value_key(name)] = pattern
    return patterns


def with_parts(
    cases: Sequence[Record], site: str, label: str, train_on: str, validate_on: str
) -> list[Record]:
    """Deal each site's patients, class by class, into the sets of Redd et al."""
    names = field_names(cases)
    site, patient = require_name(names, site), patient_column(names)
    if blank := [case["case"] for case in cases if site not in case]:
        raise InputError(f"no value for '{site}' in {some(blank)}")
    patterns = _patterns(distinct(case[site] for case in cases), train_on, validate_on)

    def owner(case: Record) -> tuple[str, str]:
        return value_key(case[site]), patient_key(case, patient) or case["case"]

    class_of = {owner(case): value_key(case[label]) for case in sorted(cases, key=case_name)}
    strata = defaultdict(list)
    for (place, who), name in sorted(class_of.items()):
        strata[place, name].append(who)
    parts, rng = {}, np.random.default_rng(0)
    for (place, _), patients in strata.items():
        for who, part in zip(rng.permutation(patients), cycle(patterns.get(place, [MIXED]))):
            parts[place, who] = part
    return [case | {PART: parts[owner(case)]} for case in cases]


def truths(
    cases: list[Record], labelling: Labelling, where: Sequence[str], positive: str | None
) -> list[Record]:
    """A table like a run's predictions, but with every score 0.5."""
    rows, selection = [], Selection([Entry(case) for case in cases])
    selection.keep(where)
    for case in selection.records:
        is_whole_head = "scan" in case and "side" not in case
        for each in [case | {"side": side} for side in SIDES] if is_whole_head else [case]:
            rows.append({"case": case_name(each), "truth": labelling.class_of(each)})
    task, classes = find_classes([row["truth"] for row in rows], labelling, positive)
    scored = classes[1:] if task == "binary" else classes
    return [row | {SCORE + name: 0.5 for name in scored} for row in rows]


def _with_validation(run: Path) -> pl.DataFrame:
    """A run's test rows and its validation rows, on which a threshold may be chosen."""
    paths = (run / name for name in (PREDICTIONS, predictions.VALIDATION))
    return pl.concat([read_table(path).frame for path in paths if path.exists()], how="diagonal")


def aeration(run: Path) -> pl.DataFrame:
    """The run's ears, scored by how little air they hold."""
    air_ml = pl.col("cleft_air_ml").cast(pl.Float64) + pl.col("mastoid_air_ml").cast(pl.Float64)
    return _with_validation(run).select(*KEYS, "truth", score=-air_ml).drop_nulls("score")


def undecided(run: Path) -> pl.DataFrame:
    """A multi-label run without its decisions, so that they are made again by Youden's index."""
    return _with_validation(run).drop(pl.selectors.starts_with(PREDICTION))


def _as_label(table: Table, label: str) -> pl.DataFrame:
    def is_yes(column: str) -> pl.Series:
        return pl.Series([int(bool(yes_or_no(cell))) for cell in table.frame[column]])

    score = next(name for name in table.frame.columns if name.startswith(SCORE))
    columns = {TRUTH + label: is_yes("truth"), PREDICTION + label: is_yes("prediction")}
    return table.frame.select(*KEYS, UNFAMILIAR, **columns, **{SCORE + label: pl.col(score)})


def joined(runs: dict[str, Path]) -> pl.DataFrame:
    """The models of one label each, as one multi-label model. It declines what any of them does."""
    frames = [_as_label(read_table(run / PREDICTIONS), label) for label, run in runs.items()]
    both = pl.concat(frames, how="diagonal").group_by("case", "fold", "set", maintain_order=True)
    return both.agg(
        pl.exclude(UNFAMILIAR).drop_nulls().first(),
        (pl.col(UNFAMILIAR).str.to_lowercase() == "true").any(),
    )


def examples(run: Path, count: int, label: str | None) -> pl.DataFrame:
    """For each true class, the rows with the most and with the least of the right score.

    With a `label` of a multi-label run, its classes are the cases with it and those without.
    """
    table = read_table(run / PREDICTIONS)
    truth = TRUTH + label if label else "truth"
    scores = [SCORE + label] if label else [c for c in table.frame.columns if c.startswith(SCORE)]
    chosen = []
    for name in table.counts(truth):
        rows = table.filter((table.frame[truth] == name).to_numpy())
        column = SCORE + name if SCORE + name in scores else scores[0]
        ranked = rows.frame[np.argsort(rows.numbers(column))].unique("case", maintain_order=True)
        chosen += [ranked.tail(count), ranked.head(count)]
    return pl.concat(chosen).unique("case", maintain_order=True)

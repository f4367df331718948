"""Joining the rows of one set on the case: each case's truth, cluster and covariates."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from otoptic.errors import InputError, counted, some
from otoptic.stats.arrays import Ints
from otoptic.stats.methods.delong import Units
from otoptic.stats.options import Options
from otoptic.stats.reading.pairing import Part
from otoptic.stats.reading.sheets import COVARIATE, Sheet, one_spelling
from otoptic.stats.results import Notes
from otoptic.stats.study import Study, Task
from otoptic.stats.terms import clusters_text
from otoptic.tables.names import ID_PART
from otoptic.tables.vocabulary import patient_column

FEW_CLUSTERS = 20


def codes_of(values: pl.Series, sort: bool = False) -> Ints:
    """Number the distinct values from 0, as they first appear or in sorted order; null is -1."""
    rows = np.arange(len(values))
    if sort:
        codes = values.rank("dense").fill_null(0).to_numpy().astype(np.intp) - 1
    elif values.hash().n_unique() == len(values):  # five times quicker than comparing the text
        codes = rows
    else:
        frame = values.to_frame("value").with_row_index()
        first = frame.select(pl.col("index").first().over("value")).to_series().to_numpy()
        codes = (first == rows).cumsum()[first] - 1
    return np.where(values.is_null().to_numpy(), -1, codes)


def _case_numbers(frames: Sequence[pl.DataFrame], sort: bool) -> Ints:
    if "case" not in frames[0]:
        return np.arange(len(frames[0]))
    ids = [frame["case"] for frame in frames]
    if all(each.equals(ids[0]) for each in ids[1:]):
        return np.tile(codes_of(ids[0], sort), len(ids))
    return codes_of(pl.concat(ids), sort)


def _first_known(known: np.ndarray, case: Ints) -> Ints:
    """For each case, its first row where a fact is known, or else any of its rows."""
    first = np.empty(case.max() + 1, np.intp)
    first[case] = np.arange(len(case))
    rows = np.flatnonzero(known)[::-1]
    first[case[rows]] = rows
    return first


def _agreed(values: Ints, case: Ints, parts: Sequence[Part], what: str) -> Ints:
    """Each case's value, or -1. Rows that contradict each other are named."""
    first = _first_known(values >= 0, case)
    wrong = np.flatnonzero((values >= 0) & (values != values[first][case]))
    if not len(wrong):
        return values[first]
    ends = np.cumsum([len(rows) for _, rows in parts])
    places = []
    for position in (first[case[wrong[0]]], wrong[0]):
        index = int(np.searchsorted(ends, position, side="right"))
        sheet, rows = parts[index]
        row = int(rows[position - ends[index]])
        places.append(f"{sheet.table.source} row {sheet.table.rows[row]}")
    more = len(np.unique(case[wrong])) - 1
    name = sheet.facts["case"][row]
    cause = f"case '{name}' has one {what} in {places[0]} and another in {places[1]}"
    cause += f", like {more:,} more" if more else ""
    if what != "truth":
        raise InputError(f"{cause}; choose another with --cluster, or none with --no-cluster")
    if len(parts) > 1:
        raise InputError(f"{cause}; if the tables hold different cases, add --unpaired")
    raise InputError(f"{cause}; if rows with one id are different cases, see --case and --cluster")


def _cluster_name(sheet: Sheet) -> str:
    """The column of the clusters. Where a run's groups are its patients, they are called that."""
    column, frame = sheet.keys["cluster"], sheet.table.frame
    patient = patient_column(sheet.table.samples)
    if column != "group" or not patient:
        return column
    groups, patients = frame[column].n_unique(), frame[patient].n_unique()
    return patient if groups == patients == frame.n_unique([column, patient]) else column


def _clusters(
    codes: Ints, column: str, is_a_runs: bool, options: Options, notes: Notes
) -> Units | None:
    lone = codes < 0
    if lone.any() and options.cluster:
        have = counted(lone.sum(), "case has", "cases have")
        notes.add(f"{have} no '{column}', and each such case counts as its own cluster")
    codes = np.where(lone, codes.max() + lone.cumsum(), codes)
    held = np.bincount(codes) > 0
    units = Units((held.cumsum() - 1)[codes], int(held.sum()))
    if units.count == len(codes) and not options.cluster:
        return None
    if units.count <= 2 and not (options.cluster or is_a_runs):
        cause = f"'{column}' has only {units.count} values, so it may not name patients"
        raise InputError(f"{cause}; choose with --cluster or --no-cluster")
    if units.count < FEW_CLUSTERS:
        notes.add(f"only {clusters_text(units.count, column)}: too few for reliable intervals")
    return units


def _name_absent_cases(
    parts: Sequence[Part], cases: Sequence[Ints], study: Study, notes: Notes
) -> None:
    scored = [
        (sheet, own[own >= 0])
        for (sheet, _), own in zip(parts, cases, strict=True)
        if sheet.answers
    ]
    if len(scored) < 2 or study.ids is None:
        return
    held = np.zeros((len(scored), len(study.truth)), bool)
    for mask, (_, own) in zip(held, scored, strict=True):
        mask[own] = True
    if held.sum(axis=0).max() < 2:
        if len({sheet.source.name for sheet, _ in scored}) > 1:
            notes.add(study.where("the tables share no case, so their tests are unpaired"))
        return
    for mask, (sheet, _) in zip(held, scored, strict=True):
        if not mask.all():
            absent = study.ids.filter(~mask)
            notes.add(study.where(
                f"{sheet.table.source} lacks {len(absent):,} of the {len(mask):,} cases "
                f"({some(absent, 3)}); each test uses the cases that both curves have"
            ))  # fmt: skip


def join(
    name: str | None, parts: Sequence[Part], task: Task, options: Options, notes: Notes
) -> tuple[Study, list[Ints]]:
    """A study without raters, and for each part its rows' cases (-1: not in the study)."""
    frames = [s.facts if len(rows) == len(s.facts) else s.facts[rows] for s, rows in parts]
    facts = pl.concat(frames, how="diagonal_relaxed")
    # Sorted cases draw the same replicates whatever the order of the rows.
    case = _case_numbers(frames, sort=bool(options.bootstrap))
    truth = _agreed(facts["truth"].fill_null(-1).to_numpy(), case, parts, "truth")
    scored = np.zeros(len(truth), bool)
    scored[case[np.repeat([bool(s.answers) for s, _ in parts], [len(f) for f in frames])]] = True
    kept = scored & (truth >= 0)

    def per_case(column: str) -> pl.Series:
        return facts[column].gather(_first_known(facts[column].is_not_null().to_numpy(), case))

    ids = per_case("case") if "case" in facts else None
    column = next((_cluster_name(s) for s, _ in parts if "cluster" in s.keys), None)
    clusters = None
    if column and kept.any():
        codes = codes_of(
            facts["cluster"].str.to_lowercase().str.replace_all(ID_PART, "$1$2 "),
            sort=bool(options.bootstrap),
        )
        is_a_runs = any(sheet.keys.get("cluster") == "group" for sheet, _ in parts)
        codes = _agreed(codes, case, parts, f"'{column}'")[kept]
        clusters = _clusters(codes, column, is_a_runs, options, notes)
    covariates = {
        c.removeprefix(COVARIATE): per_case(c).filter(kept)
        for c in facts.columns
        if c.startswith(COVARIATE)
    }
    study = Study(
        name,
        task,
        task.marks(truth[kept]),
        raters=(),
        ids=None if ids is None else ids.filter(kept),
        clusters=clusters,
        without_truth=int((scored & ~kept).sum()),
        cluster_column=column if clusters else None,
        covariates={
            c: one_spelling(v) if v.dtype == pl.String else v for c, v in covariates.items()
        },
    )
    if (unknown := scored & ~kept).any():
        which = f": {some(ids.filter(unknown), 3)}" if ids is not None else ""
        have = counted(unknown.sum(), "case has no truth and is", "cases have no truth and are")
        notes.add(study.where(f"{have} left out{which}"))
    position = np.where(kept, kept.cumsum() - 1, -1)[case]
    cases = np.split(position, np.cumsum([len(frame) for frame in frames])[:-1])
    if kept.any() and not options.unpaired:
        _name_absent_cases(parts, cases, study, notes)
    return study, cases

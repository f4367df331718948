"""What a run's own files add to a result: its model, its splits, and the cases it left out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
import polars as pl

from otoptic.cohort.accounts import USED
from otoptic.cohort.selection import FILTERED, UNREADABLE
from otoptic.errors import Source, reporting
from otoptic.files import natural_key
from otoptic.records import Record
from otoptic.report.results import Result
from otoptic.stats.analyses.cohort import characteristic_rows
from otoptic.stats.reading.sheets import demographics
from otoptic.stats.results import Notes, plain
from otoptic.tables import Table, read_table
from otoptic.tables.predictions import TRUTH
from otoptic.tables.vocabulary import (
    EXCLUDED,
    TEST,
    TRAIN,
    VALIDATION,
    patient_column,
    set_of,
    site_column,
)
from otoptic.training.card import BACKBONE_ONNX_FILE, ONNX_FILE, fold_folders, read_card
from otoptic.training.run_folder import COHORT, PREDICTIONS, SPLITS

# The fields in which the commands before training say how they made an input.
ORIGIN_FIELDS = ("scoring", "bins", "bin", "locator", "center_on", "aligned")
_MAX_ORIGINS = 8
_NOT_FOR_READERS = ("recipe", "versions", "file_hashes", "backbone_hash", "thresholds", "fold")


def _keeps_patients(frame: pl.DataFrame) -> bool | None:
    """Whether each patient is in one group; None if no column says who the patients are."""
    patient = patient_column(frame.columns)
    if patient is None or "group" not in frame:
        return None
    whose = list(filter(None, ["set", site_column(frame.columns), patient]))
    groups = frame.drop_nulls(patient).group_by(whose).agg(n=pl.col("group").n_unique())
    return bool((groups["n"] == 1).all())


def _origins(frame: pl.DataFrame) -> dict[str, list[str]]:
    """How the inputs were made, from the fields that their records passed on."""
    filled = [name for name in frame.columns if frame[name].null_count() < frame.height]
    found = {
        name: frame[name].drop_nulls().unique().sort().head(_MAX_ORIGINS).to_list()
        for name in ORIGIN_FIELDS
        if name in filled
    }
    if "bin" in found and frame["bin"].has_nulls():  # of the cases that got only one composite
        del found["bin"]
    if "video" in filled:
        found["from_video"] = ["frame" if "frame" in filled else "composite"]
    return found


def _model_rows(run: Path) -> Iterator[Record]:
    folders = fold_folders(run)
    if not folders:
        return
    cards, frame = list(map(read_card, folders)), read_table(run / PREDICTIONS).frame
    card = cards[0]
    weights = [folders[0] / name for name in (ONNX_FILE, BACKBONE_ONNX_FILE)]
    fields = msgspec.json.decode(msgspec.json.encode(card))
    yield {
        "recipe": card.recipe.get("name"),
        "backbone": card.network.backbone,
        "input_size": fields["input"]["size"],
        "parameters": card.parameters or None,
        "multiply_adds": card.multiply_adds or None,
        "file_mb": sum(path.stat().st_size for path in weights if path.exists()) / 1e6 or None,
        "folds": len(folders),
        "seed": card.seed,
        "versions": card.versions,
        "settings": fields["recipe"],
        "card": {name: value for name, value in fields.items() if name not in _NOT_FOR_READERS},
        "origins": _origins(frame),
        "thresholds": {name: [each.thresholds[name] for each in cards] for name in card.thresholds},
        "keeps_patients": _keeps_patients(frame),
    }


def _splits(run: Path) -> pl.DataFrame:
    table = read_table(run / SPLITS)
    group = table.find("group")
    return table.frame.select(
        **{name: pl.col(table.require(name)) for name in ("case", "fold", "set")},
        group=pl.col(group) if group else pl.lit(None, pl.String),
    )


def _split_rows(run: Path) -> list[Record]:
    if not (run / SPLITS).exists():
        return []
    counts = (
        _splits(run)
        .group_by("fold", part="set")
        .agg(
            cases=pl.col("case").n_unique(),
            groups=pl.col("group").drop_nulls().n_unique().replace(0, None),
        )
    )
    order = {TRAIN: "0", VALIDATION: "1", TEST: "2"}
    rows = counts.fill_null("").to_dicts()
    return sorted(rows, key=lambda r: (natural_key(r["fold"]), order.get(r["part"], r["part"])))


def _untested(run: Path, reported: set[str | None]) -> Iterator[Record]:
    """The cases that no fold tested on."""
    if not (run / SPLITS).exists():
        return
    for case, parts in _splits(run).group_by("case", maintain_order=True).agg("set").iter_rows():
        roles = set(parts)
        if not roles <= {TRAIN, VALIDATION, EXCLUDED} - reported:
            continue
        if roles == {EXCLUDED}:
            yield {"case": case, "status": EXCLUDED, "reason": "same patient as a held-out case"}
        else:
            yield {"case": case, "status": TRAIN if TRAIN in roles else VALIDATION}


def _listed(table: Source) -> Iterator[Record]:
    """A table of `case`, with an optional `status` and `reason`."""
    if Path(table).is_file() and not Path(table).stat().st_size:  # as a filter may well leave it
        return
    read = read_table(table)
    names = {
        read.require("case"): "case",
        read.find("status"): "status",
        read.find("reason"): "reason",
    }
    for row in read.records():
        yield {"status": EXCLUDED} | {names[name]: row[name] for name in row if name in names}


def _development(run: Path, untested: Sequence[Record]) -> dict[str, list[Record]]:
    """The classes and characteristics of the cases that only trained or validated a model."""
    table = read_table(run / COHORT)
    cohorts, characteristics = [], list[Record]()
    for part in (TRAIN, VALIDATION):
        cases = [case["case"] for case in untested if case["status"] == part]
        rows = table.filter(table.frame["case"].is_in(cases).to_numpy())
        if not rows.frame.is_empty():
            cohorts.append({"set": part, "cases": rows.frame.height, "classes": _classes(rows)})
            found = characteristic_rows(demographics(rows))
            characteristics += (row | {"set": part} for row in found)
    return plain({"development": cohorts, "characteristics": characteristics})


def _classes(table: Table) -> dict[str, int]:
    if "truth" in table.frame:
        return table.counts("truth")
    labels = (name for name in table.frame.columns if name.startswith(TRUTH))
    return {name.removeprefix(TRUTH): table.counts(name).get("1", 0) for name in labels}


def _left_out_rows(cases: Iterable[Record]) -> list[Record]:
    """A row for each stage and reason. A case counts once, by its first mention."""
    first: dict[str, Record] = {}
    for case in cases:
        if case["status"] != USED:
            first.setdefault(case.get("case", ""), case)
    names = defaultdict(list)
    for name, case in first.items():
        names[case["status"].lower(), case.get("reason", "")].append(name)
    rows = []
    for (status, reason), found in names.items():
        row: Record = {"stage": status, "reason": reason, "cases": len(found)}
        if status == FILTERED:
            row |= {"stage": EXCLUDED, "reason": f"not selected by {reason}"}
        elif status not in (TRAIN, VALIDATION):
            row |= {"stage": status if status == UNREADABLE else EXCLUDED, "names": found}
        rows.append(row)
    return rows


def described(section: Result, left_out: Sequence[Source]) -> Result:
    """Damage to a run's files costs a description, not the statistics."""
    runs = {run["name"]: Path(run["path"]) for run in section.get("runs", ())}
    notes, added = Notes(), dict[str, list[Record]](models=[], splits=[])
    for name, run in runs.items():
        for table, read in (("models", _model_rows), ("splits", _split_rows)):
            with reporting(run, lambda error: notes.add(str(error))):
                added[table] += ({"name": name} | row for row in read(run))
    cases = [case for table in left_out for case in _listed(table)]
    if runs:
        main = runs.get(section["settings"]["primary"]) or next(iter(runs.values()))
        with reporting(main, lambda error: notes.add(str(error))):
            untested = list(_untested(main, {set_of(row.get("set")) for row in section["cohort"]}))
            if (main / COHORT).exists():
                cases += _listed(main / COHORT)
                added |= _development(main, untested)
                added["characteristics"] += section["characteristics"]
            cases += untested
    kept = {name: value for name, value in section.items() if name != "runs"}
    return (
        kept
        | added
        | {"left_out": _left_out_rows(cases), "notes": [*section["notes"], *notes.texts]}
    )

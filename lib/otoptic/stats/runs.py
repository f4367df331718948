"""The `models` and `splits` tables, from the files beside a training run's predictions."""

from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from otoptic.errors import InputError, reporting
from otoptic.files import natural_key
from otoptic.stats.arrays import Row
from otoptic.stats.reading.sources import TableSource
from otoptic.stats.results import Notes
from otoptic.tables import read_table


class _Network(msgspec.Struct):
    backbone: str | None = None


class _Input(msgspec.Struct):
    size: list[int] | None = None


class _Card(msgspec.Struct):
    """The part of a model card that a report quotes."""

    network: _Network = msgspec.field(default_factory=_Network)
    input: _Input = msgspec.field(default_factory=_Input)
    recipe: dict[str, Any] = {}
    seed: int | None = None
    parameters: int | None = None
    multiply_adds: int | None = None
    versions: dict[str, str] = {}


def _model_rows(run: Path) -> list[Row]:
    paths = sorted(run.glob("fold-*/card.json"), key=natural_key)
    if not paths:
        return []
    try:
        card = msgspec.json.decode(paths[0].read_bytes(), type=_Card)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"not a model card ({error})", paths[0]) from error
    weights = paths[0].with_name("model.onnx")
    row = {
        "recipe": card.recipe.get("name"),
        "backbone": card.network.backbone,
        "input_size": card.input.size,
        "parameters": card.parameters or None,
        "multiply_adds": card.multiply_adds or None,
        "file_mb": weights.stat().st_size / 1e6 if weights.exists() else None,
        "folds": len(paths),
        "seed": card.seed,
        "versions": card.versions,
        "settings": card.recipe,
    }
    return [row]


def _split_rows(run: Path) -> list[Row]:
    if not (run / "splits.csv").exists():
        return []
    table = read_table(run / "splits.csv")
    group = table.find("group")
    counts = table.frame.group_by(fold=table.require("fold"), part=table.require("set")).agg(
        cases=pl.col(table.require("case")).n_unique(),
        groups=pl.col(group).drop_nulls().n_unique().replace(0, None) if group else pl.lit(None),
    )
    order = {"train": "0", "validation": "1", "test": "2"}
    rows = counts.fill_null("").to_dicts()
    return sorted(rows, key=lambda r: (natural_key(r["fold"]), order.get(r["part"], r["part"])))


def run_rows(sources: list[TableSource], notes: Notes) -> tuple[list[Row], list[Row]]:
    """Damage to these files costs a description, not the statistics."""
    models: list[Row] = []
    splits: list[Row] = []
    for name, run in dict.fromkeys((each.name, each.run) for each in sources if each.run):
        for rows, read in ((models, _model_rows), (splits, _split_rows)):
            with reporting(run, lambda error: notes.add(str(error))):
                rows += ({"name": name} | row for row in read(run))
    return models, splits

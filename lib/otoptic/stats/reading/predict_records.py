"""The records of `predict`, as the predictions table that `predict --csv` makes of them."""

from dataclasses import replace

import polars as pl

from otoptic.tables import Table
from otoptic.tables.vocabulary import patient_column

_SCORES = "scores."


def as_predictions(table: Table) -> Table:
    """Any other table is returned as it is."""
    frame = table.frame
    classes = [c.removeprefix(_SCORES) for c in frame.columns if c.startswith(_SCORES)]
    if not (classes and {"case", "prediction", "folds"} <= set(frame.columns)):
        return table
    several_labels = frame["prediction"].str.starts_with("[").all()
    # Two classes come as negative, positive.
    scored = classes[1:] if len(classes) == 2 and not several_labels else classes
    trained_on = pl.col("trained_on") == "True" if "trained_on" in frame else pl.lit(False)
    own_set = pl.coalesce(pl.col("^set$"), pl.lit("test"))
    columns = {
        "fold": pl.col("folds").str.extract(r"^\[(\d+)\]\s*$"),
        "set": pl.when(trained_on).then(pl.lit("train")).otherwise(own_set),
        "group": pl.col(
            table.find("group", patient_column(table.frame.columns) or "scan") or "case"
        ),
    } | {f"p_{name}": pl.col(_SCORES + name) for name in scored}
    others = pl.exclude("^(p_|scores\\.).*$", "fold", "set", "group")
    return replace(table, frame=frame.select(others, **columns))

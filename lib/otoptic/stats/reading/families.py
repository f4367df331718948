"""Raters that take several columns: one for each class, or for each label."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from otoptic.stats.reading.columns import (
    CALL,
    SCORE,
    Columns,
    Output,
    holds,
    is_named,
    is_number,
    names_a_call,
)
from otoptic.tables import Table, predictions
from otoptic.tables.classes import all_yes_no
from otoptic.tables.names import all_named


def own_output(table: Table) -> Output:
    """The model of a predictions table, whose schema leaves nothing to find out."""

    def starting(prefix: str) -> Columns:
        return {c.removeprefix(prefix): c for c in table.frame.columns if c.startswith(prefix)}

    decided: Columns = {None: "prediction"} if "prediction" in table.frame else {}
    return Output(None, starting(predictions.SCORE), starting(predictions.PREDICTION) or decided)


def _by_prefix(free: Sequence[str], classes: Collection[str]) -> dict[str, Columns]:
    """Columns such as `vgg_normal` and `vgg_effusion_prob`, by what precedes their class."""
    spelled = {name.casefold().replace("_", " "): name for name in classes}
    families: dict[str, Columns] = defaultdict(dict)
    for column in free:
        bare = re.sub(
            r"[ .](prob|proba|probability|score)$", "", column.lower().replace("_", " ").rstrip(")")
        )
        if ending := max(filter(bare.endswith, spelled), key=len, default=None):
            prefix = column[: len(bare) - len(ending)].rstrip("_. -:(")
            families[prefix][spelled[ending]] = column
    return families


def _sum_to_one(table: Table, columns: Collection[str]) -> bool:
    if any(not is_number(table.samples[column][0]) for column in columns):
        return False
    total = np.sum([table.numbers(column) for column in columns], axis=0)
    return any(np.allclose(total[np.isfinite(total)], whole, rtol=0.02) for whole in (1, 100))


def class_outputs(table: Table, free: Sequence[str], classes: Collection[str]) -> list[Output]:
    """The raters with a column for each class, or with a `p_<class>` for some."""
    numbered = all(map(is_number, classes)) or all_yes_no(classes)
    outputs = []
    for prefix, columns in _by_prefix(free, classes).items():
        generic = is_named(prefix, SCORE)
        if not generic and not len(columns) == len(classes) > 1:
            continue
        # The others with this prefix score classes that no case has, if all of them add up.
        others = [c for c in free if c.startswith(f"{prefix}_") and c not in columns.values()]
        if generic and others and _sum_to_one(table, [*columns.values(), *others]):
            columns |= {column.removeprefix(f"{prefix}_"): column for column in others}
        elif (
            numbered and len(columns) + len(others) > 1 and not _sum_to_one(table, columns.values())
        ):
            continue  # `score_0` and `score_1` are two models
        outputs.append(Output(None if generic else prefix or None, columns))
    calls = [c for c in free if names_a_call(c) and holds(table, c, classes) == "calls"]
    if len(outputs) == len(calls) == 1:
        return [replace(outputs[0], calls={None: calls[0]})]
    return outputs


def label_outputs(free: Sequence[str], labels: Collection[str]) -> list[Output]:
    """The raters with a column for each of several labels."""
    families = {p: c for p, c in _by_prefix(free, labels).items() if len(c) == len(labels)}
    called, scored = all_named(families, CALL), all_named(families, SCORE)
    calls = families.pop(called[0]) if called else {}
    outputs = []
    if scored:
        outputs.append(Output(None, families.pop(scored[0]), calls))
    elif calls:
        outputs.append(Output(None, calls))
    return outputs + [Output(prefix or None, columns) for prefix, columns in families.items()]

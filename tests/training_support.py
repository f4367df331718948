"""Small training runs on phantoms, in this process."""

import csv

import numpy as np

from otoptic.training import CohortOptions, SplitOptions, load_recipe, make_plan, train

TINY = ("backbone=tiny", "size=[32,32]")
# The tiny backbone starts from random weights, so to learn anything all of it has to train.
LEARNING = (*TINY, "frozen=0", "train_batch_norm=true", "learning_rate=0.005", "batch_size=8")


def plan_of(name, table, *settings, folds=1, seed=0, splits=None, **cohort):
    recipe = load_recipe(name, settings)
    options = CohortOptions(**{"label": recipe.data.label, "bands": recipe.data.bands} | cohort)
    inputs = table if isinstance(table, list) else [table]
    return make_plan(recipe, inputs, options, splits or SplitOptions(folds, 0.2, seed), seed)


def trained(plan, folder, **options):
    """The run's record."""
    return list(train(plan, folder, **options))[-1]


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def scores_of(rows):
    return np.array([[float(row[name]) for name in row if name[:2] == "p_"] for row in rows])


def contents(folder):
    """Every visible file's bytes."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path: (folder / path).read_bytes() for path in paths if not str(path).startswith(".")}

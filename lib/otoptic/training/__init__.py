"""Recipes, labelled data, splits, fitting and model folders.

`train(make_plan(load_recipe("quick"), ["labels.csv"]), "run")` does what `train-cnn` does.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from otoptic.training.cohort import CohortOptions, load_cohort
    from otoptic.training.plan import Plan, make_plan
    from otoptic.training.recipe import Recipe
    from otoptic.training.recipe_files import load_recipe, recipe_names
    from otoptic.training.runs import train
    from otoptic.training.splits import SplitOptions, make_splits

__all__ = [
    "CohortOptions",
    "Plan",
    "Recipe",
    "SplitOptions",
    "load_cohort",
    "load_recipe",
    "make_plan",
    "make_splits",
    "recipe_names",
    "train",
]

_HOMES = {
    "CohortOptions": "cohort",
    "Plan": "plan",
    "Recipe": "recipe",
    "SplitOptions": "splits",
    "load_cohort": "cohort",
    "load_recipe": "recipe_files",
    "make_plan": "plan",
    "make_splits": "splits",
    "recipe_names": "recipe_files",
    "train": "runs",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

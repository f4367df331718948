from otoptic.cohort.loading import CohortOptions, load_cohort
from otoptic.cohort.splits import SplitOptions, make_splits

from .plan import Plan, make_plan
from .recipe import Recipe
from .recipe_files import load_recipe, recipe_names
from .released import convert_released
from .runs import train

__all__ = [
    "CohortOptions",
    "Plan",
    "Recipe",
    "SplitOptions",
    "convert_released",
    "load_cohort",
    "load_recipe",
    "make_plan",
    "make_splits",
    "recipe_names",
    "train",
]

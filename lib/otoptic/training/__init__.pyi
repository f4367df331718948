from .frozen.check import Check, check_cohort
from .plan import CohortOptions, Plan, SplitOptions, load_cohort, make_plan, make_splits
from .recipe import Recipe
from .recipe_files import load_recipe, recipe_names
from .released import convert_released
from .runs import train

__all__ = [
    "Check",
    "CohortOptions",
    "Plan",
    "Recipe",
    "SplitOptions",
    "check_cohort",
    "convert_released",
    "load_cohort",
    "load_recipe",
    "make_plan",
    "make_splits",
    "recipe_names",
    "train",
]

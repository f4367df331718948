"""All that decides a run's result, settled before the first epoch."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from otoptic.cohort.loading import Cohort, CohortOptions, load_cohort
from otoptic.cohort.splits import Fold, SplitOptions, Splits, make_splits, regrouped
from otoptic.errors import Source, UsageError
from otoptic.files import content_hash
from otoptic.nets.specs import BACKBONES
from otoptic.records import to_json
from otoptic.tables.inputs import Inputs
from otoptic.training.card import Card
from otoptic.training.orientation import kept_upright, tells_sides
from otoptic.training.preprocess import resolve_input, slice_thickness_mm
from otoptic.training.recipe import DataSpec, Recipe


@dataclass(frozen=True)
class Plan:
    """A recipe, its input settled from the data, with the data and its splits.

    `make_plan` makes one from its parameters, and `train` carries it out.

    Example:
        print(plan.cohort.classes, len(plan.splits.folds))
    """

    recipe: Recipe
    cohort: Cohort
    splits: Splits
    seed: int = 0
    weights: Path | None = None

    @cached_property
    def fingerprint(self) -> str:
        """Equal for plans that train the same models, so that one can finish the other's run."""
        # The recipe's `data` only gave defaults for the cohort and splits, which count themselves.
        recipe = msgspec.structs.replace(self.recipe, name="", description="", data=DataSpec())
        parts = [
            msgspec.to_builtins(recipe),
            [self.seed, self.weights and content_hash(self.weights), self.splits.validation_drawn],
            [self.cohort.classes, list(self.cohort.keys), self.cohort.truth.tolist()],
            [[fold.train, fold.validation, fold.tests] for fold in self.splits.folds],
        ]
        return hashlib.sha256(to_json(parts)).hexdigest()[:16]

    @cached_property
    def card(self) -> Card:
        """What the cards of all folds share."""
        return Card(
            task=self.cohort.task,
            classes=tuple(self.cohort.classes),
            network=self.recipe.network,
            input=self.recipe.input,
            views=self.recipe.views,
            labels=tuple(self.cohort.labels),
            merge=self.cohort.labelling.merge,
            bands=self.cohort.labelling.bands,
            recipe=msgspec.to_builtins(self.recipe),
            seed=self.seed,
            weights=self._weights_origin(),
        )

    @cached_property
    def slices_mm(self) -> np.ndarray:
        """Each record's slice thickness; 0 where there is none."""
        return np.array([slice_thickness_mm(record) for record in self.cohort.records])

    def _weights_origin(self) -> dict[str, str]:
        backbone = BACKBONES[self.recipe.network.backbone]
        if self.weights:
            return {"file": content_hash(self.weights)}
        if backbone.keras_name:
            return {"keras.applications": backbone.keras_name}
        return {each.repository: each.revision for each in backbone.checkpoints}

    def folds(self, number: int | None = None) -> Sequence[Fold]:
        """All the folds, or only the one with this number."""
        folds = self.splits.folds
        if number is not None and not 1 <= number <= len(folds):
            raise UsageError(f"--fold counts from 1 to {len(folds)}; got {number}")
        return folds if number is None else [folds[number - 1]]


def make_plan(
    recipe: Recipe,
    inputs: Inputs,
    cohort: CohortOptions | None = None,
    splits: SplitOptions | None = None,
    seed: int = 0,
    weights: Source | None = None,
    *,
    dry_run: bool = False,
) -> Plan:
    """Read and check the data, and split it. Options left out are the recipe's.

    Args:
        recipe: From `load_recipe`.
        inputs: A table, a folder, records, or a pandas or polars frame; or any iterable of them.
        cohort: Which records to keep, and how to label them.
        splits: How to split them.
        seed: Of everything random, the splits included unless they have their own.
        weights: A file of the backbone's pretrained weights, for use offline.
        dry_run: Only check labels, options and splits, as in `load_cohort`. That plan cannot train.

    Example:
        plan = make_plan(load_recipe("quick"), "labels.csv", splits=SplitOptions(folds=3))
    """
    data, cohort, splits = recipe.data, cohort or CohortOptions(), splits or SplitOptions()
    if weights:
        Path(weights).stat()
    cohort = replace(cohort, label=cohort.label or data.label, bands=cohort.bands or data.bands)
    if splits.folds is None and not splits.column:
        splits = replace(splits, folds=data.folds)
    if splits.validation_fraction is None:
        splits = replace(splits, validation_fraction=data.validation_fraction)
    if splits.seed is None:
        splits = replace(splits, seed=seed)
    loaded = load_cohort(inputs, cohort, dry_run=dry_run)
    if tells_sides(loaded.labels, loaded.classes):
        recipe = kept_upright(recipe)
    if not dry_run:
        settled = resolve_input(recipe.input, recipe.network, loaded.records)
        recipe = msgspec.structs.replace(recipe, input=settled)
    made = make_splits(loaded, splits)
    weights_file = Path(weights) if weights else None
    return Plan(recipe, regrouped(loaded, made.groups), made, seed, weights_file)

"""Left against right: the label that a mirror image or a half turn makes untrue."""

import logging
from collections.abc import Sequence

from msgspec.structs import replace

from otoptic.regions import SIDES
from otoptic.tables.names import find_name
from otoptic.tables.vocabulary import side_of
from otoptic.training.recipe import Recipe

log = logging.getLogger(__name__)

_MOST_TILT_DEG = 30  # beyond any of the papers' turns, and well short of losing which way is up


def tells_sides(labels: Sequence[str], classes: Sequence[str]) -> bool:
    """Whether the classes are left and right, by their spelling or by their column's name."""
    named = find_name([*labels, *classes], "side", "laterality")
    return bool(named) or {side_of(name) for name in classes} == set(SIDES)


def kept_upright(recipe: Recipe) -> Recipe:
    """The recipe without its mirror images, and without its turns beyond a tilt."""
    augment = replace(
        recipe.augment,
        rotations_deg=_tilts(recipe.augment.rotations_deg),
        max_rotation_deg=min(recipe.augment.max_rotation_deg, float(_MOST_TILT_DEG)),
        flip_left_right=False,
        flip_up_down=False,
    )
    views = replace(recipe.views, rotations_deg=_tilts(recipe.views.rotations_deg), flip=False)
    training = replace(recipe.training, mirror=False)
    upright = replace(recipe, augment=augment, views=views, training=training)
    if upright != recipe:
        message = "the label is a side, so no input is mirrored, or turned by over %d degrees"
        log.info(message, _MOST_TILT_DEG)
    return upright


def _tilts(rotations_deg: Sequence[float]) -> tuple[float, ...]:
    return tuple(turn for turn in rotations_deg if min(turn % 360, -turn % 360) <= _MOST_TILT_DEG)

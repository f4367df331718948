"""Finding photographs that show the same thing, so that they stay on one side of a split.

Two measures come from a thumbnail. *Texture* is the fine pattern, which only copies and
neighbouring video frames share. *Look* is layout and colour, which views of one ear share, but
which strangers can share too. Both are correlations after the cohort's mean is taken away, so the
camera's rim and tint do not count.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

COPY_TEXTURE = 0.6
SIMILAR_LOOK = 0.5
THUMBNAIL_PX = 96

_NEIGHBOURS = 12
_SEARCH_DIMENSIONS = 256
_BLOCK = 256
_LOOK_PARTS = np.cumsum([12 * 12 * 3, 20 * 20])  # layout, then shapes, then colours


@dataclass(frozen=True)
class Fingerprint:
    look: np.ndarray  # (2, values): the picture, then its mirror image
    texture: np.ndarray


@dataclass(frozen=True)
class Links:
    copies: np.ndarray  # (pairs, 2) of indices
    similar: np.ndarray  # the same, most alike first


def fingerprint(rgb: np.ndarray) -> Fingerprint:
    side = (THUMBNAIL_PX, THUMBNAIL_PX)
    small = cv2.resize(rgb, side, interpolation=cv2.INTER_AREA)
    lab = cv2.cvtColor(small, cv2.COLOR_RGB2Lab).astype(np.float32)
    light = np.log(lab[..., 0] + 20)
    colours = cv2.calcHist([lab], [0, 1, 2], None, [8, 12, 12], [0, 256, 104, 184, 104, 184])
    layout, shapes = _shrunk(lab, 12), _shrunk(_band(light, 2, 6), 20)
    shares = np.sqrt(colours.reshape(1, -1)).repeat(2, axis=0)
    # Saturating the contrast stops a few strong edges, such as the rim, from deciding.
    texture = np.tanh(_shrunk(_band(light, 1, 2.5), 48) / 0.003)
    return Fingerprint(np.hstack([layout, shapes, shares]).astype("f2"), texture.astype("f2"))


def _band(light: np.ndarray, fine_px: float, coarse_px: float) -> np.ndarray:
    return cv2.GaussianBlur(light, (0, 0), fine_px) - cv2.GaussianBlur(light, (0, 0), coarse_px)


def _shrunk(picture: np.ndarray, side_px: int) -> np.ndarray:
    small = cv2.resize(picture, (side_px, side_px), interpolation=cv2.INTER_AREA)
    return np.stack([small.ravel(), small[:, ::-1].ravel()])


def find_links(prints: Sequence[Fingerprint]) -> Links:
    """The pairs that are copies, mirrored or not, and those that merely look alike."""
    if len(prints) < 3:  # two pictures are always opposite sides of their mean
        return Links(np.empty((0, 2), int), np.empty((0, 2), int))
    look = np.stack([each.look for each in prints])
    texture = np.stack([each.texture for each in prints])
    for part in [*np.split(look, _LOOK_PARTS, axis=2), texture]:
        _standardise(part)
    pairs, looks, textures = map(np.concatenate, zip(*_candidates(look, texture), strict=True))
    order = np.argsort(-looks, kind="stable")
    similar = order[looks[order] > SIMILAR_LOOK]
    return Links(pairs[similar[textures[similar] > COPY_TEXTURE]], pairs[similar])


def _standardise(values: np.ndarray) -> None:
    """In place: take away the cohort's mean, and scale each picture's values to length 1."""
    mean = values[:, 0].mean(axis=0, dtype=np.float32)
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK] - mean
        block /= np.linalg.norm(block, axis=2, keepdims=True) + 1e-6
        values[start : start + _BLOCK] = block


def _candidates(look: np.ndarray, texture: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    """Each picture's nearest neighbours, found in a random projection and then measured exactly."""
    shape = (look.shape[2], _SEARCH_DIMENSIONS)
    projection = np.random.default_rng(0).standard_normal(shape, np.float32)
    blocks = np.array_split(np.arange(len(look)), -(-len(look) // _BLOCK))
    short = np.concatenate([look[block].astype("f4") @ projection for block in blocks])
    count = min(_NEIGHBOURS, len(look) - 1)
    short /= np.linalg.norm(short, axis=2, keepdims=True) + 1e-6
    found: list[tuple[np.ndarray, ...]] = []
    for block in blocks:
        for mirrored in (0, 1):
            nearness = short[block, mirrored] @ short[:, 0].T
            nearness[np.arange(len(block)), block] = -np.inf
            others = np.argpartition(nearness, -count, axis=1)[:, -count:]
            looks, textures = (
                np.einsum("id,ikd->ik", v[block, mirrored], v[others, 0], dtype="f4").ravel()
                for v in (look, texture)
            )
            pairs = np.column_stack([block.repeat(count), others.ravel()])
            found.append((pairs, looks / (len(_LOOK_PARTS) + 1), textures))
    return found

"""Drawn corneas and small volumes, each with planted lesions and a mask of them."""

from collections.abc import Collection
from pathlib import Path

import cv2
import numpy as np

from otoptic.errors import Source
from otoptic.files import write_bytes
from otoptic.images import write_image
from otoptic.regions import array_bytes
from otoptic.tables import write_csv

FINDINGS = ("bacteria", "fungi", "amoeba")
SITES = ("north", "north", "north", "south", "east")

_COLOURS = {"bacteria": (235, 215, 110), "fungi": (240, 240, 245), "amoeba": (120, 200, 215)}


def draw_cornea(
    rng: np.random.Generator, findings: Collection[str], size_px: int = 128
) -> tuple[np.ndarray, np.ndarray]:
    """An eye, and where its lesions are: a yellow disc, a feathery patch, a pale ring."""
    y, x = np.mgrid[-1 : 1 : size_px * 1j, -1 : 1 : size_px * 1j].astype(np.float32)
    y, x = y + rng.uniform(-0.12, 0.12), x + rng.uniform(-0.12, 0.12)
    radius = np.hypot(x, y) / rng.uniform(0.72, 0.88)
    picture = np.full((size_px, size_px, 3), rng.uniform((190, 140, 135), (225, 185, 180)))
    _paint(picture, _soft(1 - radius), rng.uniform((50, 35, 20), (120, 100, 90)))
    _paint(picture, _soft(rng.uniform(0.22, 0.36) - radius), (15, 12, 14))
    fibres = cv2.resize(rng.normal(0, 0.07, (24, 24)), (size_px, size_px))
    picture *= 1 + fibres[..., None]
    mask = np.zeros((size_px, size_px), bool)
    start = rng.uniform(0, 2 * np.pi)
    for index, finding in enumerate(findings):
        angle, reach = start + 2.1 * index, rng.uniform(0.3, 0.45)
        dx, dy = x - reach * np.cos(angle), y - reach * np.sin(angle)
        distance = np.hypot(dx, dy) / rng.uniform(0.24, 0.32)
        if finding == "fungi":
            distance *= 1 + _feathers(np.arctan2(dy, dx), start)
        cover = _soft(1 - distance) * (_soft(distance - 0.5) if finding == "amoeba" else 1)
        _paint(picture, cover * rng.uniform(0.65, 0.95), _COLOURS[finding])
        mask |= distance < 1
    picture = picture * rng.uniform(0.85, 1.1) + rng.normal(0, 3, picture.shape)
    return picture.clip(0, 255).astype(np.uint8), mask


def _feathers(angles: np.ndarray, start: float) -> np.ndarray:
    """A ragged edge that no two patches share, or they would be taken for copies."""
    phases = np.random.default_rng(int(start * 1e9)).uniform(0, 2 * np.pi, 4)
    waves = zip((7, 8, 10, 11), phases, strict=True)
    return 0.11 * np.sum([np.sin(lobes * angles + phase) for lobes, phase in waves], axis=0)


def _soft(depth: np.ndarray) -> np.ndarray:
    return np.clip(depth * 12 + 0.5, 0, 1)


def _paint(picture: np.ndarray, cover: np.ndarray, colour: Collection[float]) -> None:
    picture += cover[..., None] * (np.array(colour) - picture)


def write_photos(folder: Source, count: int, seed: int = 0, size_px: int = 128) -> Path:
    """Write corneas, two to a patient, and return their table of labels.

    `label` is the main organism, and the three findings may also occur together. Sex and age
    leave no trace in the pictures.
    """
    rng, rows = np.random.default_rng(seed), []
    for index in range(count):
        patient, main = index // 2, FINDINGS[index % 2]
        person = np.random.default_rng([seed, patient])
        findings = [main, *(["amoeba"] if patient % 3 == 0 else [])]
        picture, mask = draw_cornea(rng, findings, size_px)
        write_image(Path(folder, f"images/eye{index:03}.png"), picture)
        write_image(Path(folder, f"masks/eye{index:03}.png"), mask * np.uint8(255))
        rows.append(
            {
                "image": f"images/eye{index:03}.png",
                "mask": f"masks/eye{index:03}.png",
                "patient": f"p{patient:03}",
                "site": SITES[patient % len(SITES)],
                "sex": ("female", "male")[patient % 2],
                "age": (5, 20, 42, 66)[patient // 2 % 4] + person.integers(12),
                "label": "fungal" if main == "fungi" else "bacterial",
            }
            | {finding: int(finding in findings) for finding in FINDINGS}
        )
    return write_csv(Path(folder, "labels.csv"), rows)


def draw_volume(
    rng: np.random.Generator, lesion: bool, side: int = 32
) -> tuple[np.ndarray, np.ndarray]:
    """Mottled tissue as uint8, with or without a bright ball, and the ball's mask."""
    grid = np.moveaxis(np.indices((side,) * 3), 0, -1) / side
    distance = np.linalg.norm(grid - rng.uniform(0.28, 0.72, 3), axis=-1)
    mask = (distance < rng.uniform(0.18, 0.24)) & lesion
    voxels = rng.normal(rng.uniform(70, 90), 15, mask.shape) + 110 * mask
    return voxels.clip(0, 255).astype(np.uint8), mask


def write_volumes(folder: Source, count: int, seed: int = 0, side: int = 32) -> Path:
    """Write volumes, every second one with a lesion, and return their table of labels."""
    rng, rows = np.random.default_rng(seed), []
    for index in range(count):
        row = {"image": f"volumes/v{index:03}.npy", "mask": f"masks/v{index:03}.npy"}
        for name, array in zip(row.values(), draw_volume(rng, bool(index % 2), side), strict=True):
            write_bytes(Path(folder, name), array_bytes(array))
        rows.append(row | {"label": ("normal", "lesion")[index % 2]})
    return write_csv(Path(folder, "labels.csv"), rows)

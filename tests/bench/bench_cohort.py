"""How train-cnn's own work grows with the cohort: checking, duplicates, splits, caches and tables.

The backbone is the tiny one, as a real one only adds a fixed cost for each photograph.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from harness import LARGE, row, time_process
from otoptic.images import write_image
from otoptic.parallel import ordered_map
from otoptic.phantoms.photos import FINDINGS, draw_cornea
from otoptic.tables import write_csv


def write_photograph(folder, number):
    """Every hundredth is of 12 megapixels."""
    label = FINDINGS[number % 2]
    picture, _ = draw_cornea(np.random.default_rng(number), [label], 96)
    size = (320, 320) if number % 100 else (4000, 3000)
    image = write_image(folder / f"{number}.jpg", cv2.resize(picture, size))
    return {"image": image, "label": label, "patient": number // 2}


def main(folder):
    counts = (2000, 20_000) if LARGE else (2000,)
    rows = list(ordered_map(lambda number: write_photograph(folder, number), range(counts[-1])))
    for count in counts:
        table = write_csv(folder / f"{count}.csv", rows[:count])
        command = ["train-cnn", "quick", table, "--set=backbone=tiny", "-o", folder / f"run{count}"]
        row(f"quick with the tiny backbone, {count:,} photographs", time_process(command, 1))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))

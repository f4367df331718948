"""Finding copies: how many planted ones are found, and how the cost grows with the cohort.

The growth is that of all train-cnn's own work: reading, copies, splits, caches and tables. Its
backbone is the tiny one, as a real one only adds a fixed cost for each photograph.
"""

import io
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from harness import DATA, LARGE, row, time_call, time_process
from otoptic.images import write_image
from otoptic.parallel import ordered_map
from otoptic.tables import read_table, write_csv
from otoptic.training import load_cohort

COPY_EVERY = 50
# Each set, its first photograph that did not help to set the limits, and the copies to plant.
PLANTED = ("fundus", 600, 360), ("ulcers", 176, 174), ("keratitis", 30, 28), ("eardrums", 0, 180)


def turned(image, rng):
    return image.rotate(rng.uniform(5, 355), Image.BILINEAR, expand=bool(rng.integers(2)))


def flipped(image, rng):
    return image.transpose(int(rng.integers(7)))


def cropped(image, rng):
    kept = rng.uniform(0.6, 0.9, 2) * image.size
    corner = rng.uniform(0, image.size - kept)
    return image.crop(np.int_([*corner, *corner + kept]).tolist())


def recoloured(image, rng):
    if rng.random() < 0.2:
        return image.convert("L").convert("RGB")
    shares = (np.asarray(image) / 255) ** rng.uniform(0.7, 1.4) * rng.uniform(0.75, 1.25, 3)
    tinted = Image.fromarray(np.uint8(255 * shares.clip(0, 1)))
    return ImageEnhance.Color(tinted).enhance(rng.uniform(0.5, 1.5))


def compressed(image, rng):
    shrunk = np.int_(rng.uniform(0.5, 1) * np.array(image.size)).tolist()
    small = image.resize((224, 224) if rng.random() < 0.3 else shrunk)
    small.save(buffer := io.BytesIO(), "JPEG", quality=int(rng.integers(40, 80)))
    return Image.open(buffer)


def all_at_once(image, rng):
    image = ImageOps.mirror(image) if rng.integers(2) else image
    image = image.rotate(rng.uniform(0, 360), Image.BILINEAR)
    margins = np.int_(rng.uniform(0, 0.12) * np.array(image.size)).tolist()
    return recoloured(ImageOps.crop(image, tuple(margins)), rng)


CHANGES = turned, flipped, cropped, recoloured, compressed, all_at_once


def planted(folder, name, first, count):
    """Copy some photographs from the `first` on, and group them all without names or ids."""
    rows, rng = read_table(DATA / name / "labels.csv").records(), np.random.default_rng(1)
    paths = [DATA / name / each["image"] for each in rows]
    originals = first + rng.permutation(len(rows) - first)[:count]
    for number, original in enumerate(originals):
        paths.append(folder / f"{name}-{number}.jpg")
        image = Image.open(paths[original]).convert("RGB")
        CHANGES[number % len(CHANGES)](image, rng).save(paths[-1], quality=88)
    records = [{"case": n, "image": path, "label": n % 2} for n, path in enumerate(paths)]
    cohorts = []
    timing = time_call(lambda: cohorts.append(load_cohort(records)), 1)
    groups = cohorts[0].groups
    found = f"{(groups[len(rows) :] == groups[originals]).sum()} of {count} copies found"
    if "patient_id" in rows[0]:
        patients = np.array([each["patient_id"] for each in rows])
        members = (set(patients[groups[: len(rows)] == group]) for group in set(groups))
        joined = {patient for each in members if len(each) > 1 for patient in each}
        found += f"; {len(joined)} of {len(set(patients))} patients joined"
    row(f"grouping {len(paths):,} photographs of {name}", timing, target=found)


def write_photograph(folder, number):
    """Mottled pictures, of which every fiftieth is a turned and cropped copy of the one before."""
    original = number - (number % COPY_EVERY == 1)
    rng = np.random.default_rng(original)
    layers = [rng.uniform(0, 255, (side, side, 3)) for side in (4, 12, 40)]
    layers = [cv2.resize(layer, (160, 160), interpolation=cv2.INTER_CUBIC) for layer in layers]
    image = Image.fromarray(np.uint8(np.mean(layers, axis=0).clip(0, 255)))
    if original != number:
        image = ImageOps.crop(image.rotate(rng.uniform(0, 360), Image.BILINEAR), 12)
    path = write_image(folder / f"{number}.jpg", np.asarray(image))
    return {"image": path.name, "label": original % 3 % 2}


def growth(folder, counts):
    rows = list(ordered_map(lambda number: write_photograph(folder, number), range(counts[-1])))
    for count in counts:
        table, run = write_csv(folder / f"{count}.csv", rows[:count]), folder / f"run{count}"
        tiny = ["--set=backbone=tiny", "--set=size=[32,32]"]
        timing = time_process(["train-cnn", "quick", table, *tiny, "-o", run], 1)
        groups = read_table(run / "splits.csv").frame["group"].to_numpy()[:count]
        found = (groups[::COPY_EVERY] == groups[1::COPY_EVERY]).sum()
        strangers = count - found - len(set(groups))
        result = f"{found} of {count // COPY_EVERY} copies found; {strangers} strangers joined"
        row(f"quick with the tiny backbone, {count:,} photographs", timing, target=result)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        if DATA:
            for task in PLANTED:
                planted(Path(scratch), *task)
        growth(Path(scratch), (5000, 50_000) if LARGE else (5000,))

"""Training beside plain Keras and PyTorch. Arguments choose keratitis or one of EPOCH_SIZES."""

import csv
import os
import platform
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from harness import DATA, LARGE, Timing, row, time_process
from otoptic.phantoms.photos import write_photos
from otoptic.stats import auc
from otoptic.tables import write_csv

PEERS = [sys.executable, str(Path(__file__).with_name("training_peers.py"))]
TORCH_PYTHON = os.environ.get("TORCH_PYTHON", sys.executable)
CPU_ONLY = {"CUDA_VISIBLE_DEVICES": ""}
EPOCH_SIZES = {  # inputs, batch, one input
    "com-3d": (256, 4, (150, 150, 32)),
    "otoxnet": (4096, 64, (224, 224)),
    "com-3d-small": (16, 4, (32, 32, 16)),
    "otoxnet-small": (32, 16, (64, 64)),
}


def read(table):
    with table.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_table(folder, examples, training, validation):
    parts = ["train"] * training + ["validation"] * validation + ["test"] * 2
    rows = [
        {"image": str(image), "label": label, "part": part}
        for (image, label), part in zip(examples, parts, strict=False)
    ]
    return write_csv(folder / "parts.csv", rows)


def photographs(folder, count, real):
    """(path, 0 or 1), alternating: cataract in one eye per patient, or else phantoms."""
    if not real:
        rows = read(write_photos(folder, count, size_px=224))
        return [(folder / row["image"], int(row["label"] == "fungal")) for row in rows]
    eyes = {row["patient_id"]: row for row in read(DATA / "fundus/labels.csv")}.values()
    kinds = [[eye for eye in eyes if eye["cataract"] == label] for label in "01"]
    pairs = zip(*kinds, strict=False)
    return [(DATA / "fundus" / eye["image"], eye["cataract"]) for pair in pairs for eye in pair]


def keratitis(folder):
    """Whole processes. The recipe's own 20 + 50 epochs with LARGE, and 6 + 15 without."""
    head, tune, batch, count, held = (20, 50, 32, 192, 96) if LARGE else (6, 15, 16, 96, 48)
    table = write_table(folder, photographs(folder, count + held + 2, DATA), count, held)
    settings = (f"phases.head.epochs={head}", f"phases.tune.epochs={tune}", f"batch_size={batch}")
    command = ["train-cnn", "keratitis-mobilenetv2", table, "--split-by", "part", "-o", "run"]
    command += [f"--set={setting}" for setting in settings]
    ours = time_process(command, 1, folder, CPU_ONLY)
    cases = read(folder / "run/validation.csv")
    our_auc = auc([case["truth"] == "1" for case in cases], [float(case["p_1"]) for case in cases])
    plain = shlex.join(map(str, [*PEERS, "keratitis_fit", table, head, tune, batch]))
    peer = time_process(f"{plain} > auc", 1, folder, CPU_ONLY)
    peer_auc = float((folder / "auc").read_text())
    row(
        f"keratitis-mobilenetv2, {count} {'fundus photographs' if DATA else 'phantoms'}, "
        f"{head} + {tune} epochs, CPU (validation AUC {our_auc:.3f})",
        ours,
        f"`model.fit` with augmentation layers (AUC {peer_auc:.3f})",
        peer,
        "2x, same AUC",
    )


def output_of(trainer, *arguments):
    python = TORCH_PYTHON if trainer == "torch_epoch" else sys.executable
    done = subprocess.run(
        [python, PEERS[1], trainer, *map(str, arguments)], capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout.strip()


def volumes(folder, count, shape):
    rng = np.random.default_rng(0)
    for index in range(count):
        np.save(folder / f"{index}.npy", rng.integers(-1000, 2000, shape, np.int16))
        yield folder / f"{index}.npy", index % 2


def processor():
    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    return named[1] if named else platform.processor()


def one_epoch(job, folder):
    """Input pipeline included. At the papers' sizes, on a CPU with only two batches; or `-small`,
    where the cost of starting an epoch shows."""
    name, device = job.removesuffix("-small"), output_of("device")
    count, batch, size = EPOCH_SIZES[job]
    if not device.startswith("GPU"):
        count, device = min(count, 2 * batch) if name == job else count, f"{device}, {processor()}"
    examples = (
        volumes(folder, count + 2, size)
        if name == "com-3d"
        else photographs(folder, count + 2, real=False)
    )
    table = write_table(folder, examples, count, 0)

    def timed(trainer):
        return Timing(float(output_of(trainer, name, table, size[0], batch)))

    job = f"{name}, one epoch of {count} at {'x'.join(map(str, size))}, {device}"
    ours = timed("our_epoch")
    row(job, ours, "eager PyTorch", timed("torch_epoch"), "faster")
    if LARGE or device.startswith("GPU"):
        row(job, ours, "float32 `fit`, SciPy rotation", timed("papers_epoch"), "3x on a GPU")


if __name__ == "__main__":
    for job in sys.argv[1:] or ("keratitis", *EPOCH_SIZES):
        with tempfile.TemporaryDirectory() as scratch:
            keratitis(Path(scratch)) if job == "keratitis" else one_epoch(job, Path(scratch))

"""`quick` beside a timm script on the same folds, and on CT. Arguments choose among the jobs;
`best` puts that recipe in the place of `quick`, for half an hour in all."""

import json
import os
import shlex
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from harness import DATA, LARGE, row, time_process
from otoptic.phantoms.photos import draw_volume, write_photos
from otoptic.tables import write_csv

PROBE = [os.environ.get("TORCH_PYTHON", sys.executable), Path(__file__).with_name("timm_probe.py")]
SCRIPT_BACKBONE = "convnext_tiny.fb_in22k"
TASKS = {
    "eardrums": ("label", ["--group", "ear"]),
    "ulcers": ("label", ["--positive", "flaky"]),
    "fundus": ("cataract,glaucoma,diabetic", []),
}
LOAD_KERAS = (
    "import sys, keras; model = keras.models.load_model(sys.argv[1])\n"
    "picture = keras.utils.load_img(sys.argv[2], target_size=model.input_shape[1:3])\n"
    "model.predict(keras.utils.img_to_array(picture)[None], verbose=0)"
)


def timed(folder, *command):
    """A command's time, and its last line of output."""
    timing = time_process(f"{shlex.join(map(str, command))} > output", 1, folder)
    return timing, (folder / "output").read_text().splitlines()


def trained(folder, recipe, table, *options):
    """The time of a run, and its figures. The backbone is converted first, as it is only once."""
    warm_up = (
        "import sys; from otoptic.training import load_recipe\n"
        "from otoptic.training.frozen.backbone import frozen_backbone\n"
        "from otoptic.training.preprocess import resolve_input\n"
        "recipe = load_recipe(sys.argv[1]); first = [{'case': 'first', 'image': sys.argv[2]}]\n"
        "shape = resolve_input(recipe.input, recipe.network, first).shape\n"
        "with frozen_backbone(recipe.network, shape): pass"
    )
    first = table.parent / table.read_text("utf-8-sig").splitlines()[1].split(",")[0]
    time_process([sys.executable, "-c", warm_up, recipe, first], 1)
    timing, lines = timed(folder, "train-cnn", recipe, table, *options, "-o", "run")
    figures = json.loads(lines[-1])["sets"]["test"]
    areas = ", ".join(f"{name} {area:.3f}" for name, area in figures["class_auc"].items())
    return (
        timing,
        f"{figures['cases']} cases, accuracy {figures['accuracy']:.3f}, AUC {areas}",
        first,
    )


def photographs(folder, recipe, task):
    labels, options = TASKS[task] if DATA else ("label", [])
    table = DATA / task / "labels.csv" if DATA else write_photos(folder, 400, size_px=400)
    ours, figures, first = trained(folder, recipe, table, "--label", labels, *options)
    job = f"{recipe}, {task if DATA else 'phantoms'}: {figures}"
    if recipe != "quick":
        row(job, ours, target="20 minutes")
        return
    peer, lines = timed(folder, *PROBE, SCRIPT_BACKBONE, table, "run/predictions.csv", labels)
    row(job, ours, f"timm script: {', '.join(lines)}", peer, ">= 2x")
    if task == "eardrums":
        new = folder / "new.jpg"
        new.write_bytes(first.read_bytes() + b"\0")
        keras = [sys.executable, "-c", LOAD_KERAS, "run/fold-1/backbone.keras", new]
        cold, loading = (
            time_process(["predict", "run", new], 3, folder),
            time_process(keras, 1, folder),
        )
        row("predict, one photograph, a quick run, cold", cold, "Keras script", loading, ">= 10x")


def vessels(folder, recipe):
    rows = []
    with np.load(DATA / "volumes/vesselmnist3d_64.npz") as saved:
        for part in ("train", "val", "test"):
            for voxels, label in zip(saved[f"{part}_images"], saved[f"{part}_labels"], strict=True):
                np.save(folder / f"{len(rows)}.npy", voxels)
                rows.append({"image": f"{len(rows)}.npy", "label": int(label[0]), "part": part})
    ours, figures, _ = trained(
        folder, recipe, write_csv(folder / "t.csv", rows), "--split-by", "part"
    )
    row(f"{recipe}, VesselMNIST3D at 64 voxels, official split: {figures}", ours, target="AUC 0.90")


def regions(folder, recipe):
    rng, rows = np.random.default_rng(0), []
    for number in range(200):
        small = draw_volume(rng, number % 2)[0].astype(np.int16) * 12 - 1000
        np.save(folder / f"{number}.npy", small.repeat(5, 0).repeat(5, 1)[5:-5, 5:-5])
        rows.append({"image": f"{number}.npy", "label": number % 2})
    ours, figures, _ = trained(folder, recipe, write_csv(folder / "t.csv", rows))
    row(f"{recipe}, synthetic regions of 150x150x32: {figures}", ours, target="3 minutes")


if __name__ == "__main__":
    recipe = "best" if "best" in sys.argv else "quick"
    public = ["ulcers", "vessels", *(["fundus"] if LARGE else [])] if DATA else []
    for job in [name for name in sys.argv[1:] if name != "best"] or [
        "eardrums",
        *public,
        "regions",
    ]:
        with TemporaryDirectory() as scratch:
            if job in TASKS:
                photographs(Path(scratch), recipe, job)
            else:
                {"vessels": vessels, "regions": regions}[job](Path(scratch), recipe)

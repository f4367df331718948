"""Train every recipe for a few steps the GPU's way, and compare what it scored with the CPU.

    python tests/gpu_check.py [--on-cpu] [RECIPE...]

Each recipe keeps its own backbone, on small phantoms. The fold's test scores, from Keras on the
GPU, must equal those that ONNX Runtime computes on the CPU from the saved model. `--on-cpu` takes
the same path without a card, with the tiny backbone.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from otoptic.errors import OtopticError
from otoptic.inference import PredictOptions, predict
from otoptic.nets.runtime import device_name, has_gpu, keras
from otoptic.phantoms.photos import write_photos, write_volumes
from otoptic.training import load_recipe, recipe_names
from training_support import TINY, plan_of, rows_of, scores_of, trained

TOLERANCE = 1e-3  # float32 agrees to about 1e-5; TF32 or float16 would not


def difference(name, photos, volumes, run, on_cpu):
    """The largest difference between a test score and the CPU's."""
    kind = load_recipe(name).input.kind
    settings = ["epochs=2", "repeats=1", "batch_size=8"]
    if on_cpu:
        settings += ["filters=[2]"] if kind == "volume" else TINY
    table = volumes if kind in ("volume", "slice") else photos
    trained(plan_of(name, table, *settings), run, accelerated=True)
    rows = rows_of(run / "predictions.csv")
    answers = list(predict(run, [row["image"] for row in rows], PredictOptions(engine="onnx")))
    if [row["unfamiliar"] for row in rows] != [str(answer["unfamiliar"]) for answer in answers]:
        raise OtopticError("the saved model declines other inputs than it did in training")
    on_device = scores_of(rows)
    on_host = np.array([list(answer["scores"].values()) for answer in answers])
    return np.abs(on_host[:, -on_device.shape[1] :] - on_device).max()


def main(names, on_cpu):
    if not (on_cpu or has_gpu()):
        sys.exit("gpu-check: Keras sees no GPU")
    print(f"Scores on {device_name()} against ONNX Runtime on the CPU")
    failed = []
    with TemporaryDirectory() as scratch:
        photos = write_photos(Path(scratch, "photos"), 48, size_px=224)
        volumes = write_volumes(Path(scratch, "volumes"), 24, side=32)
        for name in names:
            try:
                largest = difference(name, photos, volumes, Path(scratch, name), on_cpu)
                passed, result = largest <= TOLERANCE, f"largest difference {largest:.1e}"
            except OtopticError as error:
                passed, result = False, str(error)
            print(f"{name:<24}{'ok' if passed else 'FAILED':<8}{result}", flush=True)
            if not passed:
                failed.append(name)
            keras.utils.clear_session()
    if failed:
        sys.exit(f"gpu-check: failed: {', '.join(failed)}")


if __name__ == "__main__":
    chosen = [argument for argument in sys.argv[1:] if argument != "--on-cpu"]
    main(chosen or recipe_names(), on_cpu="--on-cpu" in sys.argv)

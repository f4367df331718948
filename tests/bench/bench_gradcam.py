"""gradcam with MobileNetV2 against pytorch-grad-cam, both from files to overlays and arrays."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from harness import LARGE, Timing, row, time_call, time_process
from photo_fixtures import write_model, write_photographs

COUNT, BATCH = 1000 if LARGE else 100, 10


def print_peer_time(photos, output):
    """Warm: the network is loaded and has run before the clock starts."""
    import timm
    import torch
    from pytorch_grad_cam import GradCAM
    from pytorch_grad_cam.utils.image import preprocess_image, show_cam_on_image

    network = timm.create_model("mobilenetv2_100", num_classes=4).eval()
    cam = GradCAM(network, [network.bn2])

    def explain(paths):
        for start in range(0, len(paths), BATCH):
            batch = {path.stem: cv2.imread(str(path)) for path in paths[start : start + BATCH]}
            inputs = [
                preprocess_image(cv2.resize(p[..., ::-1], (224, 224))) for p in batch.values()
            ]
            maps = cam(torch.cat(inputs), targets=None)
            for (stem, picture), small in zip(batch.items(), maps, strict=True):
                heat = cv2.resize(small, picture.shape[1::-1])
                np.save(output / f"{stem}.npy", heat)
                drawn = show_cam_on_image(picture.astype(np.float32) / 255, heat)
                cv2.imwrite(str(output / f"{stem}.png"), drawn)

    paths = sorted(photos.iterdir())
    explain(paths[:BATCH])
    print(time_call(lambda: explain(paths), repeats=1).seconds)


def main(folder):
    from otoptic.inference import gradcam

    model, photos = write_model(folder / "model"), write_photographs(folder / "photos", COUNT)
    maps = folder / "maps"
    row("gradcam, one photograph, cold", time_process(["gradcam", model, photos[0], "-o", maps]))
    cold = time_process(["gradcam", model, folder / "photos", "-o", maps], repeats=1)
    row(f"gradcam, {COUNT} photographs, cold", cold)
    warm, peer = time_call(lambda: list(gradcam(model, photos, maps)), repeats=2), None
    if find_spec("pytorch_grad_cam"):
        line = [sys.executable, __file__, folder / "photos", maps]
        peer = Timing(float(subprocess.check_output(line)))
    row(f"gradcam(), {COUNT} photographs, warm", warm, "pytorch-grad-cam", peer, ">= 2x")


if __name__ == "__main__":
    if sys.argv[1:]:
        print_peer_time(*map(Path, sys.argv[1:]))
    else:
        with TemporaryDirectory() as scratch:
            main(Path(scratch))

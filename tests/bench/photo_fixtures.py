"""Photographs and a MobileNetV2 model folder for the benchmarks of predict and gradcam."""

import subprocess
import sys
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from harness import DATA
from otoptic.files import visible_files, write_bytes
from otoptic.images import write_image
from otoptic.phantoms.photos import draw_cornea


def write_photographs(folder, count):
    """Copies of the public eardrum frames, or without them drawn corneas of the same size."""
    if DATA:
        sources = visible_files(DATA / "eardrums", [".jpg"])
    else:
        rng, drawn = np.random.default_rng(0), folder.with_name("drawn")
        pictures = (draw_cornea(rng, ["fungi"], 500)[0] for _ in range(20))
        sources = [write_image(drawn / f"{n}.jpg", picture) for n, picture in enumerate(pictures)]
    copies = enumerate(islice(cycle(sources), count))
    return [write_bytes(folder / f"{n}.jpg", source.read_bytes()) for n, source in copies]


def write_model(folder):
    """In a process of its own, so that TensorFlow is not in the one being timed."""
    subprocess.run([sys.executable, __file__, folder], check=True)
    return folder


if __name__ == "__main__":
    from otoptic.nets.network import build_network
    from otoptic.nets.specs import NetworkSpec
    from otoptic.training.card import Card, InputSpec
    from otoptic.training.model_folder import save_model

    spec, photo = NetworkSpec("mobilenet_v2"), InputSpec(size=(224, 224))
    card = Card(task="multiclass", classes=tuple("abcd"), network=spec, input=photo)
    save_model(Path(sys.argv[1]), build_network(spec, photo.shape, card.task, 4), card)

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from otoptic.images import write_image
from otoptic.inference import GradcamOptions, gradcam
from otoptic.nets.backbones.downloads import timm_checkpoint
from otoptic.nets.freezing import split_at
from otoptic.nets.network import IMAGENET, build_network
from otoptic.nets.onnx.export import fast_forward
from otoptic.nets.specs import BACKBONES, NetworkSpec
from otoptic.phantoms.photos import draw_cornea
from otoptic.training.model_folder import load_keras
from small_models import EAR_CARD, EYE_CARD, draw_ear, save

pytestmark = pytest.mark.torch

PRETRAINED = ("mobilenet_v2", "densenet121", "resnet18", "resnet50")
PRETRAINED += ("convnext_pico", "convnext_tiny", "dinov2_small")
FROM_FILE = ("resnet101", "vgg19", "inception_v3")


def ask_pytorch(job, folder, *arguments):
    script = Path(__file__).with_name("torch_reference.py")
    subprocess.run([sys.executable, script, job, folder, *arguments], check=True)


@pytest.fixture(scope="module")
def timm_answers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("timm")
    picture = draw_cornea(np.random.default_rng(0), ["fungi"], 224)[0]
    np.save(folder / "pixels.npy", picture[None].astype(np.float32))
    checkpoints = [BACKBONES[name].checkpoint for name in PRETRAINED]
    loaded = [f"{each.timm_name}={timm_checkpoint(each)}" for each in checkpoints]
    bare = [BACKBONES[name].checkpoint.timm_name for name in FROM_FILE]
    ask_pytorch("features", folder, *loaded, *bare)
    return folder


@pytest.mark.parametrize("backbone", PRETRAINED + FROM_FILE)
def test_keras_and_onnx_features_are_timms(backbone, timm_answers):
    name, pixels = BACKBONES[backbone].checkpoint.timm_name, np.load(timm_answers / "pixels.npy")
    weights = IMAGENET if backbone in PRETRAINED else timm_answers / f"{name}.safetensors"
    model = build_network(NetworkSpec(backbone), pixels.shape[1:], "binary", 2, weights)
    features, theirs = split_at(model, "features")[0], np.load(timm_answers / f"{name}.npy")
    for ours in (np.array(features(pixels)), fast_forward(features)(pixels)):
        assert np.linalg.norm(ours - theirs) < 1e-4 * np.linalg.norm(theirs)


def test_maps_are_pytorch_grad_cams(tmp_path):
    rng = np.random.default_rng(5)
    card = replace(EYE_CARD, network=NetworkSpec("tiny", binary="softmax"))
    eye_model = save(tmp_path / "eye model", card, seed=1)
    pictures = np.array([draw_cornea(rng, ["bacteria"], 64)[0] for _ in range(3)])
    scaled = (pictures / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    np.savez(
        tmp_path / "eye.npz", *load_keras(eye_model).get_weights(), inputs=scaled.astype(np.float32)
    )
    ear_model = save(tmp_path / "ear model", EAR_CARD, seed=1)
    volumes = np.array([draw_ear(rng, True)[0] for _ in range(3)])
    windowed = ((volumes[..., None] + 1300) / 4000).astype(np.float32)
    np.savez(tmp_path / "ear.npz", *load_keras(ear_model).get_weights(), inputs=windowed)
    ask_pytorch("cams", tmp_path)

    photos = [write_image(tmp_path / f"{n}.png", picture) for n, picture in enumerate(pictures)]
    regions = [tmp_path / f"{n}.npy" for n in range(3)]
    for path, volume in zip(regions, volumes, strict=True):
        np.save(path, volume)
    for kind, model, inputs, options in [
        ("eye", eye_model, photos, GradcamOptions(("ulcer",))),
        ("eye", eye_model, photos, GradcamOptions(("ulcer",), "hirescam", "block2")),
        ("eye", eye_model, photos, GradcamOptions(("ulcer",), "saliency")),
        ("ear", ear_model, regions, GradcamOptions()),
        ("ear", ear_model, regions, GradcamOptions(method="saliency")),
    ]:
        theirs = np.load(tmp_path / f"{kind}-{options.method or 'gradcam'}.npy")
        ours = [np.load(r["heatmap"]) for r in gradcam(model, inputs, tmp_path / "maps", options)]
        agreement = [np.corrcoef(a.flat, b.flat)[0, 1] for a, b in zip(ours, theirs, strict=True)]
        # Below a 3D max-pool, TensorFlow gives near ties a gradient each and PyTorch only one.
        assert min(agreement) >= (0.98 if options.method == "saliency" else 0.9999)

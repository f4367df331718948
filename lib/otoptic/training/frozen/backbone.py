"""A frozen backbone's files, converted by Keras once and kept beside the downloaded weights."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from otoptic import nets
from otoptic.errors import InputError
from otoptic.files import content_hash, write_whole
from otoptic.nets.specs import BACKBONES, NetworkSpec
from otoptic.training.card import BACKBONE_KERAS_FILE, BACKBONE_ONNX_FILE
from otoptic.training.saving import library_versions

log = logging.getLogger(__name__)

_FACTS = "facts.json"
# The code that decides what a conversion gives. A change to it makes the kept ones out of date.
_CONVERTER = ("backbones/*.py", "onnx/*.py", "network.py")


class Facts(msgspec.Struct, frozen=True):
    """What a card says of a backbone, which only Keras can tell."""

    map_shape: tuple[int, int, int]
    parameters: int
    multiply_adds: int
    versions: dict[str, str]
    file_hashes: dict[str, str]


@dataclass(frozen=True)
class FrozenBackbone:
    """A folder with the backbone as ONNX and as Keras files, which map `image` to `features`."""

    folder: Path
    facts: Facts


@contextmanager
def frozen_backbone(
    network: NetworkSpec, shape: tuple[int, ...], weights: Path | None = None, seed: int = 0
) -> Iterator[FrozenBackbone]:
    """The backbone from the cache, or where that cannot be written, from a temporary folder."""
    from huggingface_hub import constants

    spec = NetworkSpec(network.backbone, taps=network.taps)
    kept = Path(constants.HF_ASSETS_CACHE, "otoptic", _key(spec, shape, weights, seed))
    with suppress(OSError, msgspec.DecodeError):
        if not kept.exists():
            with write_whole(kept) as partial:
                _convert(partial, spec, shape, weights, seed)
    if found := _intact(kept):
        yield found
        return
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "backbone")
        yield FrozenBackbone(folder, _convert(folder, spec, shape, weights, seed))


def _intact(folder: Path) -> FrozenBackbone | None:
    with suppress(OSError, msgspec.DecodeError, InputError):
        facts = msgspec.json.decode((folder / _FACTS).read_bytes(), type=Facts)
        if all(content_hash(folder / name) == known for name, known in facts.file_hashes.items()):
            return FrozenBackbone(folder, facts)
    if folder.exists():
        log.warning("%s is damaged; remove it, and the next run will start sooner", folder)
    return None


def _key(spec: NetworkSpec, shape: tuple[int, ...], weights: Path | None, seed: int) -> str:
    backbone = BACKBONES[spec.backbone]
    origin = content_hash(weights) if weights else backbone if backbone.pretrained else seed
    digest = hashlib.sha256(repr((spec, shape, origin)).encode())
    for pattern in _CONVERTER:
        for source in sorted(Path(nets.__file__).parent.glob(pattern)):
            digest.update(source.read_bytes())
    return f"{spec.backbone}-{digest.hexdigest()[:16]}"


def _convert(
    folder: Path, spec: NetworkSpec, shape: tuple[int, ...], weights: Path | None, seed: int
) -> Facts:
    folder.mkdir()
    log.info("converting the %s backbone, which later runs will reuse", spec.backbone)
    from otoptic.nets.network import IMAGENET, build_backbone
    from otoptic.nets.onnx.export import multiply_adds, to_onnx
    from otoptic.nets.runtime import keras

    keras.utils.set_random_seed(seed)
    model = build_backbone(spec, shape, weights or IMAGENET)
    model.save(folder / BACKBONE_KERAS_FILE)
    (folder / BACKBONE_ONNX_FILE).write_bytes(to_onnx(model, output="features"))
    facts = Facts(
        map_shape=model.output_shape[1:],
        parameters=model.count_params(),
        multiply_adds=multiply_adds(model),
        versions=library_versions(keras.backend.backend()),
        file_hashes={path.name: content_hash(path) for path in folder.iterdir()},
    )
    (folder / _FACTS).write_bytes(msgspec.json.encode(facts))
    return facts

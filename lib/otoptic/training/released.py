"""A model folder from the Keras 2 weights that Chen, Li et al. released for temporal-bone CT."""

from pathlib import Path
from typing import Literal

from otoptic.errors import InputError, Source
from otoptic.files import content_hash
from otoptic.nets.specs import NetworkSpec
from otoptic.training.card import Card, Geometry, InputSpec

ReleasedTask = Literal["pathological", "cholesteatoma"]

_NETWORK = NetworkSpec("conv3d", hidden_units=64, dropout=0.3, binary="softmax")
_GEOMETRY = Geometry(shape=(128, 128, 32), spacing_mm=(0.5, 0.5, 0.5))
# Each task's other class and its threshold. None was published for the first.
_TASKS = {"pathological": ("normal", 0.5), "cholesteatoma": ("other", 0.45)}


def convert_released(
    weights: Source, task: ReleasedTask, folder: Source, force: bool = False
) -> Card:
    """Make a model folder of the CT authors' weights, and return its card.

    Args:
        weights: Their Keras 2 `.h5` file.
        task: What it detects. The two tasks' files look alike, so the caller must know.
        folder: The model folder to write.
        force: Replace a model that is there.

    Example:
        convert_released("weights.h5", "cholesteatoma", "authors-model")
    """
    negative, threshold = _TASKS[task]
    card = Card(
        task="binary",
        classes=(negative, task),
        network=_NETWORK,
        input=InputSpec("volume", _GEOMETRY.shape, "scan_range", geometry=_GEOMETRY),
        thresholds={task: threshold},
        recipe={"name": f"released-{task}", "weights_hash": content_hash(weights)},
    )
    from otoptic.training.model_folder import blank_network, save_model

    network = blank_network(card)
    try:
        # Weights only, in layer order: the file's description of its model is never built.
        network.load_weights(Path(weights))
    except Exception as error:  # h5py's and Keras' own
        raise InputError("not Keras 2 .h5 weights of the four-block 3D network", weights) from error
    return save_model(Path(folder), network, card, force=force)

"""What runs the folds' networks: ONNX Runtime on the CPU, or Keras on a GPU."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np

from otoptic.errors import InputError, OtopticError, from_os_error
from otoptic.inference.models import Fold, Model
from otoptic.nets.devices import break_even
from otoptic.nets.familiarity import summary_of
from otoptic.nets.onnx.session import Session, open_session
from otoptic.parallel import cores
from otoptic.training.card import BACKBONE_ONNX_FILE, HEAD_FILE, KERAS_FILE, ONNX_FILE, checked_file
from otoptic.training.scoring import view_count

log = logging.getLogger(__name__)

_HEAVY_MULTIPLY_ADDS = 10**9  # from here on, one input is worth spreading over the cores


@dataclass(frozen=True)
class Results:
    """What some folds make of a batch."""

    outputs: np.ndarray  # (batch, folds, outputs)
    summaries: np.ndarray  # (batch, folds, channels): the mean of each feature map
    maps: list[np.ndarray]  # each fold's, if the engine keeps them


class Loader:
    """Opens each network once, when some thread first asks for it."""

    def __init__(self, open_network: Callable[[Fold, str], Any]) -> None:
        self._open, self._lock = open_network, Lock()
        self._opened: dict[tuple[Fold, str], Any] = {}

    def __call__(self, fold: Fold, name: str) -> Any:
        with self._lock:
            if (fold, name) not in self._opened:
                try:
                    self._opened[fold, name] = self._open(fold, name)
                except (InputError, OSError) as error:
                    # Not an InputError: a bad model ends the batch, rather than fail every input.
                    cause = error if isinstance(error, InputError) else from_os_error(error)
                    raise OtopticError(cause.cause, cause.source) from error
            return self._opened[fold, name]


class OnnxEngine:
    """Light networks score an input a core, which needs no locking; heavy ones share the cores."""

    batch_size = None

    def __init__(self, models: Sequence[Model]) -> None:
        cards = [model.card for model in models]
        heavy = max(c.multiply_adds * view_count(c.views) for c in cards) > _HEAVY_MULTIPLY_ADDS
        self.workers = min(2, cores()) if heavy else cores()
        self._threads = cores() if heavy else 1
        self._session = Loader(self._open)
        self._sources = {_backbone(fold): fold for model in models for fold in model.folds}

    def run(self, folds: Sequence[Fold], batch: np.ndarray) -> Results:
        """Folds with one backbone run it once."""
        sources = [self._sources[_backbone(fold)] for fold in folds]
        whole = {source: self._whole(source, batch) for source in set(sources)}
        outputs = []
        for fold, source in zip(folds, sources, strict=True):
            scores, maps = whole[source]
            has_own = source is fold and scores is not None
            outputs.append(scores if has_own else self._head(fold, maps)[0])
        summaries = {source: summary_of(maps) for source, (_, maps) in whole.items()}
        return Results(
            np.stack(outputs, axis=1),
            np.stack([summaries[source] for source in sources], axis=1),
            [whole[source][1] for source in sources],
        )

    def gradients(self, fold: Fold, features: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """The gradient, at the feature maps, of the logits' sum weighted by `direction`."""
        return self._head(fold, features, direction)[1]

    def _whole(self, fold: Fold, batch: np.ndarray) -> tuple[Any, np.ndarray]:
        """The fold's scores, unless its backbone is a file apart, and its feature maps."""
        if fold.card.shares_backbone:
            return None, self._session(fold, BACKBONE_ONNX_FILE).run(None, {"image": batch})[0]
        scores, maps = self._session(fold, ONNX_FILE).run(None, {"image": batch})
        return scores, maps

    def _head(self, fold: Fold, features: np.ndarray, direction: np.ndarray | None = None) -> list:
        session = self._session(fold, HEAD_FILE)
        if direction is None:
            direction = np.zeros((len(features), session.get_inputs()[1].shape[1]), np.float32)
        return session.run(None, {"features": features, "direction": direction})

    def _open(self, fold: Fold, name: str) -> Session:
        if (fold.folder / KERAS_FILE).exists():  # if that was replaced, the twin is out of date
            checked_file(fold.folder, fold.card, KERAS_FILE)
        path = checked_file(fold.folder, fold.card, name)
        try:
            return open_session(path.read_bytes(), 1 if name == HEAD_FILE else self._threads)
        except Exception as error:  # the runtime's errors have no common class
            raise InputError("not a network that ONNX Runtime can open", path) from error


def _backbone(fold: Fold) -> object:
    return fold.card.backbone_hash or fold


class KerasEngine:
    """Scores batches of one fixed size, so that each fold is compiled once."""

    workers = 1

    def __init__(self, models: Sequence[Model]) -> None:
        from otoptic.nets.runtime import device_name, has_gpu

        log.info("running on %s", device_name())
        takes_volumes = any(model.card.input.kind == "volume" for model in models)
        self.batch_size = (64 if has_gpu() else 16) // (16 if takes_volumes else 1)
        self._network = Loader(self._open)

    def run(self, folds: Sequence[Fold], batch: np.ndarray) -> Results:
        """Each fold runs its whole network."""
        each = [self._network(fold, KERAS_FILE)(batch) for fold in folds]
        outputs, summaries = zip(*each, strict=True)
        return Results(np.stack(outputs, axis=1), np.stack(summaries, axis=1), [])

    def _open(self, fold: Fold, _: str) -> Callable:
        from otoptic.nets.runtime import in_one_batch_size, keras
        from otoptic.training.model_folder import load_keras

        network = load_keras(fold.folder)
        maps = network.get_layer(fold.card.feature_layer).output
        summary = keras.ops.mean(maps, axis=tuple(range(1, maps.ndim - 1)))
        both = keras.Model(network.input, (network.output, summary))
        return in_one_batch_size(both, self.batch_size)


def gpu_break_even(models: Sequence[Model]) -> int:
    """The number of inputs that would keep the CPU busy for as long as Keras takes to start."""
    work = sum(
        model.card.multiply_adds
        * view_count(model.card.views)
        * len({*map(_backbone, model.folds)})
        for model in models
    )
    return 1 + int(break_even(sum(len(model.folds) for model in models)) / max(work, 1))

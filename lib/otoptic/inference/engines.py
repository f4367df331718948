"""What runs the folds' networks: ONNX Runtime on the CPU, or Keras on a GPU."""

import logging
from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any

import numpy as np

from otoptic.errors import InputError, OtopticError, from_os_error
from otoptic.inference.models import Fold, Model
from otoptic.nets.onnx.session import Session, open_session
from otoptic.parallel import cores
from otoptic.training.card import HEAD_FILE, KERAS_FILE, ONNX_FILE, checked_file
from otoptic.training.scoring import view_count

log = logging.getLogger(__name__)

_HEAVY_MULTIPLY_ADDS = 10**9  # from here on, one input is worth spreading over the cores
_CORE_MULTIPLY_ADDS_PER_S = 25e9
_KERAS_START_S, _KERAS_FOLD_S = 10.0, 5.0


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

    def outputs(self, folds: Sequence[Fold], batch: np.ndarray) -> np.ndarray:
        """The folds' outputs, (batch, folds, outputs)."""
        return self.run(folds, batch)[0]

    def run(self, folds: Sequence[Fold], batch: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The outputs, and each fold's feature maps. Folds with one backbone run it once."""
        sources = [self._sources[_backbone(fold)] for fold in folds]
        whole = {s: self._session(s, ONNX_FILE).run(None, {"image": batch}) for s in set(sources)}
        features = [whole[source][1] for source in sources]
        outputs = [
            whole[source][0] if source is fold else self._head(fold, maps)[0]
            for fold, source, maps in zip(folds, sources, features, strict=True)
        ]
        return np.stack(outputs, axis=1), features

    def gradients(self, fold: Fold, features: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """The gradient, at the feature maps, of the logits' sum weighted by `direction`."""
        return self._head(fold, features, direction)[1]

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
            return open_session(path.read_bytes(), self._threads if name == ONNX_FILE else 1)
        except Exception as error:  # the runtime's errors have no common class
            raise InputError("not a network that ONNX Runtime can open", path) from error


def _backbone(fold: Fold) -> object:
    return fold.card.backbone_hash or fold


class KerasEngine:
    """Scores batches of one fixed size, so that each fold is compiled once."""

    workers = 1

    def __init__(self, models: Sequence[Model]) -> None:
        from otoptic.nets.runtime import device_name, has_gpu
        from otoptic.training.model_folder import load_keras

        log.info("running on %s", device_name())
        self.batch_size = (64 if has_gpu() else 16) // (16 if models[0].card.input.geometry else 1)
        self._network = Loader(lambda fold, _: load_keras(fold.folder))

    def outputs(self, folds: Sequence[Fold], batch: np.ndarray) -> np.ndarray:
        """The folds' outputs, (batch, folds, outputs)."""
        full = np.resize(batch, (self.batch_size, *batch.shape[1:]))
        outputs = [self._network(fold, KERAS_FILE).predict_on_batch(full) for fold in folds]
        return np.stack(outputs, axis=1)[: len(batch)]


def gpu_break_even(models: Sequence[Model]) -> int:
    """The number of inputs that would keep the CPU busy for as long as Keras takes to start."""
    start_s = _KERAS_START_S + _KERAS_FOLD_S * sum(len(model.folds) for model in models)
    work = sum(
        model.card.multiply_adds
        * view_count(model.card.views)
        * len({*map(_backbone, model.folds)})
        for model in models
    )
    return 1 + int(start_s * _CORE_MULTIPLY_ADDS_PER_S * cores() / max(work, 1))

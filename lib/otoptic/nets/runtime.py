"""Keras, imported without its backend's chatter, and the device that it runs on."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from otoptic.nets.devices import gpu_in_sight, why_unused

log = logging.getLogger(__name__)


@contextmanager
def _silenced_stderr() -> Iterator[None]:
    # TensorFlow's C++ writes to the descriptor before its own log level applies.
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as null:
            os.dup2(null.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def has_gpu() -> bool:
    """Whether the backend computes on a GPU."""
    return _gpu_name() is not None


def device_name() -> str:
    """The device and backend, for a message: `CPU (tensorflow)`."""
    return f"{_gpu_name() or 'CPU'} ({keras.backend.backend()})"


def in_one_batch_size(model: "keras.Model", size: int) -> Callable[[np.ndarray], Any]:
    """The model as a function of at most `size` inputs, which XLA then compiles only once."""

    def forward(batch: np.ndarray) -> Any:
        full = np.resize(np.asarray(batch, np.float32), (size, *batch.shape[1:]))
        return keras.tree.map_structure(lambda x: x[: len(batch)], model.predict_on_batch(full))

    return forward


@contextmanager
def dtype_policy(name: str) -> Iterator[None]:
    """The layers built within compute at this precision."""
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous)


def _gpu_name() -> str | None:
    if keras.backend.backend() == "jax":
        import jax

        device = jax.devices()[0]
        return None if device.platform == "cpu" else f"GPU {device.device_kind}"
    import tensorflow as tf

    gpus = tf.config.list_physical_devices("GPU")
    if not gpus:
        return None
    return (
        f"GPU {tf.config.experimental.get_device_details(gpus[0]).get('device_name', '')}".strip()
    )


def _keep_float32_exact() -> None:
    """A GPU would round float32 to TF32's ten bits, and its scores would differ from the CPU's.

    Training loses nothing by this, as it computes in float16.
    """
    if keras.backend.backend() == "jax":
        import jax

        jax.config.update("jax_default_matmul_precision", "highest")
    else:
        import tensorflow as tf

        tf.config.experimental.enable_tensor_float_32_execution(False)


_DEBUGGING = log.isEnabledFor(logging.DEBUG)  # then CUDA may say what is wrong with it
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "0" if _DEBUGGING else "3")
# Reuse large CPU tensors: fresh pages from the system cost a quarter of a 3D training step.
os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
os.environ.setdefault("TF_CPU_BFC_MEM_LIMIT_IN_MB", str(2**20))
# Take GPU memory as it is needed, so that several folds can share a card.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
with nullcontext() if _DEBUGGING else _silenced_stderr():
    import keras

    for _library in () if _DEBUGGING else ("tensorflow", "absl", "jax"):
        logging.getLogger(_library).setLevel(logging.ERROR)
        logging.getLogger(_library).propagate = False
    _gpu_name()  # the first look at the devices is noisy too
_keep_float32_exact()
if keras.backend.backend() == "jax":
    # Keras may yet import TensorFlow, which on some CPUs announces oneDNN whatever its log level.
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
if gpu_in_sight() and not has_gpu():
    log.warning("the NVIDIA card is not used: %s", why_unused(keras.backend.backend()))

__all__ = ["device_name", "dtype_policy", "has_gpu", "in_one_batch_size", "keras"]

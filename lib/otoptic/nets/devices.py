"""Whether the machine has an NVIDIA card, and why it may go unused. Needs no Keras."""

import os
from importlib.metadata import distributions
from pathlib import Path

from otoptic.parallel import cores

_DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg")  # Linux's, and that of Linux within Windows
_CORE_MULTIPLY_ADDS_PER_S = 25e9
_KERAS_START_S, _KERAS_NETWORK_S = 10.0, 5.0


def gpu_in_sight() -> bool:
    """Whether an NVIDIA driver is there, told without the seconds that importing Keras takes."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and any(Path(device).exists() for device in _DRIVER_FILES)


def break_even(networks: int) -> float:
    """The multiply-adds that the CPU does while Keras starts and loads that many networks."""
    return (_KERAS_START_S + _KERAS_NETWORK_S * networks) * _CORE_MULTIPLY_ADDS_PER_S * cores()


def why_unused(backend: str) -> str:
    """The likely reason that a backend does not see the card, and what to do about it."""
    names = {(each.name or "").lower().replace("_", "-") for each in distributions()}
    cudnns = sorted(name for name in names if name.startswith("nvidia-cudnn-"))
    if backend == "jax" and not any(name.startswith("jax-cuda") for name in names):
        return "this JAX has no CUDA; pip install 'jax[cuda12]'"
    if len(cudnns) > 1:
        return (
            f"{' and '.join(cudnns)} overwrite each other's files; "
            "install the gpu and yolo extras in separate environments"
        )
    if backend == "tensorflow" and "nvidia-cudnn-cu12" not in cudnns:
        return "CUDA's libraries are missing; pip install '.[gpu]' in otoptic's folder"
    return "CUDA did not start; --debug shows its errors"

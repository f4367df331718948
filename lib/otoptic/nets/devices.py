"""Whether the machine has an NVIDIA card, and why it may go unused. Needs no Keras."""

import os
from importlib.metadata import distributions
from pathlib import Path

_DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg")  # Linux's, and that of Linux within Windows


def gpu_in_sight() -> bool:
    """Whether an NVIDIA driver is there, told without the seconds that importing Keras takes."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and any(Path(device).exists() for device in _DRIVER_FILES)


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

"""ImageNet weights in timm's layout: finding the file, and copying it into a network."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from otoptic.errors import InputError

log = logging.getLogger(__name__)

_TORCH_NAMES = {
    "kernel": "weight",
    "bias": "bias",
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def timm_checkpoint(timm_name: str) -> Path:
    """The checkpoint's file in the Hugging Face cache. Only a missing one is asked for."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository = f"timm/{timm_name}"
    cached = try_to_load_from_cache(repository, "model.safetensors")
    if isinstance(cached, str):
        return Path(cached)
    log.info("downloading the ImageNet weights %s", repository)
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub client raises its own, its HTTP library's and the OS's
        cause = "cannot download these ImageNet weights; fetch its model.safetensors for --weights"
        raise InputError(cause, repository) from error


def load_timm_weights(layers: Iterable[Any], path: Path) -> None:
    """Fill every weight of `layers` from the checkpoint entry that has its layer's name."""
    try:
        checkpoint = load_file(path)
    except (OSError, SafetensorError, TypeError) as error:
        raise InputError(f"not a readable .safetensors file ({error})", path) from error
    for layer in layers:
        for weight in layer.weights:
            key = f"{layer.name}.{_TORCH_NAMES[weight.name]}"
            value = _keras_layout(checkpoint[key], layer) if key in checkpoint else None
            if value is None or value.shape != tuple(weight.shape):
                raise InputError(f"not weights of this backbone: {key} is missing or differs", path)
            weight.assign(value)


def _keras_layout(value: np.ndarray, layer: Any) -> np.ndarray:
    if value.ndim != 4:
        return value
    depthwise = type(layer).__name__ == "DepthwiseConv2D"
    return value.transpose((2, 3, 0, 1) if depthwise else (2, 3, 1, 0))

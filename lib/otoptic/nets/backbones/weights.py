"""Copying pretrained weights in timm's layout into a network."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from safetensors import SafetensorError
from safetensors.numpy import load_file

from otoptic.errors import InputError

Entries = dict[str, np.ndarray]
Layer = Any

_TORCH_NAMES = {
    "kernel": "weight",
    "bias": "bias",
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}
# The end of a layer scale's name, and of the name of the layer whose outputs it multiplies.
_SCALED_LAYERS = {".ls1.gamma": ".attn.proj", ".ls2.gamma": ".mlp.fc2", ".gamma": ".mlp.fc2"}


def load_timm_weights(layers: Sequence[Layer], paths: Iterable[Path]) -> None:
    """Fill every weight of `layers` from the checkpoint entry that has its layer's name."""
    entries: Entries = {}
    for path in paths:
        try:
            entries |= load_file(path)
        except (OSError, SafetensorError, TypeError) as error:
            raise InputError(f"not a readable .safetensors file ({error})", path) from error
    _fold_layer_scales(entries)
    for layer in layers:
        try:
            if layer.name == "positions":
                layer.bias.assign(_positions(entries, _patch_grid(layers)))
            elif layer.weights:
                layer.set_weights(_values(entries, layer))
        except (KeyError, ValueError) as error:
            cause = f"not weights of this backbone: {layer.name} is missing or differs"
            raise InputError(cause, path) from error


def _fold_layer_scales(entries: Entries) -> None:
    """Multiply each layer scale into the layer before it, which needs no layer of our own."""
    for key in [key for key in entries if key.endswith(".gamma")]:
        ending = next(ending for ending in _SCALED_LAYERS if key.endswith(ending))
        layer = key.removesuffix(ending) + _SCALED_LAYERS[ending]
        for name in {f"{layer}.weight", f"{layer}.bias"} & entries.keys():
            entries[name] = (entries[name].T * entries[key]).T


def _values(entries: Entries, layer: Layer) -> list[np.ndarray]:
    kind = type(layer).__name__
    if kind == "MultiHeadAttention":
        return _attention(entries, layer)
    values = [entries[f"{layer.name}.{_TORCH_NAMES[weight.name]}"] for weight in layer.weights]
    if kind == "Dense":  # which some checkpoints hold as a 1x1 convolution
        values[0] = values[0].reshape(len(values[0]), -1).T
    elif values[0].ndim == 4:
        values[0] = values[0].transpose((2, 3, 0, 1) if kind == "DepthwiseConv2D" else (2, 3, 1, 0))
    return values


def _attention(entries: Entries, layer: Layer) -> list[np.ndarray]:
    """timm has one layer for queries, keys and values, and no axis for the heads."""
    kernels = [
        *np.split(entries[f"{layer.name}.qkv.weight"], 3),
        entries[f"{layer.name}.proj.weight"],
    ]
    biases = [*np.split(entries[f"{layer.name}.qkv.bias"], 3), entries[f"{layer.name}.proj.bias"]]
    values = [x for kernel, bias in zip(kernels, biases, strict=True) for x in (kernel.T, bias)]
    return [x.reshape(weight.shape) for x, weight in zip(values, layer.weights, strict=True)]


def _patch_grid(layers: Sequence[Layer]) -> tuple[int, int]:
    return next(layer for layer in layers if layer.name == "patch_embed.proj").output.shape[1:3]


def _positions(entries: Entries, grid: tuple[int, int]) -> np.ndarray:
    """The class token, then the position embeddings resized to the grid as timm resizes them."""
    of_class, of_patches = np.split(entries["pos_embed"][0], [1])
    side = math.isqrt(len(of_patches))
    resized = [
        np.asarray(Image.fromarray(channel).resize(grid[::-1], Image.Resampling.BICUBIC)).ravel()
        for channel in of_patches.T.reshape(-1, side, side)
    ]
    return np.vstack([entries["cls_token"][0] + of_class, np.transpose(resized)])

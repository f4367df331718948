"""Keras networks: backbones, heads, losses, augmentation, export and gradients."""

import os

# On import, ONNX Runtime stores a device id and starts an uploader, before its API can forbid it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

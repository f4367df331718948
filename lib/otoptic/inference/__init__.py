"""Running model folders and runs: `predict` and `gradcam` do what the commands do."""

import os

import lazy_loader

# On import, ONNX Runtime stores a device id and starts an uploader, before its API can forbid it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Finding a backbone's pretrained weights, at the revision that was tested. Needs no Keras."""

import logging
import os
from pathlib import Path

from otoptic.errors import InputError
from otoptic.nets.specs import Checkpoint

log = logging.getLogger(__name__)

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
os.environ.setdefault("HF_HUB_VERBOSITY", "error")

_FILE = "model.safetensors"


def timm_checkpoint(checkpoint: Checkpoint) -> Path:
    """The checkpoint's file in the Hugging Face cache. Only a missing one is asked for."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository, revision = checkpoint.repository, checkpoint.revision
    cached = try_to_load_from_cache(repository, _FILE, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    log.info("downloading the pretrained weights %s", repository)
    try:
        return Path(hf_hub_download(repository, _FILE, revision=revision))
    except Exception as error:  # the hub client raises its own, its HTTP library's and the OS's
        cause = f"cannot download these pretrained weights; fetch its {_FILE} for --weights"
        raise InputError(cause, repository) from error

"""A fold's state after an epoch, so that a killed run goes on exactly from there."""

import logging
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from otoptic.files import write_whole
from otoptic.training.fitting.history import Epoch, history_array, history_from

log = logging.getLogger(__name__)

_ARRAY_LISTS = ("current", "best", "optimizer")


@dataclass
class Checkpoint:
    """The history, and the values of the variables that training changes."""

    history: list[Epoch] = field(default_factory=list)
    current: list[np.ndarray] = field(default_factory=list)
    best: list[np.ndarray] = field(default_factory=list)  # empty if the last epoch is kept
    optimizer: list[np.ndarray] = field(default_factory=list)


def save_checkpoint(path: Path, state: Checkpoint) -> None:
    arrays = {
        f"{name}{index}": array
        for name in _ARRAY_LISTS
        for index, array in enumerate(getattr(state, name))
    }
    history = history_array(state.history)
    with write_whole(path) as partial:
        np.savez(partial, history=history, **arrays)


def load_checkpoint(path: Path) -> Checkpoint | None:
    """The saved state, or None if the fold has to start from its first epoch."""
    if not path.exists():
        return None
    try:
        with np.load(path, allow_pickle=False) as saved:
            lists = {
                name: [saved[key] for key in saved.files if key.startswith(name)]
                for name in _ARRAY_LISTS
            }
            history = history_from(saved["history"])
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
        log.warning("%s is damaged, so that fold starts again", path)
        return None
    return Checkpoint(history, **lists)

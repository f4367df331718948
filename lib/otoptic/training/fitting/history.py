"""What each epoch measured, and what follows from it: the best epoch, and when to stop."""

from collections.abc import Sequence

import msgspec
import numpy as np

from otoptic.nets.specs import Task
from otoptic.stats.methods.curve import Curve


class Epoch(msgspec.Struct, frozen=True):
    """One pass over the training rows, or in an lbfgs phase the fit with one penalty."""

    phase: str
    epoch: int  # within the phase, from 1
    loss: float
    validation_loss: float | None = None
    validation_auc: float | None = None
    learning_rate: float | None = None
    penalty: float | None = None


def history_array(history: Sequence[Epoch]) -> np.ndarray:
    """The epochs as bytes of JSON, which a `.npz` holds without a pickle."""
    return np.frombuffer(msgspec.json.encode(history), np.uint8)


def history_from(array: np.ndarray) -> list[Epoch]:
    return msgspec.json.decode(array.tobytes(), type=list[Epoch])


def best_index(history: Sequence[Epoch], keep: str) -> int:
    """The epoch whose weights are kept: the earliest of equals, or the last without validation."""
    has_order = history[-1].penalty is None  # among lbfgs fits, none is the last
    if (keep == "last" and has_order) or history[0].validation_loss is None:
        return len(history) - 1

    def rank(epoch: Epoch) -> tuple[float, float]:
        auc = epoch.validation_auc if keep == "best-auc" else None
        return -(auc or 0), epoch.validation_loss or 0

    return min(range(len(history)), key=lambda index: rank(history[index]))


def stalled(phase_history: Sequence[Epoch], keep: str, patience: int) -> bool:
    """Whether a phase has gone `patience` epochs without improving on its own best."""
    if not patience or not phase_history:
        return False
    best = best_index(phase_history, "best-loss" if keep == "last" else keep)
    return len(phase_history) - 1 - best >= patience


def scored_columns(task: Task, n_classes: int) -> range:
    """The classes that have a ROC curve of their own: of a binary task, only the positive."""
    return range(1 if task == "binary" else 0, n_classes)


def curves(truth: np.ndarray, scores: np.ndarray, task: Task) -> dict[int, Curve]:
    """Each class against the rest, by column, for the classes that have both kinds of case."""
    columns = scored_columns(task, truth.shape[1])
    found = {i: Curve.of(truth[:, i].astype(bool), scores[:, i].astype(float)) for i in columns}
    return {column: curve for column, curve in found.items() if curve.defined}


def mean_auc(truth: np.ndarray, scores: np.ndarray, task: Task) -> float | None:
    areas = [curve.auc for curve in curves(truth, scores, task).values()]
    return float(np.mean(areas)) if areas else None

"""Telling the user how far training is, and how long it may still take."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import partial

from otoptic.parallel import cores
from otoptic.training.fitting.history import Epoch
from otoptic.training.recipe import Recipe

log = logging.getLogger(__name__)

_ITEMS_PER_UPDATE = 64
# Multiply-adds of the forward pass that one core trains in a second: measured on the 3D network.
_TRAINED_PER_CORE_S = 6e9
_LONG_RUN_S = 12 * 3600

# Called with some of `description`, `total`, `completed` and `advance`, as a rich task's update is.
OnProgress = Callable[..., None]


def ignore_progress(**_: object) -> None:
    """The default `on_progress`."""


def warn_of_long_run(name: str, epochs: int, multiply_adds: float) -> None:
    """Say, before it starts, when that many epochs of that much work in all could take days."""
    seconds = multiply_adds / (_TRAINED_PER_CORE_S * cores())
    if seconds > _LONG_RUN_S:
        log.warning(
            "without a GPU, %s could take %.1f days here: up to %d epochs of about %d minutes,"
            " unless it stops early. The recipe quick takes minutes",
            name,
            seconds / 86400,
            epochs,
            max(1, round(seconds / epochs / 60)),
        )


class Reporter:
    """Moves a bar within each stretch of work, and logs a line for each epoch."""

    def __init__(self, recipe: Recipe, on_progress: OnProgress) -> None:
        self.folds_to_come = 0
        self._on_progress = on_progress
        self._stops_early = recipe.training.patience > 0
        phases = recipe.active_phases.items()
        self._epochs = {name: phase.epochs for name, phase in phases if not phase.fits_outright}
        self._epoch_s: dict[str, float] = {}
        self._start_s = time.monotonic()

    def started(self, description: str, total: int) -> Callable[..., None]:
        """Begin a stretch of `total` steps, and give the function that counts one."""
        self._start_s = time.monotonic()
        self._on_progress(description=description, total=total, completed=0)
        return partial(self._on_progress, advance=1)

    def in_parts(self, description: str, count: int) -> Iterator[slice]:
        """Slices that cover `count` items, each counted when the next is asked for."""
        self.started(description, count)
        for start in range(0, count, _ITEMS_PER_UPDATE):
            yield slice(start, start + _ITEMS_PER_UPDATE)
            self._on_progress(completed=min(count, start + _ITEMS_PER_UPDATE))

    def epoch_started(self, fold: int, phase: str, epoch: int, batches: int) -> Callable[[], None]:
        return self.started(f"fold {fold}, {phase} {epoch}/{self._epochs[phase]}", batches)

    def resumed(self, fold: int, last: Epoch) -> None:
        log.info("fold %d: resuming after %s epoch %d", fold, last.phase, last.epoch)

    def head_fitted(self, fold: int, fit: Epoch, penalties: Sequence[float]) -> None:
        listed = ", ".join(f"{penalty:g}" for penalty in penalties)
        log.info("fold %d, %s with penalty %s: %s", fold, fit.phase, listed, _figures(fit))

    def epoch_ended(self, fold: int, epoch: Epoch) -> None:
        self._epoch_s[epoch.phase] = time.monotonic() - self._start_s
        place = f"{epoch.phase} {epoch.epoch}/{self._epochs[epoch.phase]}"
        log.info("fold %d, %s: %s; %s", fold, place, _figures(epoch), self._time_left(epoch))

    def _time_left(self, epoch: Epoch) -> str:
        """From each phase's latest epoch. A phase not yet timed is left out, and named."""
        names = list(self._epochs)
        epochs = {name: total * self.folds_to_come for name, total in self._epochs.items()}
        for name in names[names.index(epoch.phase) :]:
            epochs[name] += self._epochs[name]
        epochs[epoch.phase] -= epoch.epoch
        left_s = sum(epochs[name] * seconds for name, seconds in self._epoch_s.items())
        untimed = [name for name in names if epochs[name] and name not in self._epoch_s]
        estimate = (
            f"{'at most' if self._stops_early else 'about'} {timedelta(seconds=round(left_s))}"
        )
        return f"{estimate} left" + (f", plus {' and '.join(untimed)}" if untimed else "")


def _figures(epoch: Epoch) -> str:
    figures = {
        "loss": epoch.loss,
        "validation loss": epoch.validation_loss,
        "AUC": epoch.validation_auc,
    }
    return ", ".join(f"{name} {x:.3f}" for name, x in figures.items() if x is not None)

"""A RUN folder, shared safely by any number of jobs.

Jobs with one plan work together: each fold is trained by whoever holds its lock. A job with another
plan is refused, unless forced; it then trains aside, and replaces the old run only when complete.
The locks are the operating system's, so a killed job leaves none behind.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from otoptic.errors import InputError, UsageError
from otoptic.files import write_bytes
from otoptic.tables.predictions import PREDICTIONS, VALIDATION
from otoptic.training.card import RUN_CARD, TRACES, RunCard, fold_folders, read_stored
from otoptic.training.saving import readable_json

SPLITS, COHORT = "splits.csv", "cohort.csv"
HISTORY, CURVES = "history.csv", "learning.png"
_SUMMARIES = (PREDICTIONS, VALIDATION, HISTORY, CURVES, COHORT, TRACES)
_WORK = ".work"


class StoredRun(RunCard, frozen=True):
    """`run.json`."""

    recipe: str = ""
    fingerprint: str = ""


@dataclass(frozen=True)
class RunFolder:
    """`root`, as seen by a job whose plan is `card`."""

    root: Path
    card: StoredRun
    splits_csv: bytes

    @property
    def scratch(self) -> Path:
        """Checkpoints and decoded inputs: removed when the run is complete."""
        return self.root / _WORK / f"plan-{self.card.fingerprint}"

    @property
    def is_ours(self) -> bool:
        """False while an earlier run, which this one is to replace, is still in place."""
        path = self.root / RUN_CARD
        return path.exists() and read_stored(path, StoredRun).fingerprint == self.card.fingerprint

    @property
    def is_complete(self) -> bool:
        return all(self.fold(number).exists() for number in range(1, self.card.folds + 1))

    def fold(self, number: int) -> Path:
        return (self.root if self.is_ours else self.scratch) / f"fold-{number}"

    def checkpoint(self, number: int) -> Path:
        return self.scratch / f"checkpoint-{number}.npz"

    def lock(self, name: str) -> FileLock:
        return FileLock(self.root / _WORK / f"{name}.lock")

    def write_card(self, thresholds: dict[str, float] | None) -> None:
        """Each fold gets a copy, so that the folds answer as the run does wherever they go."""
        card = msgspec.structs.replace(self.card, thresholds=thresholds)
        for folder in (self.root, *fold_folders(self.root)):
            write_bytes(folder / RUN_CARD, readable_json(card))

    def take_over(self) -> None:
        """Make the folder this plan's. Every step can be repeated, should a kill come between."""
        if not self.is_ours:
            for name in _SUMMARIES:
                (self.root / name).unlink(missing_ok=True)
            for old in fold_folders(self.root):
                old.rename(self.scratch / f"replaced-{os.urandom(4).hex()}")
            self.write_card(None)
        for staged in fold_folders(self.scratch):
            staged.rename(self.root / staged.name)
        write_bytes(self.root / SPLITS, self.splits_csv)


@contextmanager
def joined(run: RunFolder, force: bool) -> Iterator[None]:
    """Work in a run folder as one of its jobs."""
    work = run.root / _WORK
    if run.root.exists() and not run.root.is_dir():
        raise UsageError("-o names a file, not a folder", run.root)
    _refuse_other_results(run, force)
    work.mkdir(parents=True, exist_ok=True)
    presence = run.lock(f"job-{run.card.fingerprint}-{os.urandom(4).hex()}")
    with run.lock("run"):
        others = _live_jobs(work)
        if others - {run.card.fingerprint}:
            raise InputError("another train-cnn is using it, with other settings or data", run.root)
        _refuse_other_results(run, force)
        if not others:
            _remove(*run.root.glob(".partial-*"), *work.glob("*/.partial-*"))
        run.scratch.mkdir(exist_ok=True)
        if run.is_ours or not _results_in(run.root):
            run.take_over()
        presence.acquire()
    try:
        yield
    finally:
        with run.lock("run"):
            presence.release()
            if not _live_jobs(work) and run.is_ours and run.is_complete:
                _remove(*work.glob("plan-*"))


def _refuse_other_results(run: RunFolder, force: bool) -> None:
    if not force and _results_in(run.root) and not run.is_ours:
        cause = "it holds results from other settings or data; --force replaces them"
        raise UsageError(cause, run.root)


def _results_in(root: Path) -> list[Path]:
    """What taking the folder over would destroy. Splits count unless they are a run's own."""
    if not root.exists():
        return []
    names = _SUMMARIES if (root / RUN_CARD).exists() else (*_SUMMARIES, SPLITS)
    return [*fold_folders(root), *(root / name for name in names if (root / name).exists())]


def _live_jobs(work: Path) -> set[str]:
    """The fingerprints of the jobs now running. What dead ones left is cleared away."""
    live = set()
    for path in work.glob("job-*.lock"):
        try:
            with FileLock(path, timeout=0):
                pass
            path.unlink(missing_ok=True)
        except Timeout:
            live.add(path.name.split("-")[1])
    return live


def _remove(*paths: Path) -> None:
    for path in paths:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)

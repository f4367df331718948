"""Training a plan's folds into a RUN folder, and summing them up."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec
from filelock import Timeout

from otoptic.cohort.accounts import cohort_csv
from otoptic.cohort.splits import Fold, splits_csv
from otoptic.errors import Source
from otoptic.files import write_bytes
from otoptic.records import Record
from otoptic.tables import write_csv
from otoptic.tables.predictions import PREDICTIONS, VALIDATION, predictions_csv
from otoptic.training.card import TRACES, Traces
from otoptic.training.decisions import mean_thresholds
from otoptic.training.fitting.history import best_index
from otoptic.training.fitting.learning_curves import draw_learning_curves
from otoptic.training.fitting.pixel_cache import cached_pixels
from otoptic.training.fitting.progress import OnProgress, Reporter, ignore_progress
from otoptic.training.plan import Plan
from otoptic.training.results import FoldResult, choose_thresholds, figures_by_set, read_result
from otoptic.training.run_folder import (
    COHORT,
    CURVES,
    HISTORY,
    RunFolder,
    StoredRun,
    joined,
)

log = logging.getLogger(__name__)

TrainFold = Callable[[Fold, Path], None]  # writes a fold's model to a folder


def train(
    plan: Plan,
    output: Source,
    fold: int | None = None,
    force: bool = False,
    on_progress: OnProgress = ignore_progress,
    accelerated: bool | None = None,
) -> Iterator[Record]:
    """Train the folds that `output` lacks, or only `fold`. Yields a record for each, and one for
    the run once all its folds are there.

    Args:
        plan: From `make_plan`.
        output: The run's folder.
        fold: Train only the fold with this number, from 1.
        force: Replace a run from other settings or data, or train a complete one again.
        on_progress: Called with some of `description`, `total`, `completed` and `advance`.
        accelerated: Whether to train the GPU's way. By default, when there is a GPU.

    Example:
        *folds, run = train(make_plan(load_recipe("quick"), "labels.csv"), "run")
    """
    folds = plan.folds(fold)
    stored = StoredRun(
        folds=len(plan.splits.folds), recipe=plan.recipe.name, fingerprint=plan.fingerprint
    )
    run = RunFolder(Path(output).absolute(), stored, splits_csv(plan.cohort, plan.splits))
    with joined(run, force), ExitStack() as cleanup:
        job = _Job(plan, run, Reporter(plan.recipe, on_progress), accelerated, cleanup)
        # An unfinished run resumes even when forced, or `make` could never get past a kill.
        again = force and run.is_ours and run.is_complete
        aside = []
        for done in job.work_through(folds, again):
            if run.is_ours:
                yield _fold_record(plan, run, done)
            else:
                aside.append(done)
        with run.lock("run"):
            summary = _sum_up(plan, run) if run.is_complete else None
        if summary:
            yield from (_fold_record(plan, run, done) for done in aside)
            yield summary
        elif aside:
            log.info("the earlier run stays in place until every fold of this one is trained")


class _Job:
    """One process's share of a run. It imports Keras only if there is something for it to do."""

    def __init__(
        self,
        plan: Plan,
        run: RunFolder,
        reporter: Reporter,
        accelerated: bool | None,
        cleanup: ExitStack,
    ) -> None:
        self.plan, self.run, self.reporter = plan, run, reporter
        self._accelerated, self._cleanup = accelerated, cleanup
        self._train_fold: TrainFold | None = None

    def work_through(self, folds: Sequence[Fold], again: bool) -> Iterator[Fold]:
        """Yield each fold when it is trained. Those that other jobs hold are waited for last."""
        busy = []
        for index, fold in enumerate(folds):
            later = folds[index + 1 :]
            self.reporter.folds_to_come = sum(again or not self._has(other) for other in later)
            try:
                lock = self.run.lock(f"fold-{fold.number}").acquire(timeout=0)
            except Timeout:
                busy.append(fold)
                continue
            with lock:
                self._complete(fold, again)
            yield fold
        for fold in busy:
            log.info("fold %d: waiting for the job that is training it", fold.number)
            with self.run.lock(f"fold-{fold.number}"):
                self._complete(fold, again=False)
            yield fold

    def _has(self, fold: Fold) -> bool:
        return self.run.fold(fold.number).exists()

    def _complete(self, fold: Fold, again: bool) -> None:
        if self._has(fold) and not again:
            log.info("fold %d is already trained", fold.number)
            return
        if self._train_fold is None:
            self._train_fold = self._start_ridge() if self.plan.recipe.is_ridge else self._start()
        self._train_fold(fold, self.run.fold(fold.number))

    def _start_ridge(self) -> TrainFold:
        from otoptic.training.frozen.folds import frozen_trainer

        with self.run.lock("inputs"):
            starting = frozen_trainer(self.plan, self.run.scratch, self.reporter, self._accelerated)
            return self._cleanup.enter_context(starting).train_fold

    def _start(self) -> TrainFold:
        records, spec = self.plan.cohort.records, self.plan.recipe.input
        with self.run.lock("inputs"):
            advance = self.reporter.started("decoding", len(records))
            pixels = cached_pixels(self.run.scratch / "pixels", records, spec, advance)
        from otoptic.nets.runtime import device_name, has_gpu
        from otoptic.training.fitting.trainer import Trainer
        from otoptic.training.folds import train_fold

        accelerated = has_gpu() if self._accelerated is None else self._accelerated
        precision = ", in mixed precision" if accelerated else ""
        log.info("training %s on %s%s", self.plan.recipe.name, device_name(), precision)
        trainer = Trainer(self.plan, pixels, self.run.scratch, accelerated)
        self._cleanup.enter_context(closing(trainer))
        if not has_gpu():
            trainer.warn_if_slow(folds=1 + self.reporter.folds_to_come)
        return lambda fold, folder: train_fold(
            trainer, fold, folder, self.run.checkpoint(fold.number), self.reporter
        )


def _fold_record(plan: Plan, run: RunFolder, fold: Fold) -> Record:
    result = read_result(run.fold(fold.number), fold)
    return {
        "fold": fold.number,
        "model": str(run.fold(fold.number)),
        "thresholds": result.thresholds,
        "sets": figures_by_set(result.test_cases(plan), plan.card),
    }


def _sum_up(plan: Plan, run: RunFolder) -> Record:
    """Write the run's own files from its folds. The predictions come last, for `make`."""
    results = [read_result(run.fold(fold.number), fold) for fold in plan.splits.folds]
    run.take_over()
    validation = [case for result in results for case in result.validation_cases(plan)]
    tests = [case for result in results for case in result.test_cases(plan)]
    if isinstance(plan.recipe.training.threshold, str):
        thresholds = choose_thresholds(plan, validation, "the run")
    else:  # a fixed one, which each fold's calibration has moved
        thresholds = mean_thresholds([result.thresholds for result in results])
    run.write_card(thresholds)
    write_bytes(run.root / COHORT, cohort_csv(plan.cohort))
    write_bytes(run.root / TRACES, msgspec.json.encode(_traces(plan)))
    history = [row for result in results for row in _history_rows(plan, result)]
    write_csv(run.root / HISTORY, history)
    draw_learning_curves(history, plan.recipe.name, run.root / CURVES)
    task, classes = plan.card.task, plan.card.classes
    if validation:
        write_bytes(run.root / VALIDATION, predictions_csv(validation, task, classes).encode())
    write_bytes(run.root / PREDICTIONS, predictions_csv(tests, task, classes).encode())
    sets = figures_by_set(tests, plan.card)
    for name, figures in sets.items():
        auc = "undefined" if figures["auc"] is None else f"{figures['auc']:.3f}"
        log.info(
            "%s: accuracy %.3f, AUC %s, %d cases", name, figures["accuracy"], auc, figures["cases"]
        )
    return {
        "run": str(run.root),
        "folds": len(results),
        "predictions": str(run.root / PREDICTIONS),
        "curves": str(run.root / CURVES),
        "thresholds": thresholds,
        "sets": sets,
    }


def _traces(plan: Plan) -> Traces:
    folds = {}
    for fold in plan.splits.folds:
        each = (plan.cohort.traces[row] for row in (*fold.train, *fold.validation))
        folds[fold.number] = tuple(sorted(set().union(*each)))
    return Traces(folds=folds)


def _history_rows(plan: Plan, result: FoldResult) -> list[Record]:
    kept = best_index(result.history, plan.recipe.training.keep)
    return [
        {"fold": result.fold.number} | msgspec.structs.asdict(epoch) | {"kept": int(index == kept)}
        for index, epoch in enumerate(result.history)
    ]

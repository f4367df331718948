"""The `verdicts` table: what one model said of each case, for choosing example pictures."""

from collections.abc import Iterator

import numpy as np

from otoptic.stats.arrays import Row
from otoptic.stats.study import Rater, Study


def verdict_rows(study: Study, rater: Rater) -> Iterator[Row]:
    """`error` orders the cases: how far the scores lie on the wrong side of the truth."""
    if study.ids is None:
        return
    task, reads = study.task, rater.reads
    truth = study.truth[reads.cases]
    errors = np.where(truth, 1 - reads.scores, reads.scores).max(axis=1)
    declined = reads.refused
    outcomes = task.outcomes(truth).tolist(), task.outcomes(reads.called).tolist()
    for at, (case, true, called) in enumerate(
        zip(study.ids.gather(reads.cases), *outcomes, strict=True)
    ):
        yield {
            "name": rater.name,
            "case": case,
            "truth": task.outcome_name(true),
            "prediction": task.outcome_name(called),
            "scores": dict(zip(task.targets, reads.scores[at].tolist(), strict=True)),
            "error": errors[at],
            "declined": declined[at],
        }

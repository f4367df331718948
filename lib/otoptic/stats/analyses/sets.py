"""The `set_tests` table: each AUC in the first set against the same model's in another."""

from collections.abc import Iterator, Sequence

from otoptic.stats.areas import AreaCache
from otoptic.stats.arrays import Row
from otoptic.stats.methods import delong
from otoptic.stats.methods.significance import Outcome
from otoptic.stats.results import outcome_fields, with_holm
from otoptic.stats.study import Study


def _share_cases(a: Study, b: Study) -> bool:
    return a.ids is not None and b.ids is not None and a.ids.is_in(b.ids.implode()).any()


def _rows(first: AreaCache, other: AreaCache) -> Iterator[Row]:
    namesakes = {rater.name: rater for rater in other.study.raters}
    models = [r for r in first.study.raters if r.role != "reader" and r.name in namesakes]
    overlap = bool(models) and not first.options.unpaired and _share_cases(first.study, other.study)
    for rater in models:
        ours, theirs = first(rater.reads), other(namesakes[rater.name].reads)
        for target in ours.classes:
            a, b = ours.estimate(target), theirs.estimate(target)
            if a is None or b is None:
                outcome = Outcome(
                    delong.UNPAIRED, reason=ours.reason(target) or theirs.reason(target)
                )
            elif ours.parts(target) != theirs.parts(target):
                outcome = Outcome(
                    delong.UNPAIRED, reason="the two means are over different classes"
                )
            elif overlap:
                reason = "the sets share case ids; --unpaired says that the cases differ"
                outcome = Outcome(delong.UNPAIRED, reason=reason)
            else:
                outcome = delong.independent_test(a, b)
            yield {
                "name": rater.name,
                "class": target,
                "a": first.study.name,
                "b": other.study.name,
                "auc_a": ours.auc(target),
                "auc_b": theirs.auc(target),
                **outcome_fields(outcome),
            }


def set_test_rows(sets: Sequence[AreaCache]) -> list[Row]:
    """Holm's family is one model's tests of one class."""
    rows = (row for other in sets[1:] for row in _rows(sets[0], other))
    return with_holm(rows, ("name", "class"))

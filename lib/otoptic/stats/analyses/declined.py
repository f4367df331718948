"""The `declined` table: how many cases a model found unfamiliar, and its figures on the rest."""

from collections.abc import Iterator

from otoptic.stats.analyses.calls import call_fields
from otoptic.stats.areas import AreaCache
from otoptic.stats.arrays import Row
from otoptic.stats.study import Study


def declined_rows(study: Study, areas: AreaCache) -> Iterator[Row]:
    """Every other table is of all the cases, the declined ones included."""
    for rater in study.raters:
        declined = rater.reads.declined
        if declined is None:
            continue
        share, rest = study.spread(rater.reads).share(declined), rater.reads.take(~declined)
        counts = {
            "declined": declined.sum(),
            "share": share.value,
            "share_ci": share.ci,
            "answered": len(rest.cases),
        }
        if not len(rest.cases):
            yield {"name": rater.name, "class": study.task.headline, **counts}
            continue
        found = areas(rest if declined.any() else rater.reads)
        for target, calls in call_fields(study, rest).items():
            yield {"name": rater.name, "class": target, **counts, **found.fields(target), **calls}

"""The `curves`, `comparisons` and `shapes` tables."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from otoptic.stats.areas import AreaCache, Areas
from otoptic.stats.arrays import Floats, Row
from otoptic.stats.methods import delong
from otoptic.stats.methods.bootstrap import bootstrap_test
from otoptic.stats.methods.curve import Curve
from otoptic.stats.methods.significance import ROUNDING, Outcome
from otoptic.stats.results import Notes, outcome_fields, with_holm
from otoptic.stats.study import Rater, Study, in_common
from otoptic.stats.terms import MACRO

SHAPE_STEPS = 500  # a drawn curve is right to this fraction of an axis
FOLD_GRID = np.linspace(0, 1, 101)
_FLAGS = {"delong": "--delong", "bootstrap": "--bootstrap"}


def _remark(study: Study, row: Row, notes: Notes) -> None:
    name = row["name"] if study.task.kind == "binary" else f"{row['name']}, {row['class']}"
    if "reason" in row:
        what = "interval" if row["auc"] >= 0 else "AUC"
        notes.add(study.where(f"{name} has no {what}: {row['reason']}"))
    elif row["auc"] < 0.5 and row["class"] != MACRO:
        hint = f"a higher score is taken to mean {row['class']}"
        hint += "; if not, check --positive" if study.task.kind == "binary" else ""
        notes.add(study.where(f"{name} has an AUC below 0.5: {hint}"))


def _warning(row: Row) -> str | None:
    """Why an AUC's interval cannot be trusted. The default one holds at 0 and 1 too."""
    if row.get("ci_method") not in _FLAGS or not row["ci"]:
        return None
    (low, high), flag = row["ci"], _FLAGS[row["ci_method"]]
    remedy = f"leave out {flag} for one that holds"
    if high - low <= ROUNDING:
        return f"{flag} fails where an AUC has no variance, and gives no real interval; {remedy}"
    if low <= 0 or high >= 1:
        return f"an interval from {flag} that reaches 0 or 1 is too short; {remedy}"
    return None


def with_warnings(rows: Iterable[Row], notes: Notes) -> Iterator[Row]:
    """Give the rows whose AUC has such an interval a `warning`, which is also a note."""
    for row in rows:
        if warning := _warning(row):
            notes.add(warning)
        yield row | {"warning": warning} if warning else row


def curve_rows(study: Study, areas: AreaCache, notes: Notes) -> Iterator[Row]:
    for rater in study.raters:
        found = areas(rater.reads)
        for target in found.classes:
            row = {"name": rater.name, **found.fields(target), "class": target, "role": rater.role}
            row["missing"] = len(study.truth) - len(rater.reads.cases)
            if rater.modality:
                row |= {"reader": rater.reader, "modality": rater.modality}
            if rater.members:
                row["members"] = [member.name for member in rater.members]
            _remark(study, row, notes)
            yield row


def _bootstrap_tests(a: Areas, b: Areas, target: str, theirs: Floats, kind: str) -> list[Outcome]:
    differences = a.replicates[target] - theirs
    found = [bootstrap_test(f"bootstrap{kind}", a.auc(target) - b.auc(target), differences[0])]
    if a.options.partial_range:
        gap = a.partial_auc(target) - b.partial_auc(target)
        found.append(bootstrap_test(f"bootstrap{kind}, partial AUC", gap, differences[1]))
    return found


def _tests(a: Areas, b: Areas, paired: bool) -> Iterator[tuple[str, Outcome]]:
    options, kind = a.options, "" if paired else " unpaired"
    theirs: dict[str, Floats] = {}
    if options.bootstrap:
        # The same seed pairs the replicates, so curves of different cases need another.
        theirs = b.replicates if paired else b.resample(options.seed + 1)
    for target in a.classes:
        first, second = a.estimate(target), b.estimate(target)
        if first is None or second is None:
            method = "delong" if options.delong or not options.bootstrap else "bootstrap"
            yield target, Outcome(method + kind, reason=a.reason(target) or b.reason(target))
            continue
        if options.delong or not options.bootstrap:
            yield target, (delong.paired_test if paired else delong.unpaired_test)(first, second)
        if options.bootstrap:
            for outcome in _bootstrap_tests(a, b, target, theirs[target], kind):
                yield target, outcome


def comparison_rows(
    pairs: Sequence[tuple[Rater, Rater]], areas: AreaCache, notes: Notes
) -> list[Row]:
    """Paired on the cases that both read; unpaired if they share none."""
    rows = []
    for a, b in pairs:
        ours, theirs = in_common(a.reads, b.reads)
        shared = len(ours.cases)
        if not shared:
            ours, theirs = a.reads, b.reads
        first, second = areas(ours), areas(theirs)
        for target, outcome in _tests(first, second, shared > 0):
            row = {"a": a.name, "b": b.name, **outcome_fields(outcome), "class": target}
            if 1 in (first.auc(target), second.auc(target)):
                notes.add("an AUC of 1 has no variance, so tests of it overstate the certainty")
            row |= {"paired": shared > 0, "cases": shared or len(ours.cases) + len(theirs.cases)}
            rows.append(row | {"family": outcome.method.replace(" unpaired", "")})
    for row in with_holm(rows, ("class", "family")):
        del row["family"]
    return rows


def _outline(curve: Curve) -> Row:
    fpr, tpr = curve.points()
    step = np.floor((fpr + tpr) * SHAPE_STEPS)
    changes = np.diff(step) > 0
    keep = np.append(True, changes) | np.append(changes, True)
    return {"fpr": fpr[keep].round(4), "tpr": tpr[keep].round(4)}


def _fold_band(curves: Sequence[Curve]) -> Row:
    """The vertical mean and SD of the folds' curves, on `FOLD_GRID`."""
    heights = np.array([np.interp(FOLD_GRID, *curve.points()) for curve in curves])
    return {"fold_mean": heights.mean(axis=0).round(4), "fold_sd": heights.std(0, ddof=1).round(4)}


def shape_rows(study: Study, areas: AreaCache) -> Iterator[Row]:
    """What a plot draws, so that a saved result can be drawn again without its tables."""
    for rater in study.raters:
        banded = rater.by_fold if areas.options.show_folds else None
        folds = banded.each_fold().values() if banded else ()
        per_fold = [areas(reads).curves for reads in folds]
        for target, curve in areas(rater.reads).usable.items():
            row = {"name": rater.name, "class": target, "point": rater.yes_no, **_outline(curve)}
            defined = [each[target] for each in per_fold if each[target].defined]
            if len(defined) > 1:
                row |= _fold_band(defined)
            yield row

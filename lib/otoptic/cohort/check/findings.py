"""What is wrong with a cohort, as records, worst first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from otoptic.cohort.check.inspection import Inspection, faults
from otoptic.cohort.check.suspects import doubt_labels, strangeness
from otoptic.cohort.confounders import find_confounders, site_columns
from otoptic.cohort.groups import connected
from otoptic.cohort.loading import Cohort
from otoptic.cohort.selection import UNREADABLE
from otoptic.cohort.splits import Splits, roles_of
from otoptic.records import Record
from otoptic.tables.vocabulary import SUSPECT

COPY, OUTLIER, POOR = "copy", "outlier", "poor picture"
CONFOUNDER = "confounder"

_SUSPECT_ABOVE = 0.7
_OUTLIER_ABOVE = 5  # robust standard deviations
_EXPLAINS_FROM = 0.5
_MOST_SHAPES = 10  # with more, the pictures were cropped one by one, and a shape names no camera
# Training already keeps copies together. They matter more where ids or given sets deny them.
_COPY_SEVERITY, _DENIED_COPY_SEVERITY = 0.2, 0.6


@dataclass(frozen=True)
class Finding:
    """The `record` that is printed, and the cohort's row that it is about, if any."""

    record: Record
    row: int | None = None


@dataclass(frozen=True)
class Check:
    """A cohort with its splits, a look at each of its inputs, and the findings, worst first.

    `check_cohort` makes one from a plan, and `report.write_check` draws it.

    Attributes:
        cohort, splits: Those of the plan.
        inspections: What was seen in each input.
        findings: What needs a look, which `records` gives as the command does.

    Example:
        for record in check.records:
            print(record["finding"], record["case"], record["detail"])
    """

    cohort: Cohort
    splits: Splits
    inspections: Sequence[Inspection]
    findings: Sequence[Finding]

    @property
    def records(self) -> list[Record]:
        """A record for each finding."""
        return [finding.record for finding in self.findings]


def find_faults(
    cohort: Cohort,
    splits: Splits,
    inspections: Sequence[Inspection],
    features: np.ndarray,
    scores: np.ndarray,
) -> Check:
    """`features` has a row for each input, and `scores` its held-out score for each class."""
    findings = list(_poor_pictures(cohort, inspections))
    # A black picture is an outlier too, and an outlier fits no label. Each is listed once.
    for later in _outliers(cohort, features), _suspect_labels(cohort, scores):
        explained = {f.row for f in findings if f.record["severity"] >= _EXPLAINS_FROM}
        findings += [finding for finding in later if finding.row not in explained]
    findings += [*_confounders(cohort, inspections), *_copies(cohort, splits)]
    findings.sort(key=lambda finding: -finding.record["severity"])
    return Check(cohort, splits, inspections, findings)


def copy_sets(cohort: Cohort) -> np.ndarray:
    """A number for each input, which it shares with its copies."""
    return connected(len(cohort.records), [(link.first, link.second) for link in cohort.copies])


def _about(
    cohort: Cohort, row: int, kind: str, severity: float, detail: str, **fields: object
) -> Finding:
    record = cohort.records[row]
    return Finding(
        _record(kind, record["case"], severity, detail, image=record["image"], **fields), row
    )


def _record(kind: str, case: str | None, severity: float, detail: str, **fields: object) -> Record:
    head = {"finding": kind, "case": case, "severity": round(float(severity), 4)}
    return head | {"detail": detail} | fields


def _poor_pictures(cohort: Cohort, inspections: Sequence[Inspection]) -> Iterator[Finding]:
    for each in cohort.left_out:
        if each.status == UNREADABLE:
            yield Finding(_record(POOR, each.case, 1, f"unreadable: {each.reason}"))
    for row, fault in enumerate(faults(inspections)):
        if fault:
            detail, severity = fault
            yield _about(cohort, row, POOR, severity, detail)


def _outliers(cohort: Cohort, features: np.ndarray) -> Iterator[Finding]:
    distances = strangeness(features, cohort.groups)
    for row in np.flatnonzero(distances > _OUTLIER_ABOVE).tolist():
        distance = round(float(distances[row]), 1)
        severity = 1 - 0.5 * (_OUTLIER_ABOVE / distance) ** 2
        detail = f"{distance} standard deviations further from the others than is usual"
        yield _about(cohort, row, OUTLIER, severity, detail, distance=distance)


def _suspect_labels(cohort: Cohort, scores: np.ndarray) -> Iterator[Finding]:
    """One for each case and label column, from the mean of the case's pictures."""
    _, rows, cases = np.unique(
        [record["case"] for record in cohort.records], return_index=True, return_inverse=True
    )
    means = np.zeros((len(rows), scores.shape[1]))
    np.add.at(means, cases, scores / np.bincount(cases)[cases, None])
    sets = connected(len(rows), [(cases[link.first], cases[link.second]) for link in cohort.copies])
    for names, labels, answers in _questions(cohort, cohort.truth[rows], means):
        doubts = doubt_labels(answers, labels, sets)
        for at in np.flatnonzero(doubts.probability > _SUSPECT_ABOVE):
            label, rival = names[labels[at]], names[doubts.rival[at]]
            detail = f"labelled '{label}', but looks like '{rival}'"
            if against := int(doubts.copies_against[at]):
                detail += f", the label of {against} of its copies"
            # Just short of 1, so that what cannot be used at all is listed first.
            severity = 0.999 * doubts.probability[at]
            fields = {"labelled": label, "looks_like": rival}
            yield _about(cohort, int(rows[at]), SUSPECT, severity, detail, **fields)


def _questions(
    cohort: Cohort, truth: np.ndarray, scores: np.ndarray
) -> Iterator[tuple[Sequence[str], np.ndarray, np.ndarray]]:
    """The names of the answers, each case's own, and their scores."""
    if cohort.task != "multilabel":
        yield cohort.classes, truth.argmax(axis=1), scores
        return
    for name, has, score in zip(cohort.classes, truth.T, scores.T, strict=True):
        yield (f"no {name}", name), has.astype(int), np.column_stack([-score, score])


def _confounders(cohort: Cohort, inspections: Sequence[Inspection]) -> Iterator[Finding]:
    columns = site_columns(cohort.records)
    shapes = [f"{i.shape_px[1] / i.shape_px[0]:.1f}" if i.shape_px else "" for i in inspections]
    if len(set(shapes)) <= _MOST_SHAPES:
        columns["the picture's proportions"] = shapes
    for each in find_confounders(columns, cohort.truth, cohort.classes, cohort.groups):
        fields = {"column": each.column, "class": each.predicts, "cramers_v": each.cramers_v}
        severity = 0.999 * min(1, 0.5 + each.cramers_v)
        yield Finding(_record(CONFOUNDER, None, severity, str(each), **fields, p=each.p))


def _copies(cohort: Cohort, splits: Splits) -> Iterator[Finding]:
    """Every case of a set of copies but its first, so that excluding them leaves one."""
    agreements = np.zeros(len(cohort.records))
    for link in cohort.copies:
        np.maximum.at(agreements, [link.first, link.second], link.agreement)
    roles = roles_of(splits.folds[0], len(cohort.records))
    firsts: dict[int, int] = {}
    listed = set()
    for row, number in enumerate(copy_sets(cohort).tolist()):
        first = firsts.setdefault(number, row)
        case, original = cohort.records[row]["case"], cohort.records[first]["case"]
        if case == original or case in listed:
            continue
        listed.add(case)
        identical = cohort.keys[row] == cohort.keys[first]
        detail = f"identical to {original}" if identical else f"shows the same as {original}"
        differences = {
            "label": (cohort.truth[row] != cohort.truth[first]).any(),
            "patient": cohort.patients[row] != cohort.patients[first],
            "set": roles[row] != roles[first],
        }
        if differs := [name for name, different in differences.items() if different]:
            detail += f", with another {' and '.join(differs)}"
        severity = (_DENIED_COPY_SEVERITY if differs else _COPY_SEVERITY) + agreements[row] / 10
        fields = {"copy_of": original, "identical": identical, "differs": differs}
        yield _about(cohort, row, COPY, severity, detail, **fields)

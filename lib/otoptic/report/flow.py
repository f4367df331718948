"""The flow of cases through a study, from those given to those analysed."""

from collections import Counter
from dataclasses import dataclass

from otoptic.report.results import Result, sets_of


@dataclass(frozen=True)
class Analysed:
    name: str | None
    cases: int
    declined: int | None
    """None if the primary model has no way to decline."""


@dataclass(frozen=True)
class Flow:
    unreadable: int
    excluded: dict[str, int]
    """By reason, the commonest first."""
    development: dict[str, int]
    """The cases that only trained a model or validated it."""
    sets: list[Analysed]

    @property
    def analysed(self) -> int:
        return sum(each.cases for each in self.sets)

    @property
    def included(self) -> int:
        return self.analysed + sum(self.development.values())

    @property
    def given(self) -> int:
        return self.included + self.unreadable + sum(self.excluded.values())


def flow_of(section: Result) -> Flow:
    unreadable, excluded, development = 0, Counter[str](), Counter[str]()
    for row in section.get("left_out", ()):
        if row["stage"] == "unreadable":
            unreadable += row["cases"]
        elif row["stage"] == "excluded":
            excluded[row["reason"] or "no reason given"] += row["cases"]
        else:
            development[row["stage"]] += row["cases"]
    sets = []
    for part in sets_of(section):
        if unknown := part.cohort.get("without_truth"):
            excluded["no true class"] += unknown
        declined = part.main_row("declined").get("declined")
        sets.append(Analysed(part.name, part.cohort["cases"], declined))
    return Flow(unreadable, dict(excluded.most_common()), dict(sorted(development.items())), sets)

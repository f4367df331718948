"""Results of `otoptic.stats.compare` as reports use them: set by set, and as sections."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from otoptic.errors import counted
from otoptic.stats.terms import FORMAT_VERSION, MACRO, THIS_DATA, clusters_text

Result = dict[str, Any]


@dataclass(frozen=True)
class SetResult:
    """The rows of a result that concern one set of cases."""

    result: Result
    cohort: dict[str, Any]

    def __getitem__(self, table: str) -> list[dict[str, Any]]:
        return [row for row in self.result.get(table, ()) if row.get("set") == self.name]

    @property
    def name(self) -> str | None:
        return self.cohort.get("set")

    @property
    def task(self) -> str:
        return str(self.result["settings"]["task"])

    @property
    def binary(self) -> bool:
        return self.task == "binary"

    @property
    def classes(self) -> list[str]:
        return list(self.result["settings"]["classes"])

    @property
    def headline(self) -> str:
        return self.classes[0] if self.binary else MACRO

    @property
    def show_folds(self) -> bool:
        return bool(self.result["settings"].get("show_folds"))

    @cached_property
    def everyone(self) -> list[str]:
        """The raters of all the sets. Readers come last, so that a model keeps its place."""
        rows = sorted(self.result["curves"], key=lambda row: row["role"] == "reader")
        return list(dict.fromkeys(row["name"] for row in rows))

    @property
    def primary(self) -> str:
        """The rater that the summary is about."""
        return str(self.result["settings"].get("primary") or self.everyone[0])

    @cached_property
    def models(self) -> list[str]:
        """This set's models and ensembles."""
        return list(dict.fromkeys(row["name"] for row in self["curves"] if row["role"] != "reader"))

    @cached_property
    def flattered(self) -> set[str]:
        """The raters whose threshold was chosen on the very cases that it decides."""
        return {row["name"] for row in self["operating_points"] if row["chosen_on"] == THIS_DATA}

    def style_of(self, name: str) -> int:
        """A rater's place, which gives it one colour in every figure."""
        return self.everyone.index(name)

    def main_row(self, table: str) -> dict[str, Any]:
        """The primary rater's row for the headline class, or an empty one."""
        rows = (r for r in self[table] if (r["name"], r["class"]) == (self.primary, self.headline))
        return next(rows, {})

    @property
    def clustering(self) -> str:
        """What follows the number of cases, as in `36 cases from 18 patients`."""
        count, column = self.cohort["clusters"], self.cohort["cluster_column"]
        return f" from {clusters_text(count, column)}" if count else ""

    @property
    def summary(self) -> str:
        """The cohort in one line."""
        cohort = self.cohort
        text = counted(cohort["cases"], "case") + self.clustering
        counts = [f"{name}: {count:,}" for name, count in cohort["classes"].items()]
        positive = f"; the positive class is {self.headline}" if self.binary else ""
        return f"{text} ({', '.join(counts)}){positive}"


def sections_of(result: Result) -> list[Result]:
    return list(result.get("sections") or [result])


def sets_of(section: Result) -> list[SetResult]:
    return [SetResult(section, cohort) for cohort in section["cohort"]]


def section_title(section: Result) -> str:
    names = list(dict.fromkeys(row["name"] for row in section["curves"]))
    shown = names if len(names) <= 4 else [*names[:4], "..."]
    return str(section.get("title") or ", ".join(shown))


def merge_results(results: Sequence[Result]) -> Result:
    """One result with a section for each, in order.

    Args:
        results: Results of `otoptic.stats.compare` or `read_result`, or earlier merged ones.

    Example:
        >>> both = merge_results([compare("task1.csv"), compare("task2.csv")])
    """
    sections = [section for result in results for section in sections_of(result)]
    merged = [result for result in results if "sections" in result]
    return {
        "sections": sections,
        "remarks": [text for result in merged for text in result.get("remarks", ())],
        "pictures": [each for result in merged for each in result.get("pictures", ())],
        "format_version": FORMAT_VERSION,
    }

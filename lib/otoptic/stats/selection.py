"""Choosing raters by name, by glob, or as `models`, `readers` and `best:...`."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import combinations, product

from otoptic.errors import UsageError, some
from otoptic.stats.areas import Areas
from otoptic.stats.options import Options
from otoptic.stats.results import Notes
from otoptic.stats.study import Rater, Study

BEST = "best:"
MAX_PAIRS = 5_000


def matches(name: str, pattern: str) -> bool:
    return name.casefold() == pattern.casefold() or fnmatchcase(name.casefold(), pattern.casefold())


def _named(raters: Sequence[Rater], selector: str) -> list[Rater]:
    if exact := [rater for rater in raters if rater.name == selector]:
        return exact
    if selector in ("models", "readers"):
        return [rater for rater in raters if f"{rater.role}s" == selector]
    found = [rater for rater in raters if matches(rater.name, selector)]
    return found or [rater for rater in raters if matches(rater.table, selector)]


def select(study: Study, selector: str, notes: Notes) -> list[Rater]:
    """The raters of this set that a selector names, which may be none."""
    found = _named(study.raters, selector.removeprefix(BEST))
    if not selector.startswith(BEST) or len(found) < 2:
        return found
    aucs = {each: Areas(study, each.reads, Options()).auc(study.task.headline) for each in found}
    best = max(found, key=lambda rater: aucs[rater] if aucs[rater] >= 0 else -1)
    text = f"{selector} is {best.name}, chosen on the data it is scored on, which flatters it"
    notes.add(study.where(text))
    return [best]


def primary(study: Study, options: Options) -> Rater | None:
    """The rater that a summary is about: the one named, or else the first model."""
    if options.primary:
        return next(iter(select(study, options.primary, Notes(quiet=True))), None)
    return next((rater for rater in study.raters if rater.automatic), study.raters[0])


def split(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def require(studies: Sequence[Study], selectors: Iterable[str], flag: str) -> None:
    """Refuse a selector that names nobody in any set."""
    raters = [rater for study in studies for rater in study.raters]
    for selector in selectors:
        if not _named(raters, selector.removeprefix(BEST)):
            names = some(dict.fromkeys(rater.name for rater in raters), 30)
            raise UsageError(f"{flag} {selector!r} matches no curve; the curves are {names}")


def _default_pairs(study: Study, every: bool) -> list[tuple[Rater, Rater]]:
    raters = study.raters
    if any(rater.modality and rater.role == "reader" for rater in raters):
        # The reader study answers the question; each reader across modalities is a detail.
        return [
            (a, b)
            for a, b in combinations(raters, 2)
            if (every and a.reader == b.reader) or "reader" not in (a.role, b.role)
        ]
    others = [rater for rater in raters if rater.role != "reader"]
    if every or not others:
        return list(combinations(raters, 2))
    if len(others) > 1:
        return list(combinations(others, 2))
    return [pair for pair in combinations(raters, 2) if others[0] in pair]


def pairs(study: Study, options: Options, notes: Notes) -> list[tuple[Rater, Rater]]:
    """The pairs to test: those of `compare`, or else the models among themselves."""
    found = [] if options.compare else _default_pairs(study, options.delong)
    for text in options.compare:
        groups = [select(study, selector, notes) for selector in split(text)]
        if len(groups) == 1:
            found += combinations(groups[0], 2)
        for first, second in combinations(groups, 2):
            found += (pair for pair in product(first, second) if pair[0] is not pair[1])
    distinct = {frozenset(pair): pair for pair in reversed(found)}
    if len(distinct) > MAX_PAIRS:
        raise UsageError(
            f"{len(distinct):,} pairs of curves are over the limit of {MAX_PAIRS:,}; "
            "choose some with --compare"
        )
    return [pair for pair in dict.fromkeys(found) if distinct[frozenset(pair)] == pair]

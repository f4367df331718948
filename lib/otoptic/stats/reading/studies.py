"""Loading tables as studies, stage by stage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from otoptic.errors import InputError, OnError, UsageError, raise_error, some
from otoptic.stats.options import Options
from otoptic.stats.reading.cohort import join
from otoptic.stats.reading.pairing import Part, identify, is_held_back, split_sets
from otoptic.stats.reading.raters import gather_raters, numbering
from otoptic.stats.reading.sheets import Sheet, read_sheets
from otoptic.stats.reading.sources import TableSource, sources
from otoptic.stats.results import Notes
from otoptic.stats.study import Study
from otoptic.tables import predictions
from otoptic.tables.names import value_key
from otoptic.tables.vocabulary import VALIDATION, set_of

Sets = dict[str | None, list[Part]]


@dataclass(frozen=True)
class Loaded:
    sources: list[TableSource]
    studies: list[Study]
    validation: Study | None
    """The cases on which thresholds are chosen."""
    held_back: list[str]
    """The sets of the given tables that are reported only if `--set` names them."""


def _reported(sets: Sets, options: Options) -> list[str | None]:
    if options.sets:
        names = {value_key(name): name for name in sets if name}
        if absent := [name for name in options.sets if value_key(name) not in names]:
            choices = f"the sets are {some(names.values(), 20)}" if names else "no table has sets"
            raise UsageError(f"--set {absent[0]!r} is no set; {choices}")
        return list(dict.fromkeys(names[value_key(name)] for name in options.sets))
    reported = [name for name in sets if not is_held_back(name)] or list(sets)
    return sorted(reported, key=lambda name: value_key(name) != "test")


def _validation_set(sets: Sets) -> str | None:
    return next((name for name in sets if set_of(name) == VALIDATION), None)


def _validation_sources(given: Sequence[TableSource], options: Options) -> list[TableSource]:
    """Validation tables take their models' names by position, unless the names already match."""
    found = [
        replace(each, content=each.path / predictions.VALIDATION)
        if each.path and each.path.is_dir()
        else each
        for each in sources(options.validation)
    ]
    names = list(dict.fromkeys(source.name for source in given))
    if len(found) > len(names) or any(each.named or each.name in names for each in found):
        return found
    return [replace(each, name=name) for each, name in zip(found, names, strict=False)]


def _run_validations(given: Sequence[TableSource], options: Options) -> list[TableSource]:
    """The runs' own validation predictions, read only when a threshold is to be chosen."""
    chooses = isinstance(options.rule, str) or (options.rule is None and options.ensemble)
    if options.validation or not (chooses or any(map(is_held_back, options.sets))):
        return []
    paths = {source: source.run / predictions.VALIDATION for source in given if source.run}
    return [replace(s, content=path, set=None) for s, path in paths.items() if path.exists()]


def load(
    given: Sequence[TableSource], options: Options, notes: Notes, on_error: OnError = raise_error
) -> Loaded:
    every = [*given, *_run_validations(given, options)]
    task, sheets = read_sheets(every, options, notes, on_error)
    sheets = identify(sheets, options, notes)
    sets, extra, quiet = split_sets(sheets, notes), list[Sheet](), Notes(quiet=True)
    tuning, tuning_name = sets, _validation_set(sets)
    if options.validation:
        # Subgroups and clusters play no part in a threshold, so these tables may lack them.
        bare = replace(options, by=(), cluster=None, no_cluster=True, set_column=None)
        _, extra = read_sheets(_validation_sources(given, options), bare, quiet, raise_error, task)
        tuning = split_sets(identify(extra, options, quiet), quiet)
        tuning_name = _validation_set(tuning) or next(iter(tuning))
        if len(tuning) > 1 and not _validation_set(tuning):
            raise UsageError(f"--validation has several sets ({some(tuning)}), none named so")
    folds = numbering([*sheets, *extra], "fold")

    def study(name: str | None, parts: list[Part], notes: Notes) -> Study:
        cohort, cases = join(name, parts, task, options, notes)
        return gather_raters(cohort, parts, cases, folds, options, notes)

    studies = [study(name, sets[name], notes) for name in _reported(sets, options)]
    reported = [each.name for each in studies]
    given_sets = (name for name, parts in sets.items() if any(s.source in given for s, _ in parts))
    held_back = [] if options.sets else [n for n in given_sets if n and n not in reported]
    if not any(each.raters for each in studies):
        raise InputError("no case has both a truth and a score", sheets[0].table.source)
    has_validation = bool(options.validation or tuning_name)
    return Loaded(
        [sheet.source for sheet in sheets],
        [each for each in studies if each.raters],
        study(tuning_name, tuning[tuning_name], quiet) if has_validation else None,
        held_back,
    )

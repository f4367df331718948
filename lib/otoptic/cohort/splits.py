"""Splitting a cohort into training, validation and test sets that share no group.

A fold is worked out as an array of roles, one for each record: `train`, `validation`, `excluded`,
or the name of a test set.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from otoptic.cohort.dealing import Deck
from otoptic.cohort.groups import are_ids_reused, connected, equal_pairs
from otoptic.cohort.loading import Cohort
from otoptic.cohort.sources import field_names
from otoptic.cohort.split_files import Roles, read_roles, roles_csv
from otoptic.errors import InputError, Source, UsageError, counted, some
from otoptic.tables.inputs import each_given
from otoptic.tables.names import require_name, value_key
from otoptic.tables.vocabulary import EXCLUDED, TEST, TRAIN, VALIDATION, set_of, site_column

log = logging.getLogger(__name__)

_HOLD_OUT_FOLDS = 5  # a single fold tests on a fifth of the data


@dataclass(frozen=True)
class SplitOptions:
    """How a cohort is split. `make_plan` takes whatever is left out from the recipe.

    Attributes:
        folds: How many folds; 1 holds out a fifth. With `column`, one by default.
        validation_fraction: The share of a fold's training rows that validates it.
        seed: Of the folds. By default the plan's.
        column: A column of fixed sets, in which each value but the next two kinds is a test set.
        train: The values of that column to train on.
        validation: Those to validate on.
        file: Another run's `splits.csv`, or a table of the user's own.

    Example:
        SplitOptions(column="site", train="north", validation="south")
    """

    folds: int | None = None
    validation_fraction: float | None = None
    seed: int | None = None
    column: str | None = None
    train: tuple[str, ...] = ()
    validation: tuple[str, ...] = ()
    file: Source | None = None

    def __post_init__(self) -> None:
        for name in ("train", "validation"):
            object.__setattr__(self, name, tuple(each_given(getattr(self, name))))
        too_few = self.folds is not None and self.folds < 1
        if too_few or not 0 <= (self.validation_fraction or 0) <= 0.5:
            raise UsageError("folds must be at least 1, and the validation fraction from 0 to 0.5")
        if self.file and self.column:
            raise UsageError("splits come from a file or from a column, not from both")
        if (self.train or self.validation) and not self.column:
            raise UsageError("naming the values to train or validate on needs a column to split by")


@dataclass(frozen=True)
class Fold:
    number: int  # from 1
    train: np.ndarray  # indices into the cohort
    validation: np.ndarray
    tests: dict[str, np.ndarray]


@dataclass(frozen=True)
class Splits:
    folds: tuple[Fold, ...]
    validation_drawn: bool  # False if the user named the validation set, which then never trains
    groups: Sequence[str]  # each record's, by name: the cohort's own, or those of a saved file


def make_splits(cohort: Cohort, options: SplitOptions | None = None) -> Splits:
    """Stratified, grouped folds; or the fixed sets of a column; or those of a saved file.

    Args:
        cohort: From `load_cohort`.
        options: By default five folds from seed 0, each validated on a tenth of its training rows.

    Example:
        first = make_splits(load_cohort("labels.csv"), SplitOptions(folds=3)).folds[0]
    """
    options = options or SplitOptions()
    seed = options.seed or 0
    fraction = 0.1 if options.validation_fraction is None else options.validation_fraction
    names = [record["group"] for record in cohort.records]
    if options.file:
        roles = read_roles(options.file, cohort)
    else:
        fixed = _fixed_roles(cohort, options)
        alone = options.column and options.folds in (None, 1)
        folds = [fixed] if alone else _cross_validation(cohort, fixed, options.folds or 5, seed)
        roles = Roles(folds, names, validation_drawn=VALIDATION not in fixed)
    if not cohort.group_is_chosen:
        _check_recounted_ids(cohort, roles.folds)
    _exclude_leaks(cohort, roles.folds)
    grouped = regrouped(cohort, roles.groups)
    for number, fold in enumerate(roles.folds, 1):
        if VALIDATION not in fold:
            rows, rng = np.flatnonzero(fold == TRAIN), np.random.default_rng([seed, number])
            fold[rows[_deck(grouped, rows).draw(fraction, rng)]] = VALIDATION
        _check_classes(cohort, fold, number)
    made = tuple(_fold(number, fold) for number, fold in enumerate(roles.folds, 1))
    return Splits(made, roles.validation_drawn, roles.groups)


def regrouped(cohort: Cohort, names: Sequence[str]) -> Cohort:
    """The cohort under its splits' groups, so that runs with the same splits can be paired."""
    if all(record["group"] == name for record, name in zip(cohort.records, names, strict=True)):
        return cohort
    records = [record | {"group": name} for record, name in zip(cohort.records, names, strict=True)]
    pairs = [*equal_pairs(cohort.groups.tolist()), *equal_pairs(names)]
    return replace(cohort, records=records, groups=connected(len(records), pairs))


def splits_csv(cohort: Cohort, splits: Splits) -> bytes:
    """The table that `SplitOptions.file` reads back."""
    folds = [roles_of(fold, len(cohort.records)) for fold in splits.folds]
    return roles_csv(cohort, Roles(folds, splits.groups, splits.validation_drawn))


def roles_of(fold: Fold, count: int) -> np.ndarray:
    """The role in a fold of each of the cohort's `count` records."""
    roles = np.full(count, EXCLUDED, dtype=object)
    for name, rows in ({TRAIN: fold.train, VALIDATION: fold.validation} | fold.tests).items():
        roles[rows] = name
    return roles


def _fixed_roles(cohort: Cohort, options: SplitOptions) -> np.ndarray:
    """External sets, and the sets that a column names. Every other record trains."""
    roles = np.where(cohort.external == "", TRAIN, cohort.external)
    if options.column is None:
        return roles
    column = require_name(field_names(cohort.records), options.column)
    internal = np.flatnonzero(cohort.external == "")
    if blank := [cohort.records[i]["case"] for i in internal if column not in cohort.records[i]]:
        raise InputError(f"no value for '{column}' in {some(blank)}")
    cells = [str(cohort.records[index][column]) for index in internal]
    spellings = {value_key(cell): cell for cell in reversed(cells)}
    named = dict.fromkeys(map(value_key, options.train), TRAIN)
    named |= dict.fromkeys(map(value_key, options.validation), VALIDATION)
    role_of = {key: named.get(key) or set_of(cell) or cell for key, cell in spellings.items()}
    if set(named) - set(spellings) or TRAIN not in role_of.values():
        choices = some(sorted(spellings.values()), 20)
        raise UsageError(f"--train-on and --validate-on must name values of '{column}': {choices}")
    roles[internal] = [role_of[value_key(cell)] for cell in cells]
    return roles


def _deck(cohort: Cohort, rows: np.ndarray) -> Deck:
    """Of these rows alone, so that no test row has a say in which others validate."""
    return Deck.of([cohort.keys[row] for row in rows], cohort.groups[rows], cohort.truth[rows])


def _cross_validation(
    cohort: Cohort, fixed: np.ndarray, wanted: int, seed: int
) -> list[np.ndarray]:
    rows = np.flatnonzero(fixed == TRAIN)
    deck = _deck(cohort, rows)
    count = wanted if wanted > 1 else _HOLD_OUT_FOLDS
    sizes = len(set(deck.groups)), np.bincount(deck.strata).max()
    if min(sizes) < count:
        found = f"{sizes[0]} groups, and {sizes[1]} records in the largest class"
        raise InputError(f"too little data for {count} folds: {found}")
    fold_of = deck.deal(count, np.random.default_rng(seed))
    tests = [rows[fold_of == index] for index in range(count)]
    for name, has_class in zip(cohort.classes, cohort.truth[rows].T, strict=True):
        if 1 < (holders := len(set(deck.groups[has_class > 0]))) < count:
            log.warning("'%s' has only %d groups, so some folds do not test it", name, holders)
    folds = [fixed.copy() for _ in range(wanted)]
    for roles, test in zip(folds, tests, strict=False):
        roles[test] = "out-of-fold" if TEST in fixed else TEST
    return folds


def _check_recounted_ids(cohort: Cohort, folds: Sequence[np.ndarray]) -> None:
    """Ask what an id means if most of a held-out site's are also another's, or the reverse.

    A few shared ids are patients who went to both. Among sites that all train, taking two people
    for one leaks nothing and only miscounts them, so that is a warning.
    """
    site, column = site_column(field_names(cohort.records)), cohort.group_column
    trains = np.any([roles == TRAIN for roles in folds], axis=0)
    ids, training = defaultdict(set), set()
    for row, patient in enumerate(cohort.patients):
        place = cohort.external[row] or value_key(cohort.records[row].get(site or "", ""))
        ids[place].add(patient)
        if trains[row]:
            training.add(place)
    for place in sorted(ids, key=training.__contains__):
        own = ids[place] - {None}
        elsewhere = set().union(*(ids[other] for other in training - {place})) - {None}
        shared = len(own & elsewhere)
        if not are_ids_reused(shared, min(len(own), len(elsewhere))):
            continue
        question = (
            f"{shared} of the {len(own)} ids in '{column}' of {place or 'one site'} are also "
            f"another site's. If each site numbers its own patients, add --group "
            f"'{site or 'site'},{column}'; if they are the same people, --group '{column}'"
        )
        if place not in training:
            raise InputError(question)
        log.warning("%s", question)
        return


def _exclude_leaks(cohort: Cohort, folds: Sequence[np.ndarray]) -> None:
    """Sets that others chose can share a patient or a copy. Test sets stay whole."""
    groups = cohort.groups
    leaks = np.zeros(len(groups), bool)
    for roles in folds:
        for role, harmless in (VALIDATION, [TRAIN]), (TRAIN, []):
            held_out = ~np.isin(roles, [role, EXCLUDED, *harmless])
            leaking = (roles == role) & np.isin(groups, groups[held_out])
            roles[leaking] = EXCLUDED
            leaks |= leaking
    if leaks.any():
        log.warning(
            "%s left out of training, as their patient or a copy is held out (if each"
            " site numbers its own patients, add --group site,patient): %s",
            counted(leaks.sum(), "record is", "records are"),
            some(cohort.records[index]["case"] for index in np.flatnonzero(leaks)),
        )


def _check_classes(cohort: Cohort, roles: np.ndarray, number: int) -> None:
    truth = cohort.truth[roles == TRAIN]
    lacking = ~truth.any(axis=0) | (truth.all(axis=0) & (cohort.task == "multilabel"))
    if lacking.any():
        raise InputError(
            f"fold {number} cannot learn {some(np.array(cohort.classes)[lacking])}: training needs"
            " examples with and without it from two groups or more; see --merge and --where"
        )


def _fold(number: int, roles: np.ndarray) -> Fold:
    sets = {name: np.flatnonzero(roles == name) for name in sorted(set(roles) - {EXCLUDED})}
    return Fold(number, sets.pop(TRAIN), sets.pop(VALIDATION, np.empty(0, int)), sets)

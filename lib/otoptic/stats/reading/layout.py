"""Which column of a table is what. An option names a column in the tables that have it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain

from otoptic.errors import InputError
from otoptic.stats.options import Options
from otoptic.stats.reading import vocabulary as usual
from otoptic.stats.reading.case_ids import find_case
from otoptic.stats.reading.columns import (
    Columns,
    class_scores,
    filled,
    given,
    holds_answers,
    holds_names,
    is_named,
    only_choice,
    sample,
    varies_within_case,
)
from otoptic.stats.reading.outputs import Output, find_outputs
from otoptic.stats.results import Notes
from otoptic.tables import Table
from otoptic.tables.names import value_key

MAX_SETS = 100


@dataclass(frozen=True)
class Layout:
    outputs: list[Output]
    case: str | None
    set: str | None
    fold: str | None
    cluster: str | None
    reader: str | None
    """The column that says who gave the row's score, in a table of one read per row."""
    modality: str | None
    repeat: str | None
    ours: bool
    """Whether `train-cnn` or `predict` wrote it, so that any other column is the user's own."""


def _key(table: Table, names: Sequence[str], case: str | None, what: str) -> str | None:
    """A column that tells a case's rows apart, as opposed to one of scores or a covariate."""
    scored = filled(table, (*usual.SCORE, *usual.CALL)) or class_scores(table.frame.columns)
    choices = []
    for column in filled(table, names):
        answers = holds_answers(table, column, ())
        if varies_within_case(table, column, case):
            is_key = bool(scored) or holds_names(table, column)
        else:  # readers who each saw cases of their own
            is_key = bool(scored) and is_named(column, usual.READER) and not (answers and case)
        choices += [column] * is_key
    return only_choice(choices, what)


def _refuse_numbered_readers(table: Table, case: str | None, options: Options) -> None:
    """Beside `score`, whole numbers in `reader` may say who read each case, or be ratings."""
    if options.reader or options.score or not (case and filled(table, usual.SCORE)):
        return
    for column in filled(table, usual.READER):
        cells = set(sample(table, column))
        numbered = len(cells) > 2 and all(map(str.isdigit, cells))
        if numbered and not varies_within_case(table, column, case):
            raise InputError(f"'{column}' could be ids or ratings; choose with --reader or --score")


def _refuse_merged_sides(table: Table, case: str | None, options: Options) -> None:
    """A patient's other ear under the same id would count as a second read of the first."""
    side = table.find(*usual.SIDE)
    if side and not options.case and varies_within_case(table, side, case):
        raise InputError(
            f"rows with one '{case}' differ in '{side}'; if each side is a case, "
            f"add --case '{case},{side}' --cluster '{case}'"
        )


def _several_models(table: Table) -> str | None:
    """The column that names each row's model, whose rows must not be pooled."""
    names = [name for name in usual.MODEL if name != "method"]  # which may be the surgeon's
    found = (c for c in filled(table, names) if not holds_answers(table, c, ()))
    return next(
        (c for c in found if table.frame[c].n_unique() > 1 and filled(table, usual.SCORE)), None
    )


def _holds_splits(table: Table, column: str) -> bool:
    """Whether a column, whatever its name, tells training or validation rows from others."""
    held_back = {*usual.TRAINING_SETS, *usual.VALIDATION_SETS}
    if not (held_back | {"test"}) & set(map(value_key, set(sample(table, column)))):
        return False
    found = set(map(value_key, table.frame[column].drop_nulls().unique().head(MAX_SETS)))
    # `valid` alone may be the opposite of `invalid`.
    return len(found) > 1 and bool(
        found & (held_back if "test" in found else {*usual.TRAINING_SETS})
    )


def _set(table: Table, options: Options, taken: Collection[str | None]) -> str | None:
    by_content = (c for c in table.frame.columns if c not in taken and _holds_splits(table, c))
    column = given(table, options.set_column) or next(
        chain(filled(table, usual.SET), by_content), None
    )
    if column is None:
        # Unlike `set`, these may also be the id of each row's examination.
        most = min(MAX_SETS, table.frame.height // 10)
        others = filled(table, usual.OTHER_SET)
        return next((c for c in others if 1 < table.frame[c].n_unique() <= most), None)
    if table.frame[column].n_unique() > MAX_SETS:
        raise InputError(f"column '{column}' names more than {MAX_SETS} sets, the limit")
    return column


def _hint_at_clusters(table: Table, notes: Notes, case: str | None) -> None:
    for column in filled(table, usual.PATIENT):
        rows = table.frame.drop_nulls(column)
        if rows[column].n_unique() < (rows[case].n_unique() if case else rows.height):
            notes.add(
                f"cases that share a '{column}' are counted as independent, which makes intervals "
                f"too narrow; add --cluster {column}"
            )


def find_layout(
    table: Table,
    truth: Columns,
    classes: Sequence[str],
    options: Options,
    notes: Notes,
    *,
    labels: bool,
    alone: bool,
) -> Layout:
    """`classes` are those of all the tables; with `labels`, they are labels that may co-occur."""
    columns = table.frame.columns
    from_run = all(map(table.find, ("case", "group"))) and bool(
        table.find("fold") or (table.find("set") and class_scores(columns))
    )
    ours = from_run and bool(class_scores(columns)) and bool(table.find("set"))
    case = find_case(table, options, list(truth.values()), alone)
    reader, modality = given(table, options.reader), given(table, options.modality)
    if not ours:
        _refuse_numbered_readers(table, case, options)
        reader = reader or _key(table, usual.READER, case, "reader")
        modality = modality or _key(
            table, (*usual.MODALITY, *usual.MODEL * bool(reader)), case, "modality"
        )
        reader = reader or _key(table, usual.MODEL, case, "reader")
        _refuse_merged_sides(table, case, options)
    if not case and (column := reader or modality or _several_models(table)):
        raise InputError(f"rows by '{column}' need a case column; choose with --case")
    cluster = given(table, options.cluster)
    if not (options.cluster or options.no_cluster):
        cluster = next(iter(filled(table, ["group"])), None) if from_run else None
        if not cluster:
            _hint_at_clusters(table, notes, case)
    sets = _set(table, options, [case, reader, modality, *truth.values()])
    keys = {
        "case": case,
        "set": sets,
        "fold": next((c for c in filled(table, usual.FOLD) if c != sets), None),
        "cluster": cluster,
        "reader": reader,
        "modality": modality,
        "repeat": None if ours else next(iter(filled(table, usual.REPEAT)), None),
    }
    taken = {*keys.values(), *truth.values(), *(table.find(name) for name in options.bands)}
    taken |= {table.find(part) for part in (options.case or "").split(",") if part}
    free = [c for c in columns if c not in taken and table.frame[c].null_count() < len(table.rows)]
    chosen = list(dict.fromkeys(filter(None, (table.find(name) for name in options.score))))
    outputs = find_outputs(table, free, classes, notes, labels=labels, ours=ours, chosen=chosen)
    return Layout(outputs, ours=ours, **keys)

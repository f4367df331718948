"""Which column of a table is what. An option names a column in the tables that have it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from otoptic.errors import InputError, some
from otoptic.names import value_key
from otoptic.stats.options import Options
from otoptic.stats.reading import vocabulary as usual
from otoptic.stats.reading.outputs import (
    Columns,
    Output,
    class_scores,
    find_outputs,
    holds_answers,
    is_named,
    sample,
)
from otoptic.stats.results import Notes
from otoptic.tables import Table

MAX_CLASSES = 100
MAX_LABELS = 60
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


def _given(table: Table, name: str | None) -> str | None:
    return table.find(name) if name else None


def _filled(table: Table, names: Sequence[str]) -> list[str]:
    frame = table.frame
    return [c for c in frame.columns if is_named(c, names) and frame[c].null_count() < frame.height]


def _only(choices: Sequence[str], what: str) -> str | None:
    if len(choices) > 1:
        raise InputError(f"the {what} could be any of {some(choices)}; choose with --{what}")
    return choices[0] if choices else None


def truth_options(table: Table, text: str) -> list[str]:
    """The columns that `--truth` names: one, or several labels with commas between."""
    names = [text] if table.find(text) else text.split(",")
    found = [table.find(f"truth_{name}", name) for name in names]
    return [column for column in found if column] if all(found) else []


def find_truth(table: Table, options: Options) -> Columns:
    """The truth column, or one per label. A table of reads may have none."""
    columns = table.frame.columns
    chosen = truth_options(table, options.truth) if options.truth else []
    labelled = {c: found[1] for c in chosen or columns if (found := usual.LABEL_TRUTH.fullmatch(c))}
    if len(chosen) > 1 or (chosen and labelled and table.find(f"p_{labelled[chosen[0]]}")):
        return {labelled.get(column, column): column for column in chosen}
    if column := chosen[0] if chosen else _only(_filled(table, ["truth"]), "truth"):
        return {None: column}
    scored = class_scores(columns)
    if len(labelled) > 1 or any(table.find(f"p_{label}") for label in labelled.values()):
        return {label: column for column, label in labelled.items()}
    if len(scored) > 1 and all(map(table.find, scored)):
        return {label: table.require(label) for label in scored}
    free = [c for c in [*_filled(table, usual.TRUTH), *labelled] if c not in options.score]
    column = _only(free, "truth")
    return {None: column} if column else {}


def spellings(table: Table, column: str) -> list[str]:
    """A column's distinct values, each in the spelling that comes first."""
    cells = table.frame[column].drop_nulls().unique(maintain_order=True)
    if len(cells) > 4 * MAX_CLASSES:
        raise InputError(f"column '{column}' has {len(cells):,} different values: not classes")
    return list({value_key(cell): cell for cell in cells.reverse()}.values())


def with_joint_case(table: Table, options: Options) -> Table:
    """Add a case column joined from `--case A,B`, or a scan or patient, and a side."""
    if options.case:
        name, parts = options.case, [table.find(part) for part in options.case.split(",")]
    elif _filled(table, [name for name in (*usual.CASE, *usual.OTHER_CASE) if name != "scan"]):
        return table
    else:
        name, parts = "case", [table.find("scan", *usual.PATIENT), table.find(*usual.SIDE)]
    columns = [part for part in parts if part]
    if table.find(name) or len(columns) < len(parts):
        return table
    joint = table.frame.select(pl.concat_str(columns, separator=":").alias(name)).to_series()
    # A patient's side may be photographed several times, and then names no single case.
    if not (options.case or _are_unique(table, [*columns, *_row_keys(table, options)])):
        return table
    return replace(table, frame=table.frame.with_columns(joint))


def _are_unique(table: Table, columns: Sequence[str]) -> bool:
    return table.frame.n_unique(list(dict.fromkeys(columns))) == table.frame.height


def _holds_names(table: Table, column: str) -> bool:
    """Words or whole numbers, as opposed to a column of scores that is called `model`."""
    whole = all(cell.isdigit() for cell in sample(table, column))
    return whole or not holds_answers(table, column, ())


def _row_keys(table: Table, options: Options) -> list[str]:
    """The columns that may give a case several rows: none, unless one says who scored it."""
    given = [c for name in (options.reader, options.modality) if (c := _given(table, name))]
    who = [c for c in _filled(table, (*usual.READER, *usual.MODEL)) if _holds_names(table, c)]
    return [*given, *who, *_filled(table, (*usual.MODALITY, *usual.REPEAT))] if given or who else []


def _case(table: Table, options: Options, taken: Sequence[str], alone: bool) -> str | None:
    if column := _given(table, options.case):
        return column
    cluster = _given(table, options.cluster)
    keys = _row_keys(table, options)
    for names in (usual.CASE, usual.OTHER_CASE, usual.PATIENT):
        choices = [column for column in _filled(table, names) if column not in taken]
        # A patient's id names a case only while nobody scores a patient twice.
        shared = choices if names is usual.PATIENT else [cluster]
        own = keys if names is usual.PATIENT else [*keys, *_filled(table, usual.MODALITY)]
        choices = [c for c in choices if c not in shared or _are_unique(table, [c, *own])]
        if alone and not own and len(choices) > 1:
            return max(choices, key=lambda column: table.frame[column].n_unique())
        if choices:
            return _only(choices, "case")
    return None


def _varies_within_case(table: Table, column: str, case: str | None) -> bool:
    if case is None:
        return False
    pairs = table.frame.select(pl.struct(case, column).n_unique()).item()
    return bool(pairs > table.frame[case].n_unique())


def _key(table: Table, names: Sequence[str], case: str | None, what: str) -> str | None:
    """A column that tells a case's rows apart, as opposed to one of scores or a covariate."""
    scored = _filled(table, (*usual.SCORE, *usual.CALL)) or class_scores(table.frame.columns)
    choices = []
    for column in _filled(table, names):
        answers = holds_answers(table, column, ())
        if _varies_within_case(table, column, case):
            is_key = bool(scored) or _holds_names(table, column)
        else:  # readers who each saw cases of their own
            is_key = bool(scored) and is_named(column, usual.READER) and not (answers and case)
        choices += [column] * is_key
    return _only(choices, what)


def _refuse_numbered_readers(table: Table, case: str | None, options: Options) -> None:
    """Beside `score`, whole numbers in `reader` may say who read each case, or be ratings."""
    if options.reader or options.score or not (case and _filled(table, usual.SCORE)):
        return
    for column in _filled(table, usual.READER):
        cells = set(sample(table, column))
        numbered = len(cells) > 2 and all(map(str.isdigit, cells))
        if numbered and not _varies_within_case(table, column, case):
            raise InputError(f"'{column}' could be ids or ratings; choose with --reader or --score")


def _set(table: Table, options: Options) -> str | None:
    column = _given(table, options.set_column) or next(iter(_filled(table, usual.SET)), None)
    if column is None:
        # Unlike `set`, these may also be the id of each row's examination.
        most = min(MAX_SETS, table.frame.height // 10)
        others = _filled(table, usual.OTHER_SET)
        return next((c for c in others if 1 < table.frame[c].n_unique() <= most), None)
    if table.frame[column].n_unique() > MAX_SETS:
        raise InputError(f"column '{column}' names more than {MAX_SETS} sets, the limit")
    return column


def _hint_at_clusters(table: Table, notes: Notes, case: str | None) -> None:
    for column in _filled(table, usual.PATIENT):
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
    case = _case(table, options, list(truth.values()), alone)
    reader, modality = _given(table, options.reader), _given(table, options.modality)
    if not ours:
        _refuse_numbered_readers(table, case, options)
        reader = reader or _key(table, usual.READER, case, "reader")
        modality = modality or _key(
            table, (*usual.MODALITY, *usual.MODEL * bool(reader)), case, "modality"
        )
        reader = reader or _key(table, usual.MODEL, case, "reader")
    if (reader or modality) and not case:
        raise InputError(f"rows by '{reader or modality}' need a case column; choose with --case")
    cluster = _given(table, options.cluster)
    if not (options.cluster or options.no_cluster):
        cluster = next(iter(_filled(table, ["group"])), None) if from_run else None
        if not cluster:
            _hint_at_clusters(table, notes, case)
    keys = {
        "case": case,
        "set": _set(table, options),
        "fold": next(iter(_filled(table, ["fold"])), None),
        "cluster": cluster,
        "reader": reader,
        "modality": modality,
        "repeat": None if ours else next(iter(_filled(table, usual.REPEAT)), None),
    }
    taken = {*keys.values(), *truth.values(), *(table.find(name) for name in options.bands)}
    taken |= {table.find(part) for part in (options.case or "").split(",") if part}
    free = [c for c in columns if c not in taken and table.frame[c].null_count() < len(table.rows)]
    chosen = list(dict.fromkeys(filter(None, (table.find(name) for name in options.score))))
    outputs = find_outputs(table, free, classes, notes, labels=labels, ours=ours, chosen=chosen)
    return Layout(outputs, ours=ours, **keys)

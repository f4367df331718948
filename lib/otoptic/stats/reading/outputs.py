"""Which columns hold the answers of a model or a reader."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from otoptic.errors import InputError, some
from otoptic.files import natural_key
from otoptic.stats.reading import vocabulary as usual
from otoptic.stats.reading.columns import (
    Columns,
    class_scores,
    holds_answers,
    is_named,
    sample,
)
from otoptic.stats.results import Notes
from otoptic.tables import Table
from otoptic.tables.names import value_key
from otoptic.tables.vocabulary import yes_or_no


@dataclass(frozen=True)
class Output:
    """One rater's columns. Without a name it is called after its table."""

    name: str | None
    scores: Columns = field(default_factory=dict)
    calls: Columns = field(default_factory=dict)
    chosen: bool = False
    """Whether `--score` named it, which settles any doubt about what it holds."""


def _holds_calls(table: Table, column: str) -> bool:
    cells = set(sample(table, column))
    return not any(
        usual.NUMBER.fullmatch(c) and not value_key(c).lstrip("-").isdigit() for c in cells
    )


def _sum_to_one(table: Table, columns: Collection[str]) -> bool:
    total = np.sum([table.numbers(column) for column in columns], axis=0)
    return any(np.allclose(total[np.isfinite(total)], whole, rtol=0.02) for whole in (1, 100))


def _spaced(name: str) -> str:
    """The form in which a header's `acute_otitis` is the class `Acute otitis`."""
    return name.casefold().replace("_", " ")


def _class_columns(table: Table, free: Sequence[str], classes: Collection[str]) -> Columns:
    """The `p_<class>` columns, unless they are rather models, as `score_1` and `score_2` are."""
    spelled = {_spaced(name): name for name in classes}
    found = {spelled.get(_spaced(name), name): c for name, c in class_scores(free).items()}
    theirs, ours = set(map(value_key, found)), set(map(value_key, classes))
    if len(found) == 1:
        fits = theirs <= ours or (len(ours) == 1 and yes_or_no(*ours) is None)
    else:
        words = any(not key.isdigit() and yes_or_no(key) is None for key in theirs & ours)
        fits = words or (bool(theirs & ours) and _sum_to_one(table, found.values()))
    return dict(found.items()) if fits else {}


def _by_prefix(
    free: Sequence[str], classes: Collection[str], suffix: str = "$"
) -> dict[str, Columns]:
    """Complete families of columns such as `vgg_normal`, `vgg_effusion`, less any `suffix`."""
    families: dict[str, Columns] = defaultdict(dict)
    for column in free:
        bare = re.sub(suffix, "", column)
        for name in classes:
            if _spaced(bare).endswith(_spaced(name)):
                families[bare[: -len(name)].rstrip("_. -:")][name] = column
    return {prefix: found for prefix, found in families.items() if len(found) == len(classes)}


def _label_outputs(free: Sequence[str], labels: Collection[str]) -> list[Output]:
    families = _by_prefix(free, labels)
    calls = next((families.pop(p) for p in list(families) if is_named(p, usual.CALL)), {})
    for prefix, columns in families.items():
        if is_named(prefix, usual.SCORE):
            listed: Columns = {None: "prediction"} if "prediction" in free else {}
            return [Output(None, columns, calls or listed)]
    others = [Output(prefix or None, columns) for prefix, columns in families.items()]
    return [Output(None, calls)] * bool(calls) + others


def _with_own_calls(table: Table, outputs: dict[str, Output]) -> list[Output]:
    """Make `vgg_pred` the decisions of `vgg_prob`, not a rater beside it."""

    words = {column: set(re.split(r"[\W_]+", column.casefold())) for column in outputs}
    stems = {column: own - {*usual.SCORE, *usual.CALL_WORDS} for column, own in words.items()}
    named = [
        c for c, own in words.items() if own & {*usual.CALL_WORDS} and not own & {*usual.SCORE}
    ]
    for call in (column for column in named if _holds_calls(table, column)):
        owners = [c for c in outputs if stems[c] == stems[call] and not _holds_calls(table, c)]
        if len(owners) == 1 and not outputs[owners[0]].calls:
            outputs[owners[0]] = replace(outputs[owners[0]], calls={None: call})
            del outputs[call]
    return list(outputs.values())


def _name_left_out(table: Table, columns: Sequence[str], notes: Notes) -> None:
    if columns:
        notes.add(f"{table.source}: not taken as scores: {some(columns)} (--score chooses)")


def _name_unreadable(table: Table, columns: Sequence[str], notes: Notes) -> None:
    """Columns that look like a rater's, by their name or some decimals, but hold other words."""
    for column in columns:
        if is_named(
            column, (*usual.NOT_A_SCORE, *usual.READER, *usual.MODEL)
        ) or usual.ID_WORD.search(column):
            continue
        if usual.READER_WORD.search(column) or not _holds_calls(table, column):
            notes.add(
                f"{table.source}: '{column}' is left out, as it holds neither numbers nor classes"
            )


def _with_rereads(outputs: Sequence[Output]) -> list[Output]:
    """Make `reader1_repeat`, or `reader1_read2`, a later read of `reader1`, not one more reader."""
    readers: dict[str | None, list[Output]] = defaultdict(list)
    for each in outputs:
        is_reader = each.name and usual.READER_WORD.search(each.name)
        readers[usual.REREAD.sub("", each.name or "") if is_reader else each.name].append(each)
    return [
        replace(each, name=name) if len(reads) > 1 else each
        for name, reads in readers.items()
        for each in sorted(reads, key=lambda each: natural_key(each.name or ""))
    ]


def _candidates(table: Table, free: Sequence[str], classes: Collection[str]) -> list[str]:
    return [
        column
        for column in free
        if not (is_named(column, usual.NOT_A_SCORE) or usual.ID_WORD.search(column))
        and (is_named(column, usual.SCORE) or holds_answers(table, column, classes))
    ]


def _plain_outputs(
    table: Table, free: Sequence[str], classes: Collection[str], notes: Notes
) -> list[Output]:
    """One curve for each column of answers, or only for those that are named as scores."""
    candidates = _candidates(table, free, classes)
    _name_unreadable(table, [column for column in free if column not in candidates], notes)
    own = [c for c in candidates if is_named(c, (*usual.SCORE, *usual.CALL))]
    if own:
        words = (usual.SCORE_WORD, usual.READER_WORD, usual.MODEL_WORD)
        kept = [c for c in candidates if c in own or any(word.search(c) for word in words)]
        if all(is_named(c, usual.CALL) and _holds_calls(table, c) for c in own):
            kept = candidates
        _name_left_out(table, [column for column in candidates if column not in kept], notes)
        candidates = kept
    calls = [c for c in candidates if is_named(c, usual.CALL) and _holds_calls(table, c)]
    scores = [c for c in candidates if c not in calls and not usual.READER_WORD.search(c)]
    outputs = {c: Output(None if own == [c] else c, {None: c}) for c in candidates}
    if len(calls) == len(scores) == 1:
        if is_named(scores[0], ["confidence"]):
            raise InputError(
                f"'{scores[0]}' could be the confidence in '{calls[0]}' or a score for the "
                f"positive class; choose --score {calls[0]} or --score {scores[0]}"
            )
        del outputs[calls[0]]
        name = None if scores[0] in own else scores[0]
        outputs[scores[0]] = Output(name, {None: scores[0]}, {None: calls[0]})
    return _with_rereads(_with_own_calls(table, outputs))


def _class_outputs(
    table: Table, free: Sequence[str], classes: Collection[str], ours: bool
) -> list[Output]:
    call = next((column for column in free if is_named(column, usual.CALL)), None)
    calls: Columns = {None: call} if call and _holds_calls(table, call) else {}
    own: Columns = {name: c for name, c in class_scores(free).items() if c.lower().startswith("p_")}
    if columns := own if ours and own else _class_columns(table, free, classes):
        return [Output(None, columns, calls)]
    if len(classes) < 2 or all(name.isdigit() or yes_or_no(name) is not None for name in classes):
        return []
    families = _by_prefix(free, classes, usual.SCORE_SUFFIX)
    alone = len(families) == 1
    return [
        Output(prefix or None, each, calls if alone else {}) for prefix, each in families.items()
    ]


def find_outputs(
    table: Table,
    free: Sequence[str],
    classes: Collection[str],
    notes: Notes,
    *,
    labels: bool,
    ours: bool,
    chosen: Sequence[str],
) -> list[Output]:
    """The raters among the `free` columns. `ours` marks a table that training or predict wrote."""
    grouped = (
        _label_outputs(free, classes) if labels else _class_outputs(table, free, classes, ours)
    )
    if chosen:
        whole = [each for each in grouped if set(each.scores.values()) <= set(chosen)]
        taken = {column for each in whole for column in each.scores.values()}
        rest = [column for column in chosen if column not in taken]
        call = table.find(*usual.CALL)
        if len(rest) == 1 and call and is_named(rest[0], set(usual.SCORE) - {"confidence"}):
            calls: Columns = {None: call} if _holds_calls(table, call) else {}
            return [*whole, Output(rest[0], {None: rest[0]}, calls, chosen=True)]
        return whole + [Output(column, {None: column}) for column in rest]
    if grouped and (labels or ours):
        return grouped
    if grouped:
        used = {column for each in grouped for column in (each.scores | each.calls).values()}
        left = [c for c in free if c not in used and not usual.READER_WORD.search(c)]
        _name_left_out(table, _candidates(table, left, classes), notes)
        free = [c for c in free if c not in used and c not in left]
    return grouped + _plain_outputs(table, free, classes, notes)

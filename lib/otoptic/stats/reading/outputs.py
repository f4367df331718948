"""Which columns hold the answers of a model or a reader."""

import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from otoptic.errors import InputError, some
from otoptic.files import natural_key
from otoptic.stats.options import Options
from otoptic.stats.reading.columns import (
    CALL,
    CALL_WORDS,
    MODALITY,
    READER_WORD,
    SCORE,
    Output,
    could_be_a_fact,
    holds,
    is_named,
    is_number,
    names_a_call,
    names_a_rater,
)
from otoptic.stats.reading.families import class_outputs, label_outputs, own_output
from otoptic.stats.results import Notes
from otoptic.stats.selection import matches
from otoptic.tables import Table
from otoptic.tables.classes import find_class
from otoptic.tables.names import all_named, words_of
from otoptic.tables.predictions import is_predictions
from otoptic.tables.vocabulary import describes_the_case, yes_or_no

_REREAD = re.compile(r"[_. -](repeat|retest|(repeat|read|session|round)[_. ]?\d)$", re.IGNORECASE)
_BOOKKEEPING = {*MODALITY, "correct", "loss", "epoch", "threshold", "seed", "time", "seconds"}
# These may lie between 0 and 1 without being probabilities.
_MEASUREMENTS = {
    *("ratio", "cdr", "quality", "sharpness", "glare", "compliance", "acuity", "va", "logmar"),
    *("fraction", "index", "weight", "value", "ml", "mm", "db", "size", "previous"),
}


@dataclass(frozen=True)
class Unread:
    """A table, its name, and its columns that are neither the truth nor a key."""

    table: Table
    name: str
    free: list[str]


def find_outputs(
    tables: Sequence[Unread], classes: Sequence[str], labels: bool, options: Options, notes: Notes
) -> list[list[Output]]:
    """Each table's raters. With `labels`, the `classes` are labels that may co-occur.

    A column that could also be a covariate is asked about, unless nothing else could be a score.
    """
    found = [_outputs(each, classes, labels, options, notes) for each in tables]
    evident = [c for outputs, _ in found for each in outputs for c in each.scores.values()]
    for each, (outputs, unclear) in zip(tables, found, strict=True):
        all_calls = all(holds(each.table, column, classes) == "calls" for column in unclear)
        if not evident and (len(unclear) == 1 or all_calls):
            outputs += [Output(column, {None: column}) for column in unclear]
        elif unclear and not options.score:
            example = " ".join(f"--score {shlex.quote(name)}" for name in evident or unclear)
            raise InputError(
                f"cannot tell whether these are scores or facts about the cases: {some(unclear)}. "
                f"Name every column of scores, as in {example}, and of readers with --readers",
                each.table.source,
            )
    return [outputs for outputs, _ in found]


def _outputs(
    unread: Unread, classes: Sequence[str], labels: bool, options: Options, notes: Notes
) -> tuple[list[Output], list[str]]:
    """A table's evident raters, and the columns that could be raters or covariates."""
    table, free = unread.table, unread.free
    ours = is_predictions(table.frame.columns)
    if ours:
        families = [own_output(table)]
    else:
        families = label_outputs(free, classes) if labels else class_outputs(table, free, classes)
    calls = [c for c in free if names_a_call(c) and holds(table, c, classes) == "calls"]
    if chosen := list(dict.fromkeys(filter(None, map(table.find, options.score)))):
        chosen += [
            c for c in free if c not in chosen and any(matches(c, g) for g in options.readers)
        ]
        whole = [each for each in families if set(each.scores.values()) <= set(chosen)]
        rest = [c for c in chosen if not any(c in each.scores.values() for each in whole)]
        calls = [c for c in calls if c not in chosen and not all_named(rest, ["confidence"])]
        return whole + _one_each(rest, calls), []
    if labels or ours:
        return families, []

    used = {column for each in families for column in (*each.scores.values(), *each.calls.values())}
    has_own_score = bool(families or all_named(free, SCORE))
    worded = [name for name in classes if yes_or_no(name) is None and not is_number(name)]
    # A file called `reader_study` may hold covariates too, if its columns say who the readers are.
    all_readers = bool(READER_WORD.search(unread.name)) and not any(map(names_a_rater, free))
    raters, unclear = [], []
    for column in free:
        if column in used or describes_the_case(column) or _BOOKKEEPING & set(words_of(column)):
            continue
        content, cells = holds(table, column, classes), set(table.samples[column])
        named_class = any(find_class(cell, worded) for cell in cells)
        if content == "words" and not is_named(column, SCORE):
            if names_a_rater(column) and (named_class or any(map(is_number, cells))):
                raters.append(column)  # whose other words are refused when it is read
            elif READER_WORD.search(column) or any(map(is_number, cells)):
                notes.add(f"{table.source}: '{column}' holds neither numbers nor classes")
        elif all_readers or _is_chosen_reader(column, unread.name, options):
            raters.append(column)
        elif not named_class and could_be_a_fact(column, content, free):
            unclear.append(column)
        elif _names_a_reader(column) or (
            not families and _is_a_rater(column, content, named_class, has_own_score)
        ):
            raters.append(column)
        else:
            unclear.append(column)
    if has_own_score and unclear:
        notes.add(f"{table.source}: not taken as scores: {some(unclear)} (--score chooses)")
        unclear = []
    return families + _evident(table, raters, [c for c in calls if c in raters]), unclear


def _is_chosen_reader(column: str, table_name: str, options: Options) -> bool:
    return any(matches(name, glob) for name in (column, table_name) for glob in options.readers)


def _names_a_reader(column: str) -> bool:
    return bool(READER_WORD.search(column)) and names_a_rater(column)


def _is_a_rater(column: str, content: str, holds_classes: bool, beside_a_score: bool) -> bool:
    """By its name, or by holding probabilities or classes under a name that allows it."""
    if names_a_rater(column) or (content == "calls" and names_a_call(column)):
        return True
    words = words_of(column)
    if _MEASUREMENTS & set(words) or not (content == "probabilities" or holds_classes):
        return False
    return not beside_a_score or any(map(names_a_rater, words))


def _evident(table: Table, raters: Sequence[str], calls: Sequence[str]) -> list[Output]:
    """A table's one model takes its `prediction`, and its one `score` the table's name."""
    scores = [column for column in raters if column not in calls and not READER_WORD.search(column)]
    if len(scores) == len(calls) == 1 and is_named(calls[0], CALL):
        model = Output(scores[0], {None: scores[0]}, {None: calls[0]})
        outputs = [model, *_one_each([c for c in raters if c not in (*scores, *calls)], [])]
    else:
        outputs = _one_each(raters, calls)
    for each in outputs:
        if each.calls and is_named(each.scores[None], ["confidence"]):
            score, call = each.scores[None], each.calls[None]
            raise InputError(
                f"'{score}' could be the confidence in '{call}' or a score for the "
                f"positive class; choose --score {call} or --score {score}",
                table.source,
            )
    generic = [each for each in outputs if is_named(each.name or "", (*SCORE, *CALL))]
    if len(generic) == 1:
        outputs[outputs.index(generic[0])] = replace(generic[0], name=None)
    return outputs


def _stem(column: str) -> set[str]:
    """What `vgg_prob` and `vgg_pred` share."""
    return set(words_of(column)) - {*SCORE, *CALL, *CALL_WORDS, "y"}


def _one_each(columns: Sequence[str], calls: Sequence[str]) -> list[Output]:
    """A rater for each column, but `vgg_pred` decides for `vgg_prob`, and `reader1_repeat` is a
    later read of `reader1`."""
    outputs = {column: Output(column, {None: column}) for column in columns}
    for call in calls:
        owners = [c for c in columns if c not in calls and _stem(c) == _stem(call)]
        if len(owners) == 1:
            outputs[owners[0]] = replace(outputs[owners[0]], calls={None: call})
            outputs.pop(call, None)
    reads = defaultdict(list)
    for column in outputs:
        reads[_REREAD.sub("", column) if READER_WORD.search(column) else column].append(column)
    return [
        replace(outputs[column], name=name) if len(own) > 1 else outputs[column]
        for name, own in reads.items()
        for column in sorted(own, key=natural_key)
    ]

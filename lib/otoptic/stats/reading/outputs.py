"""Which columns hold the answers of a model or a reader."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from otoptic.errors import InputError, some
from otoptic.files import natural_key
from otoptic.stats.options import Options
from otoptic.stats.reading.columns import (
    CALL,
    MODALITY,
    MODEL_WORD,
    READER_WORD,
    SCORE,
    Columns,
    holds,
    is_number,
)
from otoptic.stats.results import Notes
from otoptic.stats.selection import matches
from otoptic.tables import Table, predictions
from otoptic.tables.classes import all_yes_no, find_class
from otoptic.tables.names import all_named, words_of
from otoptic.tables.vocabulary import describes_the_case

_CALL_WORDS = {"pred", "prediction", "predicted", "label", "class", "call", "decision"}
_SCORE_WORD = re.compile(r"score|prob|rating|logit|^p[_. ]", re.IGNORECASE)
_OF_A_CLASS = re.compile(
    r"(?:p|prob|proba|probability|scores?)[_. ](?:class[_. ])?(.+)", re.IGNORECASE
)
_REREAD = re.compile(r"[_. -](repeat|retest|(repeat|read|session|round)[_. ]?\d)$", re.IGNORECASE)
_BOOKKEEPING = (*MODALITY, "correct", "loss", "epoch", "threshold", "seed")


@dataclass(frozen=True)
class Output:
    """One rater's columns. Without a name it is called after its table."""

    name: str | None
    scores: Columns
    calls: Columns = field(default_factory=dict)


def _families(table: Table, free: Sequence[str], classes: Collection[str]) -> dict[str, Columns]:
    """Columns for each class, such as `vgg_normal` and `vgg_effusion`, by what they share."""
    spelled = {name.casefold().replace("_", " "): name for name in classes}
    families: dict[str, Columns] = defaultdict(dict)
    for column in free:
        bare = re.sub(r"[ .](prob|proba|probability|score)$", "", column.lower().replace("_", " "))
        if ending := max(filter(bare.endswith, spelled), key=len, default=None):
            families[column[: len(bare) - len(ending)].rstrip("_. -:")][spelled[ending]] = column
    for prefix, columns in families.items():
        if all_named([prefix], SCORE):  # these may also score a class that no case has
            for column in set(free) - set(columns.values()):
                if column.startswith(prefix) and (found := _OF_A_CLASS.fullmatch(column)):
                    columns[found[1]] = column
    return families


def _sum_to_one(table: Table, columns: Collection[str]) -> bool:
    total = np.sum([table.numbers(column) for column in columns], axis=0)
    return any(np.allclose(total[np.isfinite(total)], whole, rtol=0.02) for whole in (1, 100))


def _class_outputs(table: Table, free: Sequence[str], classes: Collection[str]) -> list[Output]:
    """The raters with a column for each class, or a `p_<class>` for one."""
    numbered = all(map(is_number, classes)) or all_yes_no(classes)
    outputs = []
    for prefix, columns in _families(table, free, classes).items():
        generic = bool(all_named([prefix], SCORE))
        if not (generic or len(columns) == len(classes) > 1):
            continue
        # `score_0` and `score_1` are two models unless they add up.
        if len(columns) == 1 or not numbered or _sum_to_one(table, columns.values()):
            outputs.append(Output(None if generic else prefix or None, columns))
    calls = [c for c in free if _is_named_a_call(c) and holds(table, c, classes) == "calls"]
    if len(outputs) == len(calls) == 1:
        return [replace(outputs[0], calls={None: calls[0]})]
    return outputs


def _label_outputs(table: Table, free: Sequence[str], labels: Collection[str]) -> list[Output]:
    """The raters with a column for each of several labels."""
    families = {p: c for p, c in _families(table, free, labels).items() if set(c) >= set(labels)}
    called, scored = (all_named(families, usual) for usual in (CALL, SCORE))
    calls = families.pop(called[0]) if called else {}
    outputs = [Output(None, families.pop(scored[0]), calls)] if scored else []
    if calls and not scored:
        outputs.append(Output(None, calls))
    return outputs + [Output(prefix or None, columns) for prefix, columns in families.items()]


def own_output(table: Table) -> Output:
    """The model of a predictions table, whose schema leaves nothing to find out."""

    def starting(prefix: str) -> Columns:
        return {c.removeprefix(prefix): c for c in table.frame.columns if c.startswith(prefix)}

    decided: Columns = {None: "prediction"} if "prediction" in table.frame else {}
    return Output(None, starting(predictions.SCORE), starting(predictions.PREDICTION) or decided)


def _is_named_a_call(column: str) -> bool:
    words = set(words_of(column))
    return bool(all_named([column], CALL)) or bool(words & _CALL_WORDS and not words & set(SCORE))


def names_a_rater(column: str) -> bool:
    """Whether a column's name says that it holds a model's or a reader's answers."""
    words = (_SCORE_WORD, MODEL_WORD, READER_WORD)
    return any(word.search(column) for word in words) or bool(all_named([column], (*SCORE, *CALL)))


def _stem(column: str) -> set[str]:
    """What `vgg_prob` and `vgg_pred` share."""
    return set(words_of(column)) - {*SCORE, *CALL, *_CALL_WORDS, "y"}


def _plain_outputs(
    table: Table, columns: Sequence[str], calls: Sequence[str], chosen: bool
) -> list[Output]:
    """A rater for each column. Each of `calls` decides for the score that it is named after."""
    scores = [c for c in columns if c not in calls and not READER_WORD.search(c)]
    outputs = {column: Output(column, {None: column}) for column in columns}
    for call in calls:
        owners = [column for column in scores if _stem(column) == _stem(call)]
        if len(scores) == len(calls) == 1 and not (chosen or _stem(call)):
            owners = scores
        if all_named(owners, ["confidence"]) and not chosen:
            raise InputError(
                f"'{owners[0]}' could be the confidence in '{call}' or a score for the "
                f"positive class; choose --score {call} or --score {owners[0]}"
            )
        if (
            len(owners) == 1
            and not (chosen and call in columns)
            and not all_named(owners, ["confidence"])
        ):
            outputs[owners[0]] = replace(outputs[owners[0]], calls={None: call})
            outputs.pop(call, None)
    generic = [] if chosen else all_named(outputs, (*SCORE, *CALL))
    if len(generic) == 1:
        outputs[generic[0]] = replace(outputs[generic[0]], name=None)
    # `reader1_repeat` is a later read of `reader1`, not one more reader.
    reads = defaultdict(list)
    for column, output in outputs.items():
        reads[_REREAD.sub("", column) if READER_WORD.search(column) else column].append(output)
    return [
        replace(output, name=name) if len(own) > 1 else output
        for name, own in reads.items()
        for output in sorted(own, key=lambda output: natural_key(output.name or ""))
    ]


def find_outputs(
    table: Table,
    name: str,
    free: Sequence[str],
    classes: Collection[str],
    labels: bool,
    options: Options,
    notes: Notes,
) -> tuple[list[Output], list[str]]:
    """The raters among the `free` columns, and the columns that could be raters or covariates.

    `name` is the table's. With `labels`, the `classes` are labels that may co-occur.
    """
    grouped = (_label_outputs if labels else _class_outputs)(table, free, classes)
    if predictions.is_predictions(table.frame.columns):
        grouped = [own_output(table)]
    content = {column: holds(table, column, () if labels else classes) for column in free}
    calls = [c for c in free if _is_named_a_call(c) and content[c] == "calls"]
    if chosen := list(dict.fromkeys(filter(None, map(table.find, options.score)))):
        whole = [each for each in grouped if set(each.scores.values()) <= set(chosen)]
        rest = [c for c in chosen if not any(c in each.scores.values() for each in whole)]
        return whole + _plain_outputs(table, rest, calls, chosen=True), []
    if labels or predictions.is_predictions(table.frame.columns):
        return grouped, []
    used = {column for each in grouped for column in (*each.scores.values(), *each.calls.values())}
    scored = bool(grouped or all_named(free, SCORE))
    raters, unclear = [], []
    for column in free:
        if column in used or describes_the_case(column) or all_named([column], _BOOKKEEPING):
            continue
        human = any(READER_WORD.search(text) for text in (column, name))
        human |= any(matches(text, glob) for text in (column, name) for glob in options.readers)
        if content[column] == "words" and not all_named([column], SCORE):
            if READER_WORD.search(column) or any(map(is_number, table.samples[column])):
                notes.add(f"{table.source}: '{column}' holds neither numbers nor classes")
        elif human or (
            not grouped and _is_a_rater(table, column, content[column], classes, scored)
        ):
            raters.append(column)
        else:
            unclear.append(column)
    if scored and unclear:
        notes.add(f"{table.source}: not taken as scores: {some(unclear)} (--score chooses)")
    calls = [column for column in calls if column in raters]
    return grouped + _plain_outputs(table, raters, calls, chosen=False), [] if scored else unclear


def _is_a_rater(
    table: Table, column: str, content: str, classes: Collection[str], beside_score: bool
) -> bool:
    """By its name; or, in a table with no `score`, by holding probabilities or the classes."""
    if names_a_rater(column) or (content == "calls" and _is_named_a_call(column)):
        return True
    if beside_score:
        return False
    cells = set(table.samples[column])
    worded = not all_yes_no(cells) and any(find_class(cell, list(classes)) for cell in cells)
    return content == "probabilities" or (
        content == "calls" and worded and not any(map(is_number, cells))
    )

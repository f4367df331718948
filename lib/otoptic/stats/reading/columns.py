"""What a column of a score table is called, and what it holds."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from otoptic.tables import Table
from otoptic.tables.classes import strays
from otoptic.tables.names import all_named, name_key, value_key, words_of
from otoptic.tables.vocabulary import yes_or_no

Columns = dict[str | None, str]
"""The column of each class or label, or under None the one column that speaks for all."""

SCORE = (
    *("score", "scores", "p", "prob", "proba", "probability", "y_score", "y_prob", "y_proba"),
    *("rating", "confidence", "logit", "risk"),
)
CALL = (
    *("prediction", "predicted", "pred", "y_pred", "predicted_label", "predicted_class", "call"),
    *("decision", "answer", "response"),
)
READER = ("reader", "rater", "grader", "observer", "radiologist", "clinician")
SURELY_MODEL = ("model", "model_name", "algorithm", "classifier", "network")
MODEL = (*SURELY_MODEL, "method")  # which may be the surgeon's
MODALITY = ("modality", "modality_id", "treatment", "condition")
REPEAT = ("repeat", "session", "round", "read", "reading", "attempt")

READER_WORD = re.compile(
    r"reader|rater|grader|observer|ologist|clinician|doctor|physician|expert|human|resident"
    r"|specialist|surgeon|^rad[\W_]*\d+$|^dr[\W_]",
    re.IGNORECASE,
)
_PREDICTS = r"^pred(?![a-z])|^predict"  # which a reader may do too
SURELY_MODEL_WORD = re.compile(
    r"model|cnn|algorithm|ensemble|^baseline$|^(cad|ai|network)(?![a-z])|vgg|convnext"
    r"|(res|dense|mobile|efficient)net|xception|inception",
    re.IGNORECASE,
)
MODEL_WORD = re.compile(f"{SURELY_MODEL_WORD.pattern}|{_PREDICTS}", re.IGNORECASE)

CALL_WORDS = {"pred", "prediction", "predicted", "label", "class", "call", "decision"}

_ALSO_FACTS = ("surgeon", "resident", "cad", "baseline")
_ABOUT_A_RATER = {
    *("age", "exp", "experience", "years", "level", "sec", "version"),
    *("sd", "std", "var", "variance", "uncertainty", "entropy"),
}
_INITIALS = 3  # letters, as in `grader_JMS`, `rad1` or `ResNet`
_DATE = r"\d\d?\.\d\d?\.\d+$"
_NUMBER = re.compile(rf"(?!{_DATE})[-+\u2212]?[\d.,]*\d[.,]?(e[-+]?\d+)? ?%?", re.IGNORECASE)
_PROBABILITY = re.compile(r"0?[.,]\d+|[01]|[\d.,]+ ?%|[\d.,]+e-\d+")

Content = Literal["calls", "whole numbers", "probabilities", "numbers", "words"]


@dataclass(frozen=True)
class Output:
    """One rater's columns. Without a name it is called after its table."""

    name: str | None
    scores: Columns
    calls: Columns = field(default_factory=dict)


def is_named(column: str, usual: Collection[str]) -> bool:
    return bool(all_named([column], usual))


def names_a_call(column: str) -> bool:
    words = set(words_of(column))
    return is_named(column, CALL) or bool(words & CALL_WORDS and not words & set(SCORE))


def names_a_rater(column: str) -> bool:
    """Whether a column's name says that it holds answers, as `cnn_prob` and `Dr Li` do.

    One such word among others is not enough: `pain_score`, `surgeon_experience`.
    """
    words = [word for word in words_of(column) if not word.isdigit()]
    if len(words) == 2 and words[0] in (*READER, "dr", "model"):
        return True
    usual = (*SCORE, *CALL, *CALL_WORDS, *REPEAT, "retest", "net")
    others = [w for w in words if not (w in usual or MODEL_WORD.search(w) or READER_WORD.search(w))]
    whole = MODEL_WORD.search(name_key(column)) or READER_WORD.search(column)
    named = len(others) < len(words) or bool(whole)
    short = 1 if words[-1:] == ["score"] else _INITIALS  # `GCS score` is a clinical scale
    return named and all(len(word) <= short for word in others)


def could_be_a_fact(column: str, content: Content, columns: Collection[str]) -> bool:
    """Whether a column that looks like a rater's could hold something other than answers.

    `cnn_std` and `reader_experience` are about a rater. Beside no reader, `surgeon` may number who
    operated, `resident` say whether one did, and `CAD` be a disease.
    """
    words = words_of(column)
    if _ABOUT_A_RATER & set(words) and content != "calls":
        return True
    others = (other for other in columns if other != column and not is_named(other, _ALSO_FACTS))
    if len(words) != 1 or any(map(READER_WORD.search, others)):
        return False
    if content == "calls":
        return is_named(column, _ALSO_FACTS)
    return content == "whole numbers" and bool(READER_WORD.search(column))


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def holds(table: Table, column: str, classes: Collection[str] = ()) -> Content:
    """What most of a column's first cells are. A stray one is refused when the column is read."""
    cells = [value_key(cell) for cell in table.samples.get(column, ())]
    known = set(map(value_key, classes))
    calls = {cell for cell in set(cells) if cell in known or yes_or_no(cell) is not None}
    numbers = list(filter(is_number, cells))
    if 2 * len(numbers) <= len(cells):
        return "calls" if 2 * sum(cell in calls for cell in cells) > len(cells) else "words"
    if not all(cell.lstrip("-").isdigit() for cell in numbers):
        outside = [cell for cell in numbers if not _PROBABILITY.fullmatch(cell)]
        return "probabilities" if 10 * len(outside) <= len(numbers) else "numbers"
    if 2 * sum(cell in calls for cell in cells) > len(cells):
        counts = table.counts(column)  # 0 and 1 may be only the start of a scale
        others = [cell for cell in counts if value_key(cell) not in calls | {"0", "1"}]
        if len(others) <= 3 and set(others) <= set(strays(counts)):
            return "calls"
    return "whole numbers"

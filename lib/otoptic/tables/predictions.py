"""The predictions table: what `train-cnn` and `predict --csv` write, and `roc-compare` reads."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from otoptic.errors import InputError
from otoptic.records import Record
from otoptic.tables.vocabulary import TEST, TRAIN, patient_column

if TYPE_CHECKING:
    from otoptic.tables.table import Table

PREDICTIONS, VALIDATION = "predictions.csv", "validation.csv"  # a run's two such tables
KEYS = ("case", "fold", "set", "group")
# A score column is SCORE and a class. With several labels, the other two also take each label.
SCORE, TRUTH, PREDICTION = "p_", "truth_", "prediction_"
# Where `predict` declines an input, its prediction is empty and the decision is in WITHHELD.
UNFAMILIAR, WITHHELD = "unfamiliar", "withheld"


def is_predictions(columns: Collection[str]) -> bool:
    """Whether a table has this schema, so that any other column is the user's own."""
    return set(KEYS) <= set(columns) and any(name.startswith(SCORE) for name in columns)


def is_answer(record: Record) -> bool:
    """Whether a record is one of `predict`'s."""
    return isinstance(record.get("scores"), dict) and {"case", "prediction"} <= set(record)


def predictions_csv(records: Iterable[Record], task: str, classes: Sequence[str]) -> str:
    """The table of scored records, which may carry `fold`, `set`, `group` and their truth.

    The truth is a class name in `truth`, or 0 and 1 in each `truth_<label>`.
    """
    from otoptic.tables.table import to_csv

    return to_csv([_row(record, task, classes) for record in records]).decode()


def rows_of_answers(answers: Sequence[Record]) -> list[Record]:
    """The table's rows for `predict`'s records, whose task shows in their form."""
    classes = list(answers[0]["scores"])
    task = "binary" if len(classes) == 2 else "multiclass"
    if any(isinstance(answer.get(WITHHELD, answer["prediction"]), list) for answer in answers):
        task = "multilabel"
    if any(list(answer["scores"]) != classes for answer in answers):
        raise InputError("the records are of models with different classes")
    return [_row(placed(answer, per_fold=False), task, classes) for answer in answers]


def for_statistics(table: "Table") -> "Table":
    """A predictions table, whatever the letter case of its header, in which a declined case has
    the decision that was withheld. Any other table is returned as it is."""
    usual = "|".join((*KEYS, "truth", "prediction", UNFAMILIAR, WITHHELD, "p"))
    names = [re.sub(f"(?i)^({usual})(_|$)", lambda m: m[0].lower(), c) for c in table.frame.columns]
    if not is_predictions(names):
        return table
    frame = table.frame
    if not is_predictions(frame.columns) and len(set(names)) == len(names):
        frame = frame.rename(dict(zip(frame.columns, names, strict=True)))
    for withheld in (name for name in frame.columns if name.startswith(WITHHELD)):
        decided = withheld.replace(WITHHELD, "prediction", 1)
        if decided in frame:
            frame = frame.with_columns(frame[decided].fill_null(frame[withheld]))
    return replace(table, frame=frame)


def _row(record: Record, task: str, classes: Sequence[str]) -> Record:
    row = {name: record.get(name) for name in KEYS}
    if task == "multilabel":
        row |= {TRUTH + name: record.get(TRUTH + name) for name in classes}
        for prefix, field in ((PREDICTION, "prediction"), (f"{WITHHELD}_", WITHHELD)):
            if (labels := record.get(field)) is not None:
                row |= {prefix + name: int(name in labels) for name in classes}
            elif field == "prediction":
                row |= {prefix + name: None for name in classes}
    else:
        row |= {"truth": record.get("truth"), "prediction": record["prediction"]}
    scored = classes[1:] if task == "binary" else classes
    row |= {SCORE + name: record["scores"][name] for name in scored}
    for name, value in record.items():
        spread = name in ("scores", "prediction") or (name == WITHHELD and task == "multilabel")
        if name not in row and not spread:
            # An input's own `p_value` or `truth_old` would be taken for a class of the model.
            reserved = name.startswith((SCORE, TRUTH, PREDICTION))
            row[f"input_{name}" if reserved else name] = value
    return row


def placed(answer: Record, per_fold: bool) -> Record:
    """An answer with the table's `fold`, `set` and `group`. The mean of several has no fold."""
    row = dict(answer)
    folds = row.pop("folds", [])
    if "fold" in answer and not per_fold:
        row["input_fold"] = answer["fold"]
    row["fold"] = folds[0] if len(folds) == 1 else None
    row["set"] = TRAIN if answer.get("trained_on") else answer.get("set", TEST)
    usual = (patient_column(answer), "group", "scan", "case")
    row["group"] = next(answer[name] for name in usual if name in answer)
    if answer.get("group", row["group"]) != row["group"]:
        row["input_group"] = answer["group"]  # perhaps an arm of the study
    return row

"""The predictions table that `train-cnn` and `predict --csv` write, and `roc-compare` reads."""

from collections.abc import Iterable, Sequence

from otoptic.records import Record
from otoptic.tables.table import to_csv
from otoptic.tables.vocabulary import patient_column

# An input's own `p_value` or `truth_old` would be taken for a class of the model.
_RESERVED = ("p_", "truth_", "prediction_")


def predictions_rows(records: Iterable[Record], task: str, classes: Sequence[str]) -> list[Record]:
    """A row for each scored record, which may carry `fold`, `set`, `group` and its truth.

    The truth is a class name in `truth`, or 0 and 1 in each `truth_<label>`.
    """
    return [_row(record, task, classes) for record in records]


def predictions_csv(records: Iterable[Record], task: str, classes: Sequence[str]) -> str:
    """The table as CSV text."""
    return to_csv(predictions_rows(records, task, classes)).decode()


def _row(record: Record, task: str, classes: Sequence[str]) -> Record:
    row = {name: record.get(name) for name in ("case", "fold", "set", "group")}
    if task == "multilabel":
        row |= {f"truth_{name}": record.get(f"truth_{name}") for name in classes}
        row |= {f"prediction_{name}": int(name in record["prediction"]) for name in classes}
    else:
        row |= {"truth": record.get("truth"), "prediction": record["prediction"]}
    scored = classes[1:] if task == "binary" else classes
    row |= {f"p_{name}": record["scores"][name] for name in scored}
    return row | {
        f"input_{name}" if name.startswith(_RESERVED) else name: value
        for name, value in record.items()
        if name not in row and name not in ("scores", "prediction")
    }


def placed(answer: Record, per_fold: bool) -> Record:
    """An answer of `predict` with the table's `fold`, `set` and `group`. A mean has no fold."""
    folds = answer["folds"]
    patient = patient_column(answer)
    kept = {"input_fold": answer["fold"]} if "fold" in answer and not per_fold else {}
    if patient and answer.get("group", answer[patient]) != answer[patient]:
        kept["input_group"] = answer["group"]  # perhaps an arm of the study
    return (
        {name: value for name, value in answer.items() if name != "folds"}
        | kept
        | {
            "fold": folds[0] if len(folds) == 1 else None,
            "set": "train" if answer.get("trained_on") else answer.get("set", "test"),
            "group": next(
                answer[name] for name in (patient, "group", "scan", "case") if name in answer
            ),
        }
    )

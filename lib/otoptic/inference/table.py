"""The predictions table that `train-cnn` and `predict --csv` write, and `roc-compare` reads."""

from collections.abc import Iterable

from otoptic.records import Record, patient_field
from otoptic.tables import to_csv
from otoptic.training.card import Card

# An input's own `p_value` or `truth_old` would be taken for a class of the model.
_RESERVED = ("p_", "truth_", "prediction_")


def predictions_rows(records: Iterable[Record], card: Card) -> list[Record]:
    """A row for each scored record, which may carry `fold`, `set`, `group` and its truth.

    The truth is a class name in `truth`, or 0 and 1 in each `truth_<label>`.
    """
    return [_row(record, card) for record in records]


def predictions_csv(records: Iterable[Record], card: Card) -> str:
    """The table as CSV text."""
    return to_csv(predictions_rows(records, card)).decode()


def _row(record: Record, card: Card) -> Record:
    row = {name: record.get(name) for name in ("case", "fold", "set", "group")}
    if card.task == "multilabel":
        row |= {f"truth_{name}": record.get(f"truth_{name}") for name in card.classes}
        row |= {f"prediction_{name}": int(name in record["prediction"]) for name in card.classes}
    else:
        row |= {"truth": record.get("truth"), "prediction": record["prediction"]}
    scored = card.classes[1:] if card.task == "binary" else card.classes
    row |= {f"p_{name}": record["scores"][name] for name in scored}
    return row | {
        f"input_{name}" if name.startswith(_RESERVED) else name: value
        for name, value in record.items()
        if name not in row and name not in ("scores", "prediction")
    }


def placed(answer: Record, per_fold: bool) -> Record:
    """An answer of `predict` with the table's `fold`, `set` and `group`. A mean has no fold."""
    folds = answer["folds"]
    patient = patient_field(answer)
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

"""Giving records the truth that training would have read from their labels."""

import logging
from collections.abc import Iterable, Iterator

from otoptic.cohort.classes import Labelling, with_truth
from otoptic.cohort.sources import LABEL_COLUMNS
from otoptic.errors import InputError, Source, reporting, some
from otoptic.records import Record
from otoptic.tables.names import find_name
from otoptic.training.card import Card

log = logging.getLogger(__name__)


def labelled(records: Iterable[Record], card: Card, table: Source | None) -> Iterator[Record]:
    """Join the table, if any, and add `truth` or `truth_<label>` where a record has labels."""
    if table:
        from otoptic.cohort.labels import attach_labels

        records = attach_labels(list(records), table)
    unread: list[InputError] = []
    found = 0
    for record in records:
        with reporting(record["case"], unread.append):
            if labelling := _labelling(record, card, guess=bool(table)):
                record = with_truth(record, labelling, card.classes)
                found += 1
        yield record
    if unread:
        log.warning("no truth for %d inputs: %s", len(unread), some(unread, 2))
    elif table and not found:
        log.warning("%s: no input has the model's label, %s", table, some(card.labels))


def _labelling(record: Record, card: Card, guess: bool) -> Labelling | None:
    """The card's label columns as this record spells them; None if it has none of them."""
    if card.task == "multilabel":
        found = [find_name(record, name) for name in card.classes]
        columns = tuple(have or name for have, name in zip(found, card.classes, strict=True))
        signs = all(record.get(column) in ("+", "-") for column in columns)
        return Labelling(columns, signs=signs) if any(found) else None
    signs = "-" in card.classes
    if column := find_name(record, *card.labels):
        return Labelling((column,), card.merge, card.bands, signs)
    # Another column may be about another question, unless its table was given for this one.
    column = find_name(record, "truth", *LABEL_COLUMNS) if guess else None
    return Labelling((column,), card.merge, signs=signs) if column else None

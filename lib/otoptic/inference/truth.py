"""Giving records the truth that training would have read from their labels."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

from otoptic.cohort.classes import Labelling, with_truth
from otoptic.errors import InputError, reporting, some
from otoptic.records import Record
from otoptic.tables.joining import attach
from otoptic.tables.names import all_named, find_name
from otoptic.tables.vocabulary import LABEL_COLUMNS
from otoptic.training.card import Card

log = logging.getLogger(__name__)


def labelled(records: Iterable[Record], card: Card, table: Any) -> Iterator[Record]:
    """Join the table, if any, and add `truth` or `truth_<label>` where a record has labels."""
    has_table = table is not None
    if has_table:
        records = attach(list(records), table, card.labels)
    unread: list[InputError] = []
    found = 0
    for record in records:
        with reporting(record["case"], unread.append):
            if labelling := _labelling(record, card, has_table):
                record = with_truth(record, labelling, card.classes)
                found += 1
        yield record
    if unread:
        log.warning("no truth for %d inputs: %s", len(unread), some(unread, 2))
    elif has_table and not found:
        log.warning("the table gives no input the model's label, %s", some(card.labels))


def _labelling(record: Record, card: Card, has_table: bool) -> Labelling | None:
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
    usual = all_named(record, LABEL_COLUMNS) if has_table else []
    if len(usual) > 1:
        raise InputError(f"rename one of {some(usual)} to the model's label, {some(card.labels)}")
    return Labelling((usual[0],), card.merge, signs=signs) if usual else None

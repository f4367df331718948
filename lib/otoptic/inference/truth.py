"""Giving records the truth that training would have read from their labels."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from otoptic.cohort.classes import Labelling, with_truth
from otoptic.cohort.sources import with_folder_labels
from otoptic.errors import InputError, counted, reporting, some
from otoptic.inference.sources import Input
from otoptic.records import Record
from otoptic.tables.joining import attach
from otoptic.tables.names import all_named, find_name
from otoptic.tables.vocabulary import LABEL_COLUMNS
from otoptic.training.card import Card

log = logging.getLogger(__name__)


def labelled(inputs: Iterable[Input], card: Card, table: Any) -> Iterator[Input]:
    """Join the table, if any, and add `truth` or `truth_<label>` where a record has labels, or
    else lies in a class's folder."""
    has_table = table is not None
    if has_table:
        inputs = _joined(list(inputs), table, card)
    unread: list[InputError] = []
    other_folders: dict[str, None] = {}
    found = 0
    for item in inputs:
        record, folders = item.record, item.folders
        with reporting(record["case"], unread.append):
            if labelling := _labelling(record, card, has_table):
                record = with_truth(record, labelling, card.classes)
                found += 1
            elif folders and not has_table:
                filed = _with_folder_truth(record, folders, card)
                if filed:
                    record, found = filed, found + 1
                else:
                    other_folders["/".join(folders)] = None
        yield replace(item, record=record)
    if unread:
        log.warning("no truth for %s: %s", counted(len(unread), "input"), some(unread, 2))
    elif has_table and not found:
        log.warning("the table gives no input the model's label, %s", some(card.labels))
    elif found and other_folders:
        log.warning("no truth from folders that name no class: %s", some(other_folders))


def _joined(inputs: list[Input], table: Any, card: Card) -> list[Input]:
    records = attach([item.record for item in inputs], table, card.labels)
    return [replace(item, record=record) for item, record in zip(inputs, records, strict=True)]


def _with_folder_truth(record: Record, folders: tuple[str, ...], card: Card) -> Record | None:
    """None unless the folder names a class. Any other could be a patient's or a visit's, so a
    merge of all the rest (`NEW=*`) does not claim it."""
    filed = with_folder_labels([(record, folders)])[0]
    if card.task == "multilabel" or card.bands or "label" not in filed.keys() - record.keys():
        return None
    merge = tuple(rule for rule in card.merge if "*" not in rule)
    try:
        return with_truth(filed, Labelling(("label",), merge), card.classes)
    except InputError:
        return None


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

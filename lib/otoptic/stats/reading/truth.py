"""Which columns hold the truth."""

from otoptic.errors import InputError
from otoptic.stats.options import Options
from otoptic.stats.reading import vocabulary as usual
from otoptic.stats.reading.columns import Columns, class_scores, filled, only_choice
from otoptic.tables import Table
from otoptic.tables.names import value_key

MAX_CLASSES = 100


def truth_options(table: Table, text: str) -> list[str]:
    """The columns that `--truth` names: one, or several labels with commas between."""
    names = [text] if table.find(text) else text.split(",")
    found = [table.find(f"truth_{name}", name) for name in names]
    return [column for column in found if column] if all(found) else []


def find_truth(table: Table, options: Options) -> Columns:
    """The truth column, or one per label. A table of reads may have none."""
    columns = table.frame.columns
    chosen = truth_options(table, options.truth) if options.truth else []
    labelled = {c: found[1] for c in chosen or columns if (found := usual.LABEL_TRUTH.fullmatch(c))}
    if len(chosen) > 1 or (chosen and labelled and table.find(f"p_{labelled[chosen[0]]}")):
        return {labelled.get(column, column): column for column in chosen}
    if column := chosen[0] if chosen else only_choice(filled(table, ["truth"]), "truth"):
        return {None: column}
    scored = class_scores(columns)
    if len(labelled) > 1 or any(table.find(f"p_{label}") for label in labelled.values()):
        return {label: column for column, label in labelled.items()}
    if len(scored) > 1 and all(map(table.find, scored)):
        return {label: table.require(label) for label in scored}
    free = [c for c in [*filled(table, usual.TRUTH), *labelled] if c not in options.score]
    column = only_choice(free, "truth")
    return {None: column} if column else {}


def spellings(table: Table, column: str) -> list[str]:
    """A column's distinct values, each in the spelling that comes first."""
    cells = table.frame[column].drop_nulls().unique(maintain_order=True)
    if len(cells) > 4 * MAX_CLASSES:
        raise InputError(f"column '{column}' has {len(cells):,} different values: not classes")
    return list({value_key(cell): cell for cell in cells.reverse()}.values())

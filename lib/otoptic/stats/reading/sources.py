"""What `[NAME[@SET]=]TABLE` points at, and what each table is called."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from otoptic.errors import InputError
from otoptic.tables import Table, read_table
from otoptic.tables.predictions import PREDICTIONS
from otoptic.tables.workbooks import Needs


@dataclass(frozen=True, eq=False)
class TableSource:
    content: Any  # anything that `read_table` takes, or a run's folder
    name: str
    named: bool = False  # by the user; tables given one name hold one model
    set: str | None = None

    @property
    def path(self) -> Path | None:
        is_path = isinstance(self.content, str | os.PathLike) and self.content != "-"
        return Path(self.content) if is_path else None

    @property
    def run(self) -> Path | None:
        """The folder of the training run that these predictions come from."""
        path = self.path
        if path is None or path.is_dir():
            return path
        return path.parent if path.name == PREDICTIONS else None

    def read(self, needs: Needs) -> Table:
        if self.path is None or not self.path.is_dir():
            return read_table(self.content, needs=needs, name=self.name)
        if not (self.path / PREDICTIONS).exists():
            raise InputError(f"a folder must be a finished run, with a {PREDICTIONS}", self.path)
        return read_table(self.path / PREDICTIONS)


def _source(content: Any) -> TableSource:
    name = ""
    if isinstance(content, tuple) and isinstance(content[0], str):
        name, content = content
    elif isinstance(content, str) and "=" in content and not os.path.lexists(content):
        name, _, content = content.partition("=")
    name, _, set_name = name.partition("@")
    source = TableSource(content, name.strip(), bool(name.strip()), set_name.strip() or None)
    if source.named:
        return source
    if source.run:
        return replace(source, name=Path(os.path.normpath(source.run.absolute())).name)
    return replace(source, name=source.path.stem if source.path else "score")


def sources(tables: Sequence[Any]) -> list[TableSource]:
    """Name each table after its file or run, adding folders or numbers to tell them apart."""
    if (
        len(tables) == 1
        and isinstance(tables[0], list)
        and not any(isinstance(t, dict) for t in tables[0])
    ):
        tables = tables[0]  # a list of tables, not of records
    found = [_source(table) for table in tables]
    seen: Counter[str] = Counter()
    named = []
    for each in found:
        name = each.name
        if not each.named:
            namesakes = {other.path for other in found if other.name == name and not other.named}
            if each.path and len(namesakes) > 1:
                name = (each.run or each.path.with_suffix("")).as_posix()
            seen[name] += 1
            if seen[name] > 1:
                name = f"{name} ({seen[name]})"
        named.append(replace(each, name=name))
    return named

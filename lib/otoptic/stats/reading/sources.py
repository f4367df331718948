"""What `[NAME[@SET]=]TABLE` points at, and what each table is called."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from otoptic.errors import InputError
from otoptic.tables import Table, read_table

PREDICTIONS, VALIDATION = "predictions.csv", "validation.csv"


@dataclass(frozen=True, eq=False)
class TableSource:
    content: Any
    """A path, `-` for stdin, or columns in memory."""
    name: str
    named: bool = False
    """Whether the user gave the name. Tables given one name hold one model."""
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

    def read(self) -> Table:
        if self.path is None:
            return read_table("-") if isinstance(self.content, str) else self._from_memory()
        if not self.path.is_dir():
            return read_table(self.content)
        if not (self.path / PREDICTIONS).exists():
            raise InputError(f"a folder must be a finished run, with a {PREDICTIONS}", self.path)
        return read_table(self.path / PREDICTIONS)

    def _from_memory(self) -> Table:
        frame = pl.DataFrame(self.content, strict=False).fill_nan(None).cast(pl.String)
        return Table(self.name, frame, np.arange(frame.height) + 1)


def _source(content: Any) -> TableSource:
    name = ""
    if isinstance(content, tuple):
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
    found = [_source(table) for table in tables]
    paths = {
        each.name: {s.path for s in found if s.name == each.name and not s.named} for each in found
    }
    seen: Counter[str] = Counter()
    for position, each in enumerate(found):
        if each.named:
            continue
        name = each.name
        if each.path and len(paths[name]) > 1:
            name = (each.run or each.path.with_suffix("")).as_posix()
        seen[name] += 1
        found[position] = replace(each, name=f"{name} ({seen[name]})" if seen[name] > 1 else name)
    return found

"""Matching the names that people type: columns, fields and classes."""

import re
import unicodedata
from collections.abc import Iterable

from otoptic.errors import InputError, Source, some


def name_key(name: str) -> str:
    """The form in which `Patient ID`, `patient_id` and `PatientID` are one name."""
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFKC", name).casefold())


def words_of(name: str) -> list[str]:
    """The words of a name in lower case: `AffectedEar (L/R)` has four, and `reader1` two."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"\d+|[^\W\d_]+", spaced.casefold())


def find_name(names: Iterable[str], *usual: str, source: Source | None = None) -> str | None:
    """The name that spells the earliest of the `usual` ones, or None if none does."""
    names = list(names)
    for wanted in usual:
        if wanted in names:
            return wanted
        matches = [name for name in names if name_key(name) == name_key(wanted)]
        if len(matches) > 1:
            raise InputError(f"'{wanted}' could be any of the columns {some(matches)}", source)
        if matches:
            return matches[0]
    return None


def require_name(names: Iterable[str], *usual: str, source: Source | None = None) -> str:
    """Like `find_name`, but finding none is an error that lists the choices."""
    names = list(names)
    found = find_name(names, *usual, source=source)
    if found is None:
        wanted = " or ".join(f"'{name}'" for name in usual)
        raise InputError(f"no column {wanted}; the columns are {some(names, 20)}", source)
    return found


def value_key(value: object) -> str:
    """The form in which `Normal` and `normal.`, or `1` and `1.0`, are one value of a column."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text).removesuffix(".")

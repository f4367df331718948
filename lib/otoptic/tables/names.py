"""Matching what people type: the names of columns, values and ids."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from otoptic.errors import InputError, Source, some

# A number without its leading zeros, or a word, with the punctuation around it.
ID_PART = r"[\W_]*(?:0*(\d+)|([^\W\d_]+))[\W_]*"
# It is 1.2 in Paris and 1200 in London.
TWO_FACED_NUMBER = r"^[+-]?[1-9]\d{0,2},\d{3}$"


@lru_cache(maxsize=2**14)
def name_key(name: str) -> str:
    """The form in which `Patient ID`, `patient_id` and `PatientID` are one name."""
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFKC", name).casefold())


def value_key(value: object) -> str:
    """The form in which `Normal` and `normal.`, or `1` and `1.0`, are one value of a column."""
    text = unicodedata.normalize("NFKC", str(value)).casefold()
    text = " ".join(text.replace("_", " ").split())
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text).removesuffix(".")


def id_key(value: object) -> str:
    """The form in which `P-007` and `p7` are one id: spreadsheets drop zeros, and typists vary."""
    return re.sub(ID_PART, r"\1\2 ", value_key(value))


def words_of(name: str) -> list[str]:
    """The words of a name in lower case: `AffectedEar (L/R)` has four, and `reader1` two."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"\d+|[^\W\d_]+", spaced.casefold())


def all_named(names: Iterable[str], usual: Iterable[str]) -> list[str]:
    """The names that spell any of the `usual` ones, in the order of those."""
    keys = {name: name_key(name) for name in names}
    wanted = dict.fromkeys(map(name_key, usual))
    return [name for key in wanted for name in keys if keys[name] == key]


def find_name(names: Iterable[str], *usual: str, source: Source | None = None) -> str | None:
    """The name that spells the earliest of the `usual` ones, or None if none does."""
    names = list(names)
    for wanted in usual:
        if wanted in names:
            return wanted
        matches = all_named(names, [wanted])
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


def only_one(candidates: Sequence[str], what: str, source: Source | None = None) -> str | None:
    """The one column that could be `what`, if any. Of several, the user chooses with `--what`."""
    if len(candidates) > 1:
        cause = f"the {what} could be any of {some(candidates)}; choose with --{what}"
        raise InputError(cause, source)
    return candidates[0] if candidates else None

"""The classes of a label column: their spellings, the positive one, stray values and bands."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from itertools import pairwise

from otoptic.errors import UsageError, some
from otoptic.files import natural_key
from otoptic.tables.names import all_named, value_key
from otoptic.tables.vocabulary import DEMOGRAPHICS, is_unknown, yes_or_no

MAX_CLASSES = 100
GAP_CODES = (-1, -9, -99, -999, -9999, 9, 88, 98, 99, 888, 998, 999, 9999)

_NEGATIVE = re.compile(
    r"normal|healthy|controls?|benign|none|other|rest|-1|0|no|false|neg|negative|absent"
    # Not `not X` or `non-X`, since X may be the healthy state, as in `not intact`.
    r"|(no|without|w/o)[ _-].+|.+[ _-](free|absent|negative|neg)"
)
# Negative and positive in the papers' own tasks, where neither class is the absence of the other.
_CONVENTIONS = (("bacterial", "fungal"), ("female", "male"), ("f", "m"))
_ROWS_TO_TELL_A_STRAY = 20  # in a smaller table, a real class may well have one row


def all_yes_no(names: Iterable[str]) -> bool:
    """Whether all these names are answers. `F` beside `N`, or `T` beside `Y`, are initials."""
    keys = set(map(value_key, names))
    initials = keys >= {"f", "n"} or keys >= {"t", "y"}
    return not initials and all(yes_or_no(key) is not None for key in keys)


def distinct(names: Iterable[str]) -> list[str]:
    """Each class in its commonest spelling, in natural order. Of yes and no there is one each."""
    counts = Counter(names)
    key_of = yes_or_no if all_yes_no(counts) else value_key
    spellings: dict[str, str] = {}
    for name, _ in counts.most_common():
        spellings.setdefault(str(key_of(name)), name)
    return [spellings[key] for key in sorted(spellings, key=natural_key)]


def find_class(name: str, classes: Sequence[str]) -> str | None:
    """The class that a name spells. Only if the classes are a yes and a no is `1` also `yes`."""
    for each in classes:
        if value_key(each) == value_key(name):
            return each
    by_answer = {yes_or_no(each): each for each in classes}
    if None not in by_answer and len(by_answer) == len(classes):
        return by_answer.get(yes_or_no(name))
    return None


def positive_class(
    classes: Sequence[str], chosen: str | None = None, scored_already: bool = True
) -> str:
    """The class that `--positive` chose, or else the evident one of two. Any other is asked for.

    A convention is enough for a model yet to be trained, but not to tell what given scores mean.
    """
    if chosen is not None:
        found = find_class(chosen, classes)
        if found is None:
            raise UsageError(f"--positive {chosen!r} is none of {some(classes, 12)}")
        return found
    if yes := find_class("yes", classes):
        return yes
    keys = {value_key(name): name for name in classes}
    for negative, positive in () if scored_already else _CONVENTIONS:
        if set(keys) == {negative, positive}:
            return keys[positive]
    others = [name for key, name in keys.items() if not _NEGATIVE.fullmatch(key)]
    if len(classes) == 2 and len(others) == 1:
        return others[0]
    raise UsageError(f"which class is positive, {' or '.join(classes)}? Choose with --positive")


def strays(counts: Mapping[str, int]) -> list[str]:
    """The values, given the rows of each, that are slips rather than classes.

    These are words for a gap and, beside two real classes, the value of a single row, a rare
    misspelling of another, a third answer beside yes and no, or a number far from the others.
    """
    rows = Counter[str]()
    for name, count in counts.items():
        rows[value_key(name)] += count
    found = {key for key in rows if is_unknown(key) and not (key == "-" and "+" in rows)}
    common = [key for key, count in rows.items() if count > 1 and key not in found]
    for key, count in rows.items():
        others = [other for other in common if other != key]
        if len(others) < 2 or (yes_or_no(key) is not None and all_yes_no([key, *others])):
            continue
        lone = count == 1 and rows.total() >= _ROWS_TO_TELL_A_STRAY
        alike = [] if re.search(r"\d", key) else get_close_matches(key, others, n=1, cutoff=0.85)
        misspelt = bool(alike) and 10 * count <= rows[alike[0]]
        if lone or misspelt or _is_a_code(key, others):
            found.add(key)
    return [name for name in counts if value_key(name) in found]


def _is_a_code(key: str, others: Sequence[str]) -> bool:
    """Whether a value is no answer beside yes and no, or no part of the others' scale."""
    if all(re.fullmatch(r"-?\d+", each) for each in (key, *others)):
        number, scale = int(key), sorted(map(int, others))
        consecutive = scale[-1] - scale[0] == len(scale) - 1
        apart = number > scale[-1] + 2 or number < 0 <= scale[0]
        return apart and (consecutive or number in GAP_CODES)
    answers = set(map(yes_or_no, others))
    return key in map(str, GAP_CODES) or (answers == {True, False} and len(key) > 1)


def impossible_numbers(column: str) -> list[int]:
    """The codes for a gap that a column of this name cannot mean as numbers: nobody is 999."""
    is_age = all_named([column], DEMOGRAPHICS["age"])
    return [code for code in GAP_CODES if is_age and not 0 < code < 100]


def band_names(edges: Sequence[float]) -> list[str]:
    """What the bands between rising edges are called. Each includes its lower edge."""
    if all(float(edge).is_integer() and edge > 0 for edge in edges):
        closed = [f"{low:g}-{high - 1:g}" for low, high in pairwise([0, *edges])]
    else:
        closed = [f"<{edges[0]:g}", *(f"{low:g}-{high:g}" for low, high in pairwise(edges))]
    return [*closed, f"{edges[-1]:g}+"]

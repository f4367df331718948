"""Many problems as one error, with one line for each cause."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from errno import ENOENT
from itertools import islice
from pathlib import Path

from otoptic.errors import InputError, some

_FEWEST_TO_MERGE = 3
_MOST_FILES_SEARCHED = 20_000
# What differs between inputs with one cause: a library's detail, a list, a leading cell, a number.
_PARTICULARS = re.compile(r" \(.*\)$|: .*|^'[^']*'(?= is)|\d+")
_SKIP = "--skip-unreadable goes on without such files"
_HINTS = {
    "no value for": "fill it in, or leave such rows out with --where 'COLUMN!='",
    "cannot decode": _SKIP,
    "not a ": _SKIP,
}


def one_error(problems: Sequence[InputError]) -> InputError:
    """The error that stops training, for one problem or for thousands."""
    if len(problems) == 1:
        return _hinted(problems[0], skipped=False)
    return InputError(
        "\n".join([*summary(problems), f"{len(problems)} problems; nothing was trained"])
    )


def summary(problems: Sequence[InputError], skipped: bool = False) -> list[str]:
    """A line for each problem; or, where several share a cause, one line and what to do."""
    by_cause = defaultdict(list)
    for problem in problems:
        by_cause[_PARTICULARS.sub("", problem.cause)].append(problem)
    lines: list[str] = []
    for alike in by_cause.values():
        if len(alike) < _FEWEST_TO_MERGE:
            lines += [*map(str, alike[:-1]), str(_hinted(alike[-1], skipped))]
            continue
        sources = dict.fromkeys(problem.source for problem in alike if problem.source)
        line = f"{len(alike)} inputs: {alike[0].cause} ({some(sources, 3)})"
        hint = _hint(alike[0], skipped)
        lines.append(f"{line}; {hint}" if hint else line)
    return lines


def _hinted(problem: InputError, skipped: bool) -> InputError:
    hint = _hint(problem, skipped)
    return InputError(f"{problem.cause}; {hint}", problem.source) if hint else problem


def _hint(problem: InputError, skipped: bool) -> str | None:
    if problem.cause == os.strerror(ENOENT):
        found = _namesake(Path(problem.source or ""))
        rule = "a table's paths start from its own folder, and include the extension"
        return f"perhaps {found} is meant: {rule}" if found else rule
    column = re.search(r"'(.*?)'", problem.cause)
    for start, hint in _HINTS.items():
        if problem.cause.startswith(start) and not (skipped and hint == _SKIP):
            return hint.replace("COLUMN", column[1]) if column else hint
    return None


def _namesake(missing: Path) -> Path | None:
    """A file of that name, with any extension, in or just below the nearest folder that exists."""
    with suppress(OSError, StopIteration):
        folder = next(filter(Path.is_dir, missing.parents))
        for pattern in ("*", "*/*"):
            for path in islice(folder.glob(pattern), _MOST_FILES_SEARCHED):
                if path.stem.casefold() in (missing.stem.casefold(), missing.name.casefold()):
                    return path
    return None

"""Numbers and lists as they stand in a sentence."""

from collections.abc import Iterable

from otoptic.report.grids.cells import NO_INTERVAL, Row, fixed, span

MAX_LISTED = 8


def listed(items: Iterable[object], last: str = "and") -> str:
    """`a, b and c`."""
    texts = [str(item) for item in items]
    if len(texts) > MAX_LISTED:
        texts = [*texts[: MAX_LISTED - 1], f"{len(texts) - MAX_LISTED + 1} others"]
    return f" {last} ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def between(values: Iterable[float]) -> str:
    """`40 to 42`, or `40` if they are all the same."""
    values = list(values)
    low, high = min(values), max(values)
    return f"{low:,g}" if low == high else f"{low:,g} to {high:,g}"


def estimate(row: Row, key: str, ci: str = "", digits: int = 3, label: str = "") -> str:
    """`0.853 (0.771-0.908)`, rounded as in the tables."""
    bounds = span(row.get(ci or f"{key}_ci"), digits)
    label = "" if bounds == NO_INTERVAL else label
    return fixed(row[key], digits) + (f" ({label}{bounds})" if bounds else "")


def percent(row: Row, key: str) -> str:
    bounds = span(row.get(f"{key}_ci"), 1, 100)
    return f"{fixed(row[key], 1, 100)}%" + (f" ({bounds})" if bounds else "")


def p_value(row: Row) -> str:
    name, p = ("Holm p", row["p_holm"]) if row.get("p_holm") is not None else ("p", row["p"])
    return f"{name} < 0.0001" if p < 1e-4 else f"{name} = {p:.4f}"

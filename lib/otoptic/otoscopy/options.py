"""Choices and defaults, apart from the heavy imports so that `--help` is quick."""

from enum import StrEnum
from itertools import pairwise

from otoptic.errors import UsageError

ALPHA_RADIUS_PX = 200.0
PAPER_BINS = (0.8, 0.5)


class Method(StrEnum):
    FOCUS = "focus"
    OTOXNET = "otoxnet"


class Part(StrEnum):
    """Where the scope is."""

    DRUM = "drum"
    CANAL = "canal"
    OUTSIDE = "outside"


def parse_bins(text: str) -> tuple[float, ...]:
    try:
        edges = tuple(float(edge) for edge in text.split(","))
    except ValueError:
        raise UsageError(f"bins are numbers such as 0.8,0.5, not '{text}'") from None
    return tuple(low for low, _ in bin_ranges(edges))


def bin_ranges(edges: tuple[float, ...]) -> list[tuple[float, float]]:
    """Lower edges as ranges, the sharpest first: (0.8, 0.5) gives (0.8, 1) and (0.5, 0.8)."""
    if not edges or not all(0 <= edge < 1 for edge in edges) or len(set(edges)) < len(edges):
        raise UsageError(f"bins must be distinct numbers from 0 to below 1, not {edges}")
    return [(low, high) for high, low in pairwise([1.0, *sorted(map(float, edges), reverse=True)])]

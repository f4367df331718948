"""Fitting names into a plot, and saying what does not fit."""

import logging
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)

LETTER_IN = 0.062


def short(text: str, most: int = 32) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}\u2026{text[-most // 2 + 1 :]}"


def say_if_cut(figure: "Figure", what: str, total: int, shown: int) -> None:
    """On the figure, which travels without its stderr, and in the log."""
    if total > shown:
        text = f"Only the first {shown} of {total:,} {what} are drawn; the tables have all"
        figure.suptitle(text, fontsize=9)
        log.warning("%s", text[0].lower() + text[1:])

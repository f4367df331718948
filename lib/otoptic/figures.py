"""What all plots share: one style, text that stays text, and files that are the same each time."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from otoptic.errors import Source, UsageError
from otoptic.files import write_bytes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")

_UNDATED: dict[str, Any] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": f"cycler(color={[colour[1:] for colour in COLOURS]})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "svg.hashsalt": "otoptic",
    "text.parse_math": False,  # a `$` in a user's label is a dollar sign
}


def plot_format(path: Source) -> str:
    """The format that a plot's file name asks for. Call it before the work, to fail early."""
    name = Path(path).suffix.lower().removeprefix(".")
    if name not in _UNDATED:
        raise UsageError("a plot's name must end in .png, .svg or .pdf", path)
    return name


@contextmanager
def new_figure(width_in: float, height_in: float) -> Iterator["Figure"]:
    """A figure in the house style. Draw and save it inside the `with` block."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE):
        yield Figure(figsize=(width_in, height_in), layout="constrained")


def figure_bytes(figure: "Figure", file_format: str = "png", dpi: int = 200) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_format, dpi=dpi, metadata=_UNDATED[file_format])
    return buffer.getvalue()


def save_figure(figure: "Figure", path: Source, dpi: int = 200) -> Path:
    return write_bytes(path, figure_bytes(figure, plot_format(path), dpi))

"""A gallery of each class's best and worst predictions, as heatmap overlays."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from otoptic.errors import InputError, Source
from otoptic.figures import COLOURS, new_figure, save_figure
from otoptic.images import read_image
from otoptic.records import Record
from otoptic.report.plots.text import short
from otoptic.tables.predictions import TRUTH

MAX_CLASSES = 12

_KEY = "Rows go by true class. Each map shows the evidence for the class named under it."
_TILE_PX = 400
_LETTERS = 26  # as many as fit over a tile
_RIGHT, _WRONG = "black", COLOURS[1]


def best_and_worst(
    records: Sequence[Record], name: str, count: int
) -> tuple[list[Record], list[Record]]:
    """Of the images that truly are of a class, those with its highest and its lowest scores.

    No image is in both. Of an image's several maps, the one of this class is preferred.
    """
    images: dict[tuple, Record] = {}
    for record in records:
        if record.get("truth") == name or record.get(TRUTH + name) in (1, "1"):
            key = (record["case"], record.get("image"), record.get("frame"))
            if key not in images or record.get("class") == name:
                images[key] = record
    ranked = sorted(images.values(), key=lambda record: -record["scores"][name])
    best = ranked[: min(count, (len(ranked) + 1) // 2)]
    return best, ranked[len(best) :][::-1][:count]


def write_gallery(records: Sequence[Record], path: Source, count: int = 5) -> Path:
    """Draw two rows for each class from `gradcam`'s records, which must carry their truth.

    Args:
        records: What `otoptic.inference.gradcam` yielded.
        path: A name that ends in .png, .svg or .pdf.
        count: The pictures in a row.

    Example:
        >>> write_gallery(list(gradcam("run", "labels.csv")), "gallery.png")
    """
    rows = [
        (name, rank, shown)
        for name in (records[0]["scores"] if records else ())
        for rank, shown in zip(("best", "worst"), best_and_worst(records, name, count), strict=True)
        if shown
    ]
    if not rows:
        raise InputError("a gallery needs the truth: give a table of labels, or --labels", path)
    if len(rows) > 2 * MAX_CLASSES:
        raise InputError(f"a gallery shows at most {MAX_CLASSES} classes", path)
    columns = max(len(shown) for _, _, shown in rows)
    height_px, width_px = read_image(rows[0][2][0]["overlay"]).shape[:2]
    tile_in = 1.9 * max(1, width_px / height_px)
    row_in = tile_in * min(height_px / width_px, 1.5) + 0.4
    with new_figure(tile_in * columns + 0.5, row_in * len(rows) + 0.3) as figure:
        grid = figure.subplots(len(rows), columns, squeeze=False)
        for line, (name, rank, shown) in zip(grid, rows, strict=True):
            for axes, record in zip(line, shown, strict=False):
                _draw(axes, record, name)
            for axes in line[len(shown) :]:
                axes.set_visible(False)
            line[0].set_ylabel(f"{short(name, _LETTERS)}\n{rank}", fontweight="bold")
        figure.supxlabel(_KEY, fontsize=8, wrap=True)
        return save_figure(figure, path, dpi=150)


def _draw(axes: Any, record: Record, name: str) -> None:
    picture = read_image(record["overlay"])
    step = max(1, min(picture.shape[:2]) // (2 * _TILE_PX))
    axes.imshow(picture[::step, ::step])
    axes.set(xticks=[], yticks=[], frame_on=False)
    called = record["prediction"]
    right = name in called if isinstance(called, list) else name == called
    verdict = f"p({short(name, 16)}) = {record['scores'][name]:.2f}{'' if right else ', missed'}"
    title = f"{short(Path(record['case']).name, _LETTERS)}\n{verdict}"
    axes.set_title(title, fontsize=7, color=_RIGHT if right else _WRONG)

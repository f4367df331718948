"""The flow diagram."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from otoptic.figures import new_figure
from otoptic.report.flow import Analysed, Flow
from otoptic.report.plots.text import short

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The axes count inches, from the top left.
WIDTH_IN, TRUNK_IN, SIDE_IN, SIDE_WIDTH_IN = 6.8, 1.7, 3.3, 3.4
LINE_IN, PADDING_IN, GAP_IN = 0.17, 0.08, 0.22
MAX_REASONS, MAX_COLUMNS, MAX_SETS, REASON_LETTERS = 6, 3, 20, 46
_STAGES = {"train": "for training", "validation": "for validation"}


def _box(axes: "Axes", centre: float, top: float, width: float, lines: Sequence[str]) -> float:
    """Draw a box whose first line is its heading, and return its lower edge."""
    bottom = top + len(lines) * LINE_IN + 2 * PADDING_IN
    left, right = centre - width / 2, centre + width / 2
    axes.fill([left, right, right, left], [top, top, bottom, bottom], fc="white", ec="0.2", lw=0.8)
    for number, line in enumerate(lines):
        y = top + PADDING_IN + (number + 0.55) * LINE_IN
        weight = "normal" if number else "bold"
        axes.text(centre, y, line, ha="center", va="center", size=8.5, weight=weight)
    return bottom


def _arrow(axes: "Axes", start: tuple[float, float], end: tuple[float, float]) -> None:
    look = {"arrowstyle": "-|>", "color": "0.2", "linewidth": 0.8, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", end, start, arrowprops=look)


def _branches(axes: "Axes", top: float, boxes: Sequence[Sequence[str]]) -> float:
    """Boxes beside the trunk, for cases that leave it. Returns where the trunk goes on."""
    for lines in boxes:
        top += GAP_IN / 2
        bottom = _box(axes, SIDE_IN + SIDE_WIDTH_IN / 2, top, SIDE_WIDTH_IN, lines)
        _arrow(axes, (TRUNK_IN, (top + bottom) / 2), (SIDE_IN, (top + bottom) / 2))
        top = bottom
    return top + GAP_IN


def _losses(flow: Flow) -> list[list[str]]:
    excluded = [f"Excluded: {sum(flow.excluded.values()):,}"]
    reasons = list(flow.excluded.items())
    for reason, count in reasons[:MAX_REASONS]:
        excluded += textwrap.wrap(
            f"{short(reason, 2 * REASON_LETTERS - 24)} ({count:,})", REASON_LETTERS
        )
    if others := sum(count for _, count in reasons[MAX_REASONS:]):
        excluded.append(f"other reasons ({others:,})")
    return [[f"Unreadable: {flow.unreadable:,}"], excluded]


def _set_lines(each: Analysed) -> list[str]:
    lines = [f"Analysed: {each.cases:,}"]
    if each.name:
        lines.append(f"{short(each.name, 24)} set")
    if each.declined is not None:
        lines += [
            f"answered: {each.cases - each.declined:,}",
            f"declined as unfamiliar: {each.declined:,}",
        ]
    return lines


def _set_boxes(flow: Flow) -> list[list[str]]:
    if len(flow.sets) <= MAX_COLUMNS:
        return [_set_lines(each) for each in flow.sets]
    lines = [f"Analysed: {flow.analysed:,}"]
    for each in flow.sets[:MAX_SETS]:
        declined = f" ({each.declined:,} declined)" if each.declined else ""
        lines.append(f"{short(each.name or '', 20)}: {each.cases:,}{declined}")
    if len(flow.sets) > MAX_SETS:
        lines.append(f"and {len(flow.sets) - MAX_SETS} more sets")
    return [lines]


def _draw(axes: "Axes", flow: Flow) -> float:
    start = _box(axes, TRUNK_IN, 0.05, 2.2, [f"Cases given: {flow.given:,}"])
    top = _branches(axes, start, _losses(flow))
    if flow.development:
        _arrow(axes, (TRUNK_IN, start), (TRUNK_IN, top))
        start = _box(axes, TRUNK_IN, top, 2.2, [f"Included: {flow.included:,}"])
        lines = [f"Not tested on: {flow.included - flow.analysed:,}"]
        lines += [f"{_STAGES[stage]} ({count:,})" for stage, count in flow.development.items()]
        top = _branches(axes, start, [lines])
    boxes = _set_boxes(flow)
    if len(boxes) == 1:
        _arrow(axes, (TRUNK_IN, start), (TRUNK_IN, top))
        return _box(axes, TRUNK_IN, top, 2.9, boxes[0])
    pitch = WIDTH_IN / len(boxes)
    centres = [(number + 0.5) * pitch for number in range(len(boxes))]
    axes.plot([TRUNK_IN, TRUNK_IN], [start, top], color="0.2", linewidth=0.8)
    axes.plot([min(TRUNK_IN, centres[0]), centres[-1]], [top, top], color="0.2", linewidth=0.8)
    bottoms = []
    for centre, lines in zip(centres, boxes, strict=True):
        _arrow(axes, (centre, top), (centre, top + GAP_IN))
        bottoms.append(_box(axes, centre, top + GAP_IN, min(pitch - 0.15, 2.6), lines))
    return max(bottoms)


@contextmanager
def flow_figure(flow: Flow) -> Iterator["Figure"]:
    with new_figure(WIDTH_IN, 1) as figure:
        figure.set_layout_engine("none")
        axes = figure.add_axes((0, 0, 1, 1))
        height_in = _draw(axes, flow) + 0.05
        axes.set(xlim=(0, WIDTH_IN), ylim=(height_in, 0))
        axes.set_axis_off()
        figure.set_figheight(height_in)
        yield figure

"""The Methods on a model's inputs: how they were made from videos or scans, and prepared."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from otoptic.report.grids.cells import Row
from otoptic.report.prose.words import listed

_SCORING = {
    "focus": "Frames that showed the eardrum were ranked within each video by the ratio of fine "
    "to coarse detail, with reflections masked.",
    "otoxnet": "Frames were scored by the density of their sharp points, scaled within each "
    "video, and frames with glare were dropped, after Binol et al.",
}
_LOCATORS = {
    "template": "by fitting a drawn template of the labyrinth",
    "yolo": "by a YOLO detector",
    "given": "from points given by hand",
}
_CENTRES = {
    "hsc": "on the horizontal semicircular canal",
    "both": "midway between the horizontal semicircular canal and the internal auditory canal",
}


def _sides(values: Sequence[float]) -> str:
    return " \u00d7 ".join(f"{value:g}" for value in values)


def _bare(cell: str) -> list[str]:
    """The numbers of a cell such as `[0.8,0.5]`."""
    return [part.strip().removesuffix(".0") for part in cell.strip("[]").split(",")]


def _stitching(origins: dict[str, list[str]]) -> str:
    if origins["from_video"] == ["frame"]:
        return "Each video was represented by a single frame."
    if "bins" not in origins and list(map(_bare, origins.get("bin", ()))) == [["0", "1"]]:
        return "All the frames of a video were stitched into one composite."
    if "bin" in origins:
        ranges = listed((" to ".join(_bare(cell)) for cell in origins["bin"]), "or")
        return f"The frames with a sharpness of {ranges} were stitched into one composite."
    if len(origins.get("bins", ())) == 1:
        edges = _bare(origins["bins"][0])
        ranges = listed(f"{low} to {high}" for high, low in pairwise(["1", *edges]))
        return f"The frames with a sharpness of {ranges} were stitched, one composite to a range."
    return "The frames of each video were stitched into composites."


def _video(origins: dict[str, list[str]]) -> Iterator[tuple[str, str]]:
    scoring = [_SCORING[name] for name in origins.get("scoring", ()) if name in _SCORING]
    yield "scoring", " ".join(scoring) or "No scoring of the frames is recorded."
    yield "stitching", _stitching(origins)


def _region(spec: Row, origins: dict[str, list[str]]) -> Iterator[tuple[str, str]]:
    geometry = spec["geometry"]
    locators = [_LOCATORS[name] for name in origins.get("locator", ()) if name in _LOCATORS]
    if locators:
        yield "locator", f"Each ear was located {listed(locators, 'or')}."
    text = f"A region of {_sides(geometry['shape'])} voxels"
    if spec["intensity"] != "bytes":
        centre = _CENTRES[geometry.get("center_on", "hsc")]
        text += f" of {_sides(geometry['spacing_mm'])} mm was cut, centred {centre}"
    else:
        text += " was taken"
    if geometry.get("aligned"):
        text += ", in the plane of the horizontal canal"
    yield "region", text + ("; left ears were mirrored." if geometry["mirrored"] else ".")
    low, high = spec["window_hu"]
    ranges = {
        "window": f"{low:g} to {high:g} HU",
        "scan_range": "each scan's range",
        "bytes": "0 to 255",
    }
    yield "intensity", f"Values were scaled from {ranges[spec['intensity']]} to between 0 and 1."


def input_sentences(model: Row) -> Iterator[tuple[str, str]]:
    """Each sentence under its topic."""
    origins = model.get("origins", {})
    spec = model["settings"].get("input")
    if "from_video" in origins:
        yield from _video(origins)
    if not spec:
        return
    if spec["kind"] != "photo":
        yield from _region(spec, origins)
    size = _sides(spec["size"])
    prepared = {
        "photo": f"Pictures were resized to {size} pixels.",
        "slice": f"The network saw the central axial slice, resized to {size} pixels.",
        "slabs": f"The network saw slabs along each axis, as one picture of {size} pixels.",
        "volume": "The network saw the whole region.",
    }
    yield "preparation", prepared[spec["kind"]]

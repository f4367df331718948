"""One scan to its regions: find the ears, cut each, and describe it."""

import logging
from itertools import islice

import numpy as np

from otoptic.ct.aeration import measure_aeration
from otoptic.ct.crop import Box, corners_mm, resample
from otoptic.ct.ears import Ear
from otoptic.ct.finding import Located, find
from otoptic.ct.locating import anatomy, frames
from otoptic.ct.scan import GreyValues, Scan
from otoptic.ct.settings import Settings
from otoptic.errors import InputError, OnError, UsageError, raise_error, reporting
from otoptic.records import Record
from otoptic.tables.inputs import Inputs, gather
from otoptic.tables.names import find_name

log = logging.getLogger(__name__)

_NOTABLE_PADDING = 0.02  # less is a corner of a tilted region, far from the ear


def cut_regions(
    scan: Inputs, settings: Settings | None = None, on_error: OnError = raise_error
) -> list[tuple[np.ndarray, Record]]:
    """Cut each wanted ear from one scan: its int16 voxels and its record, the right ear first.

    Args:
        scan: A path, as for `read_scan`, or a record or one-row table with one in `scan`.
        settings: Which ears, and how. A wanted ear that is not found raises an `InputError`.
        on_error: Gets the damaged slices. If it returns, the ears are cut without them.

    Example:
        for voxels, record in cut_regions("scan/", Settings(box=Box(align=True))):
            print(record["side"], voxels.shape, record["cleft_air_ml"])
    """
    settings = settings or Settings()
    records = list(islice(gather(scan, "scan"), 2))
    if len(records) != 1:
        raise UsageError("cut_regions takes one scan; save_regions takes any number")
    (record,) = records
    locate = settings.locator()
    with reporting(scan_of(record)):
        if not (sides := settings.sides(record)):
            raise InputError(f"the record is not of the {settings.side} ear")
        finding = find(record, sides, settings, locate, on_error)
        if finding.failure:
            raise InputError(finding.failure)
        regions = [cut(located, record, settings) for located in finding.ears.values()]
    return regions


def scan_of(record: Record) -> str:
    if not record.get("scan"):
        raise InputError("has no path in 'scan'", record["case"])
    return record["scan"]


def cut(located: Located, record: Record, settings: Settings) -> tuple[np.ndarray, Record]:
    """An ear's voxels, and the record that describes them."""
    scan, offer, ear = located.choice.scan, located.choice.offer, located.ear
    box, center_mm = settings.settled_box.in_scan(scan, _center_mm(ear, settings.box))
    mirrored = box.mirror and ear.side == "left"
    affine = box.affine(center_mm, mirrored, _axes(ear) if box.align else None)
    voxels, padded = resample(scan, affine, box.size)
    case = ear_case(record["case"], offer.visit, ear.side)
    if padded >= _NOTABLE_PADDING:
        log.warning("%s: %.2g%% of the region is off the scan, padded with air", case, 100 * padded)
    if gap_mm := scan.gap_mm(corners_mm(affine, box.size)):
        log.warning("%s: slices are missing; a gap of %.3g mm crosses the region", case, gap_mm)
    if grey := scan.grey_values:
        message = "%s: mapped to Hounsfield units from air at %.4g and soft tissue at %.4g"
        log.info(message, case, grey.air, grey.soft_tissue)
    replaced = (find_name(record, "side"), "image", "preview")  # a table's `Side`, an earlier run's
    return voxels, {name: value for name, value in record.items() if name not in replaced} | {
        "case": case,
        "side": ear.side,
        "series": offer.series,
        "spacing": list(box.spacing_mm),
        "affine": (affine.round(6) + 0).tolist(),
        "mirrored": mirrored,
        "mirror": box.mirror,
        "aligned": box.align,
        "center_on": box.center_on,
        "hu_range": scan.hu_range,
        "grey_values": _describe_grey(scan.grey_values),
        "locator": settings.locator_name,
        "confidence": ear.confidence and round(ear.confidence, 3),
        "landmarks": {name: at.round(2).tolist() for name, at in ear.landmarks_mm.items()},
        **frames.describe_pose(ear.pose),
        **_describe_air(scan, ear, affine, box.size),
        "slice_mm": round(scan.slice_mm(center_mm), 3),
        "padded": round(padded, 6),
        "gap_mm": round(gap_mm, 2),
    }


def _center_mm(ear: Ear, box: Box) -> np.ndarray:
    points = dict(ear.landmarks_mm)
    if ear.confidence is not None:  # as the record gives them
        points = {name: at.round(2) for name, at in points.items()}
    if box.center_on == "hsc":
        return points["hsc"]
    if "iac" not in points and ear.pose is not None:
        points["iac"] = frames.place(ear.pose, anatomy.LANDMARKS_MM["iac"])
    if "iac" not in points:
        raise InputError("--center-on both needs an iac, and none is given or found at this point")
    return (points["hsc"] + points["iac"]) / 2


def _axes(ear: Ear) -> np.ndarray:
    if ear.pose is None:
        cause = "aligning needs the ear's pose, and no labyrinth is found at this point"
        raise InputError(f"{cause}; --no-align keeps the scan's axes")
    return frames.ear_axes(ear.pose)


def _describe_grey(grey: GreyValues | None) -> Record | None:
    if grey is None:
        return None
    names = ("air", "soft_tissue", "slope", "intercept")
    return {name: float(f"{getattr(grey, name):.6g}") for name in names} | {"source": grey.source}


def _describe_air(scan: Scan, ear: Ear, affine: np.ndarray, size: tuple[int, ...]) -> Record:
    if ear.pose is None:
        return {"cleft_air_ml": None, "mastoid_air_ml": None}
    air = measure_aeration(scan, ear.pose, affine, size)
    return {"cleft_air_ml": round(air.cleft_ml, 3), "mastoid_air_ml": round(air.mastoid_ml, 3)}


def ear_case(case: str, visit: int | None, side: str | None) -> str:
    """`export:left`, or `export:visit2:left` so that two patients never share a case or a file."""
    endings = [f":{part}" for part in (visit and f"visit{visit}", side) if part]
    for ending in reversed(endings):  # a record from an earlier run has them already
        case = case.removesuffix(ending)
    return case + "".join(endings)

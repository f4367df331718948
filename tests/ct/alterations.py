"""Changes to a scan and its true landmarks, and ways of writing it, that the CT tests share."""

import copy
from dataclasses import replace

import cv2
import numpy as np
from pydicom import dcmwrite
from scipy.spatial.transform import Rotation

from otoptic import ct
from otoptic.ct.crop import resample
from otoptic.ct.scan import from_volume, standardised
from otoptic.phantoms.head_dicom import slice_datasets


def save(datasets, folder, prefix="IM"):
    """Under names that are out of order."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, dataset in enumerate(datasets):
        dcmwrite(folder / f"{prefix}{number * 7919 % 1000}", dataset, enforce_file_format=True)
    return folder


def changed(datasets, **tags):
    copies = copy.deepcopy(list(datasets))
    for dataset in copies:
        for keyword, value in tags.items():
            delattr(dataset, keyword) if value is None else setattr(dataset, keyword, value)
    return copies


def write_grey(scan, folder, slope, offset):
    """As DICOM with no rescaling, whose pixels are the values times a slope, plus an offset."""
    datasets = changed(slice_datasets(scan), RescaleSlope=None, RescaleIntercept=None)
    for dataset, hu in zip(datasets, scan.hu, strict=True):
        grey = np.rint(hu * np.float32(slope) + offset).astype(np.int16)
        dataset.set_pixel_data(grey, "MONOCHROME2", 16)
    return save(datasets, folder)


def moved(scan, truth, matrix):
    steps = matrix @ scan.row_step_mm, matrix @ scan.column_step_mm
    scan = standardised(ct.Scan(scan.hu, scan.origins_mm @ matrix.T, *steps, scan.thickness_mm))
    return scan, {side: {k: matrix @ at for k, at in ear.items()} for side, ear in truth.items()}


def turned(scan, truth, degrees):
    """In the header only."""
    return moved(scan, truth, Rotation.from_euler("xyz", degrees, degrees=True).as_matrix())


def resampled(scan, truth, degrees):
    """Turned and then interpolated to 1 mm, which hides how thick the slices were."""
    scan, truth = turned(scan, truth, degrees)
    affine = np.eye(4)
    affine[:3, 3] = np.mean([ear["hsc"] for ear in truth.values()], axis=0) - [75, 50, 35]
    return from_volume(resample(scan, affine, (150, 100, 70))[0], affine), truth


def child(scan, truth):
    return moved(scan, truth, 0.8 * np.eye(3))


def noisy(scan, truth, sigma_hu=100):
    noise = np.random.default_rng(0).normal(0, sigma_hu, (11, *scan.hu.shape[1:])).astype(np.int16)
    return replace(scan, hu=scan.hu + np.resize(noise, scan.hu.shape)), truth


def sharpened(scan, truth):
    hu = np.stack([3 * plane - 2 * cv2.GaussianBlur(plane, (0, 0), 1.2) for plane in scan.hu])
    return replace(scan, hu=hu), truth


def blurred(scan, sigma_px=1.2):
    return replace(scan, hu=np.stack([cv2.GaussianBlur(one, (0, 0), sigma_px) for one in scan.hu]))


def above_ears_mm(scan, truth):
    return scan.heights_mm - np.mean([ear["hsc"] for ear in truth.values()], axis=0) @ scan.normal


def only(scan, keep):
    return replace(scan, hu=scan.hu[keep], origins_mm=scan.origins_mm[keep])


def slab(scan, truth, half_mm=15):
    return only(scan, np.abs(above_ears_mm(scan, truth)) <= half_mm), truth


def one_side(scan, truth, side="left", field_mm=100):
    """A small field with the ear in the middle, so that its place says nothing of its side."""
    half = round(field_mm / 2 / scan.pixel_mm[0])
    nearest = np.abs(scan.heights_mm - truth[side]["hsc"] @ scan.normal).argmin()
    middle = scan.to_pixels @ (truth[side]["hsc"] - scan.origins_mm[nearest])
    top, left = (middle.astype(int) - half).clip(0)
    origins = scan.origins_mm + top * scan.row_step_mm + left * scan.column_step_mm
    hu = scan.hu[:, top : top + 2 * half, left : left + 2 * half]
    return replace(scan, hu=hu, origins_mm=origins), {side: truth[side]}


def specimen(scan, truth, side, turn, by_header=False):
    """One temporal bone, turned: a 50 mm ball of new voxels in air, or a cube of the old ones."""
    if by_header:
        return moved(*slab(*one_side(scan, truth, side, field_mm=50), half_mm=25), turn)
    scan, truth = moved(scan, {side: truth[side]}, turn)
    affine = np.diag([0.7, 0.7, 0.7, 1])
    affine[:3, 3] = truth[side]["hsc"] - [26, 28, 30]
    hu, _ = resample(scan, affine, (80, 80, 80))
    hu[np.linalg.norm(np.indices(hu.shape) - 39.5, axis=0) * 0.7 > 25] = -1000
    return from_volume(hu, affine), truth


def painted(scan, truth, from_hsc_mm, reach_mm, paint):
    """Each ear with `paint(hu, offsets_mm)` in a ball, placed lateral, behind and above its hsc."""
    hu = scan.hu.copy()
    rows, columns = np.indices(hu.shape[1:])[..., None]
    in_slice = (rows * scan.row_step_mm + columns * scan.column_step_mm).astype(np.float32)
    for side, ear in truth.items():
        center = ear["hsc"] + np.multiply(from_hsc_mm, [1 if side == "left" else -1, 1, 1])
        for k in np.flatnonzero(np.abs(scan.heights_mm - center @ scan.normal) < reach_mm):
            row, column = (scan.to_pixels @ (center - scan.origins_mm[k])).astype(int)
            half = int(reach_mm / scan.pixel_mm.min()) + 2
            part = np.s_[max(row - half, 0) : row + half, max(column - half, 0) : column + half]
            offsets = in_slice[part] + (scan.origins_mm[k] - center)
            near = np.linalg.norm(offsets, axis=2) < reach_mm
            hu[k][part][near] = paint(hu[k][part][near], offsets[near])
    return replace(scan, hu=hu), truth


def sclerotic(scan, truth):
    """Dense bone in place of all the air within 22 mm, the cleft's included."""
    return painted(scan, truth, (0, 0, 0), 22, lambda hu, _: np.where(hu < -100, 1200, hu))


def drilled(scan, truth):
    """A cavity 24 mm across, up to the horizontal canal's wall."""
    return painted(scan, truth, (16, 3, 0), 12, lambda hu, _: -1000)


def implanted(scan, truth):
    """Metal that fills the cochlea, with streaks across its slices."""

    def paint(hu, offsets):
        x, y, z = offsets.T
        streaks = 600 * np.cos(14 * np.arctan2(y, x)) / (1 + np.hypot(x, y) / 8) * (np.abs(z) < 2.5)
        return np.where(np.linalg.norm(offsets, axis=1) < 2.5, 3071, hu + streaks)

    return painted(scan, truth, (-7, -6, -2.5), 25, paint)


def all_at_once(scan, truth):
    scan, truth = sharpened(*drilled(*slab(*one_side(scan, truth, "right"))))
    return turned(*child(*noisy(scan, truth, 300)), (15, -15, 15))

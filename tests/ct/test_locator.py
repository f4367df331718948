"""The built-in locator. Only the tests on public heads say anything about its accuracy."""

import functools
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from otoptic import ct
from otoptic.ct.crop import resample
from otoptic.ct.landmarks import read_landmarks
from otoptic.ct.scan import from_volume, standardised
from otoptic.errors import InputError
from otoptic.phantoms.head import draw_head

HSC_WITHIN_MM = {"thin.zip": 2, "coarse.nii.gz": 2, "study": 4, "tilted": 4}


def moved(scan, truth, matrix):
    steps = matrix @ scan.row_step_mm, matrix @ scan.column_step_mm
    scan = standardised(ct.Scan(scan.hu, scan.origins_mm @ matrix.T, *steps, scan.thickness_mm))
    return scan, {side: {k: matrix @ at for k, at in ear.items()} for side, ear in truth.items()}


def turned(scan, truth, degrees):
    return moved(scan, truth, Rotation.from_euler("xyz", degrees, degrees=True).as_matrix())


def child(scan, truth):
    return moved(scan, truth, 0.8 * np.eye(3))


def filled(scan, truth):
    return replace(scan, hu=scan.hu.clip(40)), truth


def noisy(scan, truth, sigma_hu=100):
    noise = np.random.default_rng(0).normal(0, sigma_hu, (11, *scan.hu.shape[1:])).astype(np.int16)
    return replace(scan, hu=scan.hu + np.resize(noise, scan.hu.shape)), truth


def above_ears_mm(scan, truth):
    return scan.heights_mm - np.mean([ear["hsc"] for ear in truth.values()], axis=0) @ scan.normal


def only(scan, keep):
    return replace(scan, hu=scan.hu[keep], origins_mm=scan.origins_mm[keep])


def slab(scan, truth):
    return only(scan, np.abs(above_ears_mm(scan, truth)) <= 15), truth


def one_side(scan, truth, side="left"):
    """A 100 mm field with the ear in the middle, so that its place says nothing of its side."""
    half = round(50 / np.linalg.norm(scan.row_step_mm))
    middle = scan.to_pixels @ (truth[side]["hsc"] - scan.origins_mm[0])
    top, left = (middle.astype(int) - half).clip(0)
    origins = scan.origins_mm + top * scan.row_step_mm + left * scan.column_step_mm
    hu = scan.hu[:, top : top + 2 * half, left : left + 2 * half]
    return replace(scan, hu=hu, origins_mm=origins), {side: truth[side]}


def sharpened(scan, truth):
    hu = np.stack([3 * plane - 2 * cv2.GaussianBlur(plane, (0, 0), 1.2) for plane in scan.hu])
    return replace(scan, hu=hu), truth


def resampled(scan, truth):
    """Turned and then interpolated to 1 mm, which hides how thick the slices were."""
    scan, truth = turned(scan, truth, (15, -15, -15))
    affine = np.eye(4)
    affine[:3, 3] = np.mean([ear["hsc"] for ear in truth.values()], axis=0) - [75, 50, 35]
    return from_volume(resample(scan, affine, (150, 100, 70))[0], affine), truth


def all_at_once(scan, truth):
    scan, truth = sharpened(*filled(*slab(*one_side(scan, truth, "right"))))
    return turned(*child(*noisy(scan, truth, 300)), (15, -15, 15))


CHANGES = {
    "unchanged": lambda scan, truth: (scan, truth),
    "air filled": filled,
    "turned +15": functools.partial(turned, degrees=(15, 15, 15)),
    "turned -15": functools.partial(turned, degrees=(-15, -15, -15)),
    "turned and resampled": resampled,
    "noise": noisy,
    "80% size": child,
    "one side": one_side,
    "30 mm slab": slab,
    "all at once": all_at_once,
}


def errors_mm(scan, truth):
    """The worst error of each landmark, once exactly the right ears have been found."""
    ears = ct.find_ears(scan)
    assert set(ears) == set(truth)
    return [
        max(np.linalg.norm(ears[side].landmarks_mm[name] - truth[side][name]) for side in truth)
        for name in ("hsc", "iac")
    ]


@pytest.fixture(scope="module", params=HSC_WITHIN_MM)
def public(request, data):
    ears = read_landmarks(data / "ct/landmarks.csv").by_scan[request.param]
    truth = {side: ear.landmarks_mm for side, ear in ears.items()}
    return ct.read_scan(data / "ct" / request.param), truth, HSC_WITHIN_MM[request.param]


@pytest.mark.parametrize("change", CHANGES)
def test_public_heads(public, change):
    scan, truth, within_mm = public
    hsc, iac = errors_mm(*CHANGES[change](scan, truth))
    print(f"{change}: hsc {hsc:.1f} mm, iac {iac:.1f} mm")
    assert hsc < within_mm and iac < 4


def test_a_public_head_with_its_ears_cut_off_has_none(public):
    scan, truth, _ = public
    assert not ct.find_ears(only(scan, above_ears_mm(scan, truth) > 12))
    erased = scan.hu.copy()  # all else stays, so teeth and vertebrae have their chance
    for ear in truth.values():
        for k in np.flatnonzero(np.abs(scan.heights_mm - ear["hsc"] @ scan.normal) < 12):
            row, column = scan.to_pixels @ ((ear["hsc"] + ear["iac"]) / 2 - scan.origins_mm[k])
            radius = round(14 / np.linalg.norm(scan.row_step_mm))
            cv2.circle(erased[k], (round(column), round(row)), radius, 40, cv2.FILLED)
    assert not ct.find_ears(replace(scan, hu=erased))
    if (below := above_ears_mm(scan, truth) < -12).sum() > 3:
        assert not ct.find_ears(only(scan, below))


@pytest.mark.parametrize("degrees", [(0, 0, 180), (0, 180, 0)])
def test_a_public_head_with_a_wrong_header_never_gets_swapped_sides(public, degrees):
    scan, _ = turned(*slab(*public[:2]), degrees)
    try:
        assert not ct.find_ears(scan)
    except InputError as error:
        assert "left and right cannot be trusted" in str(error)


def test_the_chest_has_no_ears(data):
    assert not ct.find_ears(ct.read_scan(data / "ct/chest.nii.gz"))


@pytest.mark.parametrize("change", CHANGES)
def test_the_phantom(head, change):
    assert max(errors_mm(*CHANGES[change](head.scan, head.landmarks_mm))) < 0.7


def test_a_stretched_neck_as_for_a_direct_coronal_scan(head):
    assert max(errors_mm(*turned(head.scan, head.landmarks_mm, (-75, 0, 0)))) < 0.7


def test_a_sharp_noisy_phantom_with_no_air():
    ears = {"left": "eroded", "right": "opacified"}
    head = draw_head(ears, shape=(60, 200, 520), spacing_mm=(0.5, 0.25, 0.25), noise_hu=350)
    assert max(errors_mm(head.scan, head.landmarks_mm)) < 0.7


def test_noise_and_blank_scans_have_no_ears(head):
    blank = replace(head.scan, hu=np.zeros_like(head.scan.hu))
    assert not ct.find_ears(blank)
    assert not ct.find_ears(noisy(replace(blank, hu=blank.hu[:, :60, :60]), None, 2000)[0])

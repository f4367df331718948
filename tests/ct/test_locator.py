"""The built-in locator. Only the tests on public heads say anything about its accuracy.

With LARGE=1, the random trials are as many as docs/validation.md reports.
"""

import os
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ct import alterations as alter
from ct.alterations import above_ears_mm, only, slab, turned
from otoptic import ct
from otoptic.errors import InputError
from otoptic.phantoms.head import draw_head

LARGE = bool(os.environ.get("LARGE"))
HSC_WITHIN_MM = {"thin.zip": 2, "coarse.nii.gz": 2, "study": 4, "tilted": 4, "bone.nii.gz": 2}

CHANGES = {
    "unchanged": lambda scan, truth: (scan, truth),
    "sclerotic": alter.sclerotic,
    "mastoid drilled": alter.drilled,
    "implant": alter.implanted,
    "turned +15": partial(alter.resampled, degrees=(15, 15, 15)),
    "turned -15": partial(alter.resampled, degrees=(-15, -15, -15)),
    "noise": alter.noisy,
    "80% size": alter.child,
    "one side": alter.one_side,
    "30 mm slab": slab,
    "all at once": alter.all_at_once,
}


def errors_mm(scan, truth, specimen=False):
    """The worst error of each landmark, once exactly the right ears have been found."""
    ears = ct.find_ears(scan, specimen)
    assert set(ears) == set(truth)
    return [
        max(np.linalg.norm(ears[side].landmarks_mm[name] - truth[side][name]) for side in truth)
        for name in next(iter(truth.values()))
    ]


@pytest.fixture(scope="module", params=HSC_WITHIN_MM)
def public(request, public_head):
    return *public_head(request.param), HSC_WITHIN_MM[request.param]


@pytest.mark.parametrize("change", CHANGES)
def test_public_heads(public, change, request):
    scan, truth, within_mm = public
    scan, truth = CHANGES[change](scan, truth)
    if request.node.callspec.id in ("tilted-sclerotic", "tilted-implant"):
        truth = {"left": truth["left"]}  # on 4 mm slices, the right ear is then refused
    errors = errors_mm(scan, truth)
    print(f"{change}:", " / ".join(f"{error:.1f}" for error in errors))
    assert errors[0] < within_mm and max(errors) < 4


def test_public_heads_in_grey_values(public, tmp_path):
    scan, truth, within_mm = public
    rng = np.random.default_rng(0)
    extremes = [(0.35, -500), (0.35, 2000), (3, -500), (3, 2000)]
    others = rng.uniform((0.35, -500), (3, 2000), (4, 2)).tolist()
    if not LARGE:
        scan, _ = slab(scan, truth)
    for slope, offset in extremes + others if LARGE else others[:1]:
        mapped = ct.read_scan(alter.write_grey(scan, tmp_path, slope, offset))
        error_mm = errors_mm(mapped, truth)[0]
        air_hu, soft_hu = (mapped.grey_values.to_hu(hu * slope + offset) for hu in (-1000, 40))
        print(f"{slope:.2f} {offset:.0f}: {error_mm:.1f} mm, air {air_hu:.0f}, soft {soft_hu:.0f}")
        assert error_mm < within_mm and abs(air_hu + 1000) < 100 and abs(soft_hu - 40) < 30


def test_public_specimens_in_any_orientation(public):
    """With `specimen`, the ear is found. Without, it may be refused, but never called the other."""
    scan, truth, within_mm = public
    rng, errors, as_heads = np.random.default_rng(list(scan.hu.shape)), [], 0
    for trial in range(20 if LARGE else 1):
        side, turn = ("left", "right")[trial % 2], Rotation.random(rng=rng).as_matrix()
        bone, ear = alter.specimen(scan, truth, side, turn, by_header=trial % 4 > 1)
        errors.append(errors_mm(bone, ear, specimen=True)[0])
        as_heads += len(sides := sides_as_a_head(bone))
        assert sides <= {side}
    print(f"{len(errors)} found, within {max(errors):.1f} mm; {as_heads} also as a head")
    assert max(errors) < within_mm


def sides_as_a_head(scan):
    try:
        return set(ct.find_ears(scan))
    except InputError as error:
        assert "left and right cannot be trusted" in str(error)
        return set()


def test_a_public_head_with_its_ears_cut_off_has_none(public):
    scan, truth, _ = public
    assert not ct.find_ears(only(scan, above_ears_mm(scan, truth) > 12))
    erased = scan.hu.copy()  # all else stays, so teeth and vertebrae have their chance
    for ear in truth.values():
        for k in np.flatnonzero(np.abs(scan.heights_mm - ear["hsc"] @ scan.normal) < 12):
            middle = np.mean(list(ear.values()), axis=0)
            row, column = scan.to_pixels @ (middle - scan.origins_mm[k])
            radius = round(14 / np.linalg.norm(scan.row_step_mm))
            cv2.circle(erased[k], (round(column), round(row)), radius, 40, cv2.FILLED)
    assert not ct.find_ears(replace(scan, hu=erased))
    if (below := above_ears_mm(scan, truth) < -12).sum() > 3:
        assert not ct.find_ears(only(scan, below))


@pytest.mark.parametrize("degrees", [(0, 0, 180), (0, 180, 0)])
def test_a_public_head_with_a_wrong_header_never_gets_swapped_sides(public, degrees):
    scan, _ = turned(*slab(*public[:2]), degrees)
    assert not sides_as_a_head(scan)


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


@pytest.mark.parametrize(
    ("side", "degrees"), [("left", (180, 0, 0)), ("right", (0, 180, 0)), ("left", (40, 100, -70))]
)
def test_a_phantom_specimen_gets_the_side_of_its_shape(head, side, degrees):
    turn = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    bone, truth = alter.specimen(head.scan, head.landmarks_mm, side, turn)
    assert max(errors_mm(bone, truth, specimen=True)) < 0.7
    assert sides_as_a_head(bone) <= {side}


def test_two_specimens_of_one_side_are_not_chosen_between(head):
    twins = replace(head.scan, hu=np.tile(head.scan.hu[:, :, 84:], 2))
    with pytest.raises(InputError, match=r"two left ears, at .* and .*--center"):
        ct.find_ears(twins, specimen=True)
    assert set(ct.find_ears(head.scan, specimen=True)) == {"left", "right"}


def test_noise_and_blank_scans_have_no_ears(head):
    blank = replace(head.scan, hu=np.zeros_like(head.scan.hu))
    assert not ct.find_ears(blank)
    assert not ct.find_ears(alter.noisy(replace(blank, hu=blank.hu[:, :60, :60]), None, 2000)[0])

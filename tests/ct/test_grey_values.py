"""Scans whose values are not Hounsfield units, and those that must be left alone."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from ct.alterations import one_side, slab, write_grey
from otoptic import ct
from otoptic.ct.reading.grey_values import measure_grey_values
from otoptic.errors import InputError


def nifti(voxels, folder):
    affine = np.diag([-0.9, -0.9, 1, 1])
    nibabel.save(nibabel.Nifti1Image(voxels.T, affine, dtype=voxels.dtype), folder / "a.nii")
    return folder / "a.nii"


def in_a_round_field(voxels, padding):
    rows, columns = np.indices(voxels.shape[1:])
    return np.where(np.hypot(rows - 50, columns - 84) < 86, voxels, padding)


@settings(max_examples=25, deadline=None)
@given(st.floats(0.05, 20), st.floats(-30, 30), st.booleans())
def test_air_and_soft_tissue_are_found_at_any_scale_and_offset(head, slope, shift, padded):
    hu = head.scan.hu[::4].astype(np.float32)
    offset = 200 * shift + np.copysign(200, shift) - 40 * slope  # soft tissue is never near 40
    values = (in_a_round_field(hu, -3024) if padded else hu) * slope + offset
    grey = measure_grey_values(list(values), 0.9)
    assert grey.to_hu(-1000 * slope + offset) == pytest.approx(-1000, abs=30)
    assert grey.to_hu(40 * slope + offset) == pytest.approx(40, abs=15)


STORED = {
    "a lost intercept, padded": lambda hu: in_a_round_field(hu + 1024, -2000).astype(np.int16),
    "8 bits": lambda hu: np.rint((hu + 1024) / 16).astype(np.uint8),
    "all 16 bits": lambda hu: ((hu + 1024.0) * 20).astype(np.uint16),
    "0 to 1": lambda hu: ((hu + 1024) / 4096).astype(np.float32),
    "air below -1024": lambda hu: hu * 3,
    "only the scale": lambda hu: hu // 2,
}


@pytest.mark.parametrize("kind", STORED)
def test_other_values_become_hounsfield_units(head, tmp_path, kind):
    scan = ct.read_scan(nifti(STORED[kind](head.scan.hu), tmp_path))
    inside = in_a_round_field(np.ones_like(head.scan.hu), 0) > 0
    assert np.abs(scan.hu - head.scan.hu)[inside].max() < 50
    assert (scan.hu[~inside] < -900).all() or "padded" not in kind


TRUE_CT = {
    "whole": lambda hu: hu,
    "padded": lambda hu: in_a_round_field(hu, -2048),
    "filled with 0": lambda hu: in_a_round_field(hu, 0),
    "windowed": lambda hu: hu.clip(-500, 1000),
    "dry bone": lambda hu: np.where(hu < 300, -1000, hu),
}


@pytest.mark.parametrize("kind", TRUE_CT)
def test_true_ct_is_never_altered(head, tmp_path, kind):
    hu = TRUE_CT[kind](head.scan.hu).astype(np.int16)
    scan = ct.read_scan(nifti(hu, tmp_path))
    assert scan.grey_values is None and np.array_equal(scan.hu, hu.clip(-1024))


@pytest.mark.parametrize("name", ["thin.zip", "coarse.nii.gz", "study", "tilted", "bone.nii.gz"])
def test_small_fields_of_public_heads_are_true_ct_with_or_without_air(public_head, name):
    for field_mm in (100, 60, 40):
        scan, _ = slab(*one_side(*public_head(name), field_mm=field_mm), half_mm=field_mm / 2)
        hu = scan.hu[::3].astype(np.float32)
        for planes in (hu, np.where(hu < -150, 30, hu)):
            assert measure_grey_values(list(planes), scan.pixel_mm[0]) is None


def test_a_specimen_in_alcohol_is_not_taken_for_miscalibrated(head):
    hu = np.where(np.abs(head.scan.hu) < 100, head.scan.hu - 240, head.scan.hu)
    assert measure_grey_values(list(hu[::4].astype(np.float32)), 0.9, specimen=True) is None


@pytest.mark.parametrize("top", [1, 255, 1500])
@pytest.mark.parametrize("fluid", [0.3, 2.5], ids=["T1", "T2"])
def test_a_synthetic_mri_is_refused(head, tmp_path, fluid, top):
    """Dark bone and air; folds of two tissues and of fluid; a coil's shading; Rician noise."""
    rng, hu = np.random.default_rng(0), head.scan.hu
    folds = ndimage.gaussian_filter(rng.normal(size=hu.shape), 2)
    tissue = np.choose(np.digitize(folds / folds.std(), [-0.2, 1.3]), [1.3, 1, fluid])
    signal = ndimage.gaussian_filter(tissue * (np.abs(hu) < 150), 0.7) * np.linspace(
        0.85, 1.15, 168
    )
    mri = np.hypot(signal + rng.normal(0, 0.04, hu.shape), rng.normal(0, 0.04, hu.shape))
    with pytest.raises(InputError, match=r"not CT.*MRI"):
        ct.read_scan(nifti(np.float32(mri * top / mri.max()), tmp_path))


def test_the_record_says_what_was_mapped_and_how(head, tmp_path):
    folder = write_grey(head.scan, tmp_path, 0.5, 500)
    ((voxels, record),) = ct.cut_regions(folder, ct.Settings("left"))
    grey = record["grey_values"]
    assert (grey["air"], grey["soft_tissue"]) == pytest.approx((0, 520), abs=10)
    assert grey["source"] == "histogram"
    assert grey["slope"] * 520 + grey["intercept"] == pytest.approx(np.median(voxels), abs=25)
    assert np.linalg.norm(record["landmarks"]["hsc"] - head.landmarks_mm["left"]["hsc"]) < 0.5
    with pytest.raises(InputError, match=r"no temporal bone shows at the point.*--grey-values"):
        ct.cut_regions(folder, ct.Settings(center_mm=(0, 30, 0)))


def test_dry_bone_in_grey_values_needs_them_given(head, tmp_path):
    dry = replace(head.scan, hu=TRUE_CT["dry bone"](head.scan.hu))
    folder = write_grey(dry, tmp_path, 1, 1024)
    with pytest.raises(InputError, match="--grey-values"):
        ct.read_scan(folder)
    ((voxels, record),) = ct.cut_regions(folder, ct.Settings("left", grey_values=(24, 1064)))
    assert voxels.min() == -1000 and record["grey_values"]["source"] == "given"

"""Separating what shares a series, and choosing the series that shows an ear best."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from ct.alterations import blurred, changed, noisy, only, save
from otoptic import ct
from otoptic.errors import InputError
from otoptic.phantoms.head_dicom import slice_datasets

DERIVED = ["DERIVED", "SECONDARY", "AXIAL"]
HU = np.random.default_rng(0).integers(-1000, 2000, (2, 1, 12, 16)) + np.arange(24)[:, None, None]
HU[..., 0] = -1000


def acquisition(number, shift_mm=(0, 0, 0), first_instance=1, **tags):
    """A small scan whose pixels tell which acquisition it is, and its slices."""
    origins = np.outer(np.arange(24), [0, 0, 1.0]) + shift_mm
    scan = ct.Scan(HU[number].astype(np.int16), origins, np.eye(3)[1], np.eye(3)[0], 1)
    datasets = changed(slice_datasets(scan), **tags)
    for index, dataset in enumerate(datasets):
        dataset.SOPInstanceUID = f"1.2.{number}.{index}"
        dataset.InstanceNumber = first_instance + index
    return scan, datasets


def stacks_in(folder):
    names = [series["series"] for series in ct.list_series(folder)]
    return sorted(ct.read_scan(folder, name).hu.tobytes() for name in names)


@pytest.mark.parametrize("shift_mm", [(0, 0, 0), (0, 0, 0.5), (0, 0, 8.3), (70, 0, 0)])
@pytest.mark.parametrize(
    "second",
    [{"AcquisitionNumber": 2}, {"ConvolutionKernel": "B"}, {"first_instance": 25}],
    ids=["acquisition", "kernel", "numbering"],
)
def test_two_passes_under_one_series_come_apart(tmp_path, shift_mm, second):
    (one, first), (other, rest) = acquisition(0), acquisition(1, shift_mm, **second)
    assert stacks_in(save(first + rest, tmp_path)) == sorted([one.hu.tobytes(), other.hu.tobytes()])


@pytest.mark.parametrize("per_rotation", [1, 4])
def test_rotations_that_are_numbered_apart_join_into_their_passes(tmp_path, per_rotation):
    (one, first), (other, rest) = acquisition(0), acquisition(1, (0, 0, 0.4), first_instance=25)
    for index, dataset in enumerate(first + rest):
        dataset.AcquisitionNumber = index // per_rotation
    assert stacks_in(save(first, tmp_path / "a")) == [one.hu.tobytes()]
    both = stacks_in(save(first + rest, tmp_path / "b"))
    assert both == sorted([one.hu.tobytes(), other.hu.tobytes()])


@settings(max_examples=10, phases=[Phase.generate])
@given(st.permutations(range(24)), st.integers(1, 24), st.floats(0, 0.6))
def test_one_pass_stays_whole_however_it_is_numbered(tmp_path_factory, numbers, group, tilt):
    scan, datasets = acquisition(0)
    for index, dataset in enumerate(datasets):
        dataset.InstanceNumber, dataset.AcquisitionNumber = numbers[index], index // group
        sine = round(np.sin(tilt) + 0.0004 * (index % 2), 6)  # rounding would part odd from even
        dataset.ImageOrientationPatient = [1, 0, 0, 0, round(np.sqrt(1 - sine**2), 6), -sine]
    assert stacks_in(save(datasets, tmp_path_factory.mktemp("scan"))) == [scan.hu.tobytes()]


def test_passes_that_no_tag_tells_apart_are_refused_and_not_blended(tmp_path):
    datasets = changed(acquisition(0)[1] + acquisition(1, (0, 0, 0.5))[1], InstanceNumber=None)
    with pytest.raises(InputError, match="alternate between two acquisitions"):
        ct.read_scan(save(datasets, tmp_path))


def halves(scan):
    for first in (0, 84):
        origins = scan.origins_mm + first * scan.column_step_mm
        yield replace(scan, hu=scan.hu[:, :, first : first + 84], origins_mm=origins)


def thickened(scan, by=4):
    hu = scan.hu.reshape(-1, by, *scan.hu.shape[1:]).mean(axis=1).astype(np.int16)
    origins = scan.origins_mm.reshape(-1, by, 3).mean(axis=1)
    return replace(scan, hu=hu, origins_mm=origins, thickness_mm=by)


def export(folder, *series):
    """Each scan, or scan and tags, as a series numbered from 1."""
    for number, one in enumerate(series, 1):
        scan, tags = one if isinstance(one, tuple) else (one, {})
        save(changed(slice_datasets(scan, series=number), **tags), folder, f"{number}-")
    return folder


def chosen(folder, side=None, **options):
    return [record["series"] for _, record in ct.cut_regions(folder, ct.Settings(side), **options)]


def test_a_reconstruction_for_each_ear_may_share_a_series(head, tmp_path):
    shared = {"SeriesNumber": 2, "SeriesInstanceUID": "1.2"}
    export(tmp_path, *((half, shared) for half in halves(head.scan)))
    regions = ct.cut_regions(tmp_path)
    assert {record["series"] for _, record in regions} == {"2", "2.2"}
    for _, record in regions:
        true_mm = head.landmarks_mm[record["side"]]["hsc"]
        assert np.linalg.norm(record["landmarks"]["hsc"] - true_mm) < 0.5


def test_thin_derived_ears_beat_a_thick_original(head, tmp_path):
    ears = ((half, {"ImageType": DERIVED}) for half in halves(head.scan))
    assert chosen(export(tmp_path, thickened(head.scan), *ears)) == ["2", "3"]
    assert [series["chosen"] for series in ct.list_series(tmp_path)] == [False, True, True]


def test_sharpness_is_judged_from_the_pixels_and_not_the_kernel_or_the_noise(head, tmp_path):
    soft = noisy(blurred(head.scan), None, 60)[0], {"ConvolutionKernel": "BONE"}
    assert chosen(export(tmp_path, soft, (head.scan, {"ConvolutionKernel": "SOFT"})), "left") == [
        "2"
    ]
    assert np.array_equal(ct.read_scan(tmp_path).hu, head.scan.hu)


def test_thin_slices_made_from_thick_ones_do_not_win(head, tmp_path):
    mixed = np.repeat(thickened(head.scan, 6).hu, 6, axis=0).astype(float)
    smooth = np.mean([np.roll(mixed, by, axis=0) for by in range(-2, 3)], axis=0)
    reformat = replace(head.scan, hu=smooth.astype(np.int16)), {"ImageType": DERIVED}
    assert chosen(export(tmp_path, reformat, thickened(head.scan, 2)), "left") == ["2"]


def test_a_sharp_slab_loses_to_a_series_that_holds_the_region(head, tmp_path):
    narrow = only(head.scan, np.abs(head.scan.heights_mm - 2) < 6)
    assert chosen(export(tmp_path, narrow, thickened(head.scan, 2)), "left") == ["2"]


def test_a_finer_series_that_cannot_be_read_is_an_error_beside_the_ear(head, tmp_path):
    export(tmp_path, (head.scan, {"PixelData": b"\0\0"}), thickened(head.scan, 2))
    errors = []
    assert chosen(tmp_path, "left", on_error=errors.append) == ["2"]
    assert "series 1 cannot be used: the pixels are damaged" in str(*errors)

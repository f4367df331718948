import gc
import json
import time

import nibabel
import numpy as np
import pytest
import SimpleITK

from otoptic.errors import InputError
from otoptic.montage import montage, to_grey
from otoptic.nifti import write_nifti
from otoptic.parallel import ordered_map
from otoptic.regions import read_regions, record_path, region_bytes, region_of, write_region
from support import damaged_copies

VOXELS = np.arange(6 * 5 * 4, dtype=np.int16).reshape(6, 5, 4)
AFFINE = np.array([[0, 0.5, 0, 10], [0.4, 0, 0, 20], [0, 0, 0.7, 30], [0, 0, 0, 1]])
RECORD = {
    "case": "scans/p07:left",
    "side": "left",
    "spacing": [0.4, 0.5, 0.7],
    "affine": AFFINE.tolist(),
    "mirrored": False,
    "patient": "007",
}


@pytest.mark.parametrize("suffix", [".npy", ".nii", ".nii.gz"])
def test_a_moved_region_keeps_its_case_and_geometry(tmp_path, suffix):
    write_region(tmp_path / "a" / f"ear é{suffix}", VOXELS, RECORD)
    path = (tmp_path / "a").rename(tmp_path / "b") / f"ear é{suffix}"
    (region,) = read_regions(path)
    assert np.array_equal(region.voxels, VOXELS)
    assert np.allclose(region.affine, AFFINE) and region.spacing_mm == (0.4, 0.5, 0.7)
    assert (region.record["case"], region.record["patient"]) == ("scans/p07:left", "007")
    assert region.record["image"] == str(path)
    assert read_regions({"image": path, "case": "mine"})[0].record["case"] == "mine"


def test_a_two_ear_array_is_right_then_left(tmp_path):
    np.save(path := tmp_path / "roi.npy", np.stack([VOXELS, -VOXELS]))
    right, left = read_regions({"image": path, "case": "roi"})
    assert (right.record["case"], left.record["case"]) == ("roi:right", "roi:left")
    assert right.spacing_mm is None and np.array_equal(left.voxels, -VOXELS)
    (again,) = read_regions(left.record)
    assert again.record == left.record and np.array_equal(again.voxels, -VOXELS)


def test_itk_places_a_voxel_where_the_affine_does(tmp_path):
    image = SimpleITK.ReadImage(write_nifti(tmp_path / "heat.nii.gz", VOXELS, AFFINE))
    assert np.allclose(image.TransformIndexToPhysicalPoint((3, 2, 1)), (AFFINE @ [3, 2, 1, 1])[:3])
    assert image.GetPixel(3, 2, 1) == VOXELS[3, 2, 1]


def test_a_nifti_saved_again_in_ras_is_the_same_region(tmp_path):
    path = write_nifti(tmp_path / "ear.nii", VOXELS, AFFINE)
    nibabel.save(nibabel.as_closest_canonical(nibabel.load(path)), tmp_path / "ras.nii")
    (region,) = read_regions(tmp_path / "ras.nii")
    assert np.array_equal(region.voxels, VOXELS) and np.allclose(region.affine, AFFINE)


def test_a_mirrored_nifti_says_so_without_its_record(tmp_path):
    mirrored = RECORD | {"affine": (AFFINE * [1, -1, 1, 1]).tolist(), "mirrored": True}
    write_region(path := tmp_path / "ear.nii", VOXELS, mirrored)
    record_path(path).unlink()
    (region,) = read_regions(path)
    assert region.mirrored and np.array_equal(region.voxels, VOXELS)


@pytest.mark.parametrize(("first", "second"), [(".npy", ".nii"), (".nii", ".npy")])
def test_a_region_keeps_its_cut_when_its_record_is_replaced_or_lost(tmp_path, first, second):
    plain = {"mirror": False, "aligned": False, "center_on": "both", "slice_mm": 100.625}
    other = {"mirror": True, "aligned": True, "center_on": "hsc", "slice_mm": 1}
    write_region(path := tmp_path / f"ear{first}", VOXELS, RECORD | plain)
    write_region(tmp_path / f"ear{second}", VOXELS, RECORD | other)
    replaced = read_regions(path)
    record_path(path).unlink()
    for ear in (*replaced, *read_regions(path)):
        found = ear.mirrored, ear.aligned, ear.center_on, ear.slice_mm, ear.spacing_mm
        assert found == (False, False, "both", 100.625, (0.4, 0.5, 0.7))


def test_each_ear_of_an_array_has_its_own_cut(tmp_path):
    content = region_bytes(".npy", np.stack([VOXELS] * 2), {"slice_mm": 0.6}, {"slice_mm": 3})
    (path := tmp_path / "roi.npy").write_bytes(content)
    assert [ear.slice_mm for ear in read_regions(path)] == [0.6, 3]
    assert read_regions({"image": path, "side": "left"})[0].slice_mm == 3
    path.write_bytes(content[: content.rindex(b"{")])
    with pytest.raises(InputError, match="how it was cut is damaged"):
        read_regions(path)


def test_geometry_survives_a_csv_table(tmp_path):
    np.save(path := tmp_path / "ear.npy", VOXELS)
    (region,) = read_regions(
        {"image": path, "spacing": "[1,1,2]", "mirrored": "True", "side": "left"}
    )
    assert (region.spacing_mm, region.mirrored, region.side) == ((1, 1, 2), True, "left")


def test_a_later_format_is_refused_and_another_programs_json_ignored(tmp_path):
    np.save(path := tmp_path / "ear.npy", VOXELS)
    record_path(path).write_text(json.dumps({"PatientName": "x"}))
    assert set(read_regions(path)[0].record) == {"case", "image"}
    record_path(path).write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="newer release"):
        read_regions(path)


def test_a_pickle_is_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (tmp_path / "ran", "w")

    np.save(tmp_path / "trap.npy", np.full((1, 1, 1), Trap()))
    with pytest.raises(InputError, match="not a readable"):
        read_regions(tmp_path / "trap.npy")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((4, 4)), "three axes"),
        (np.full((2, 2, 2), np.nan), "NaN"),
        (np.zeros((2, 2, 2), complex), "real numbers"),
        (np.zeros((512, 512, 129), bool), "over the limit"),
    ],
)
def test_an_array_that_is_no_region_is_refused(tmp_path, array, cause):
    np.save(tmp_path / "x.npy", array)
    with pytest.raises(InputError, match=cause):
        read_regions(tmp_path / "x.npy")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [".npy", ".nii", ".nii.gz"])
def test_damage_gives_a_region_or_an_input_error(tmp_path, suffix):
    write_region(path := tmp_path / f"ear{suffix}", VOXELS, RECORD)
    refused = 0
    for target in (record_path(path), path):
        whole = target.read_bytes()
        for content in damaged_copies(whole, 20):
            target.write_bytes(content)
            try:
                read_regions(path)
            except InputError:
                refused += 1
        target.write_bytes(whole)
    assert refused >= 35


def test_the_montage_is_four_rows_of_eight_from_the_lowest_slice():
    sheet = montage(np.broadcast_to(np.arange(32, dtype=np.float32), (150, 150, 32)))
    assert np.array_equal(sheet[75::150, 75::150], np.arange(32).reshape(4, 8))
    assert to_grey(np.array([-2000, -1300, 700, 2700])).tolist() == [0, 0, 128, 255]


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_a_nifti_header_may_have_extensions_but_not_huge_ones(kind, tmp_path):
    image, path = kind(np.ones((4, 4, 4), np.int16), np.eye(4)), tmp_path / "ear.nii.gz"
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"x" * 1000))
    image.to_filename(path)
    assert read_regions(path)[0].voxels.sum() == 64
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"x" * 9 * 2**20))
    image.to_filename(path)
    with pytest.raises(InputError, match="over the limit of 8 MiB"):
        read_regions(path)


def test_arrays_read_on_many_threads_while_garbage_is_collected(tmp_path):
    class Garbage:
        def __init__(self):
            self.cycle = self

        def __del__(self):
            time.sleep(1e-5)  # hands over to another thread, in the middle of a header

    def read(depth):
        Garbage()
        return read(depth - 1) if depth else read_regions(tmp_path / "ear.npy")[0].voxels.sum()

    np.save(tmp_path / "ear.npy", np.ones((2, 2, 2), np.int16))
    usual = gc.get_threshold()
    gc.set_threshold(20)
    try:
        assert set(ordered_map(read, [n % 7 for n in range(600)], workers=4)) == {8}
    finally:
        gc.set_threshold(*usual)


def test_an_aligned_nifti_keeps_its_axes_and_says_so_without_its_record(tmp_path):
    cut = {"affine": np.diag([1, -1, -2, 1]), "mirrored": False}
    record = cut | {"aligned": True, "center_on": "both"}
    (path := tmp_path / "ear.nii").write_bytes(region_bytes(path, VOXELS, record))
    (region,) = read_regions(path)
    assert np.array_equal(region.voxels, VOXELS) and (region.aligned, region.center_on) == (
        True,
        "both",
    )


def test_an_ear_in_memory_is_checked_like_one_in_a_file():
    record = {"case": "a", "spacing": [1, 1, 2], "aligned": True, "center_on": "both"}
    region = region_of(VOXELS, record)
    assert (region.spacing_mm, region.aligned, region.center_on) == ((1, 1, 2), True, "both")
    for wrong, cause in ((VOXELS[0], "three axes"), (VOXELS * np.nan, "NaN")):
        with pytest.raises(InputError, match=f"a: .*{cause}"):
            region_of(wrong, record)

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import map_coordinates

from otoptic import ct
from otoptic.ct.crop import resample
from otoptic.ct.landmarks import read_landmarks
from otoptic.ct.scan import from_volume
from otoptic.ct.yolo.detector import Detection, by_center_slice
from otoptic.errors import InputError, UsageError
from otoptic.phantoms.head import draw_head, write_cohort
from otoptic.phantoms.head_dicom import write_dicom
from otoptic.regions import read_regions
from otoptic.tables.inputs import gather


@pytest.fixture(scope="module")
def folder(head, tmp_path_factory):
    return write_dicom(head.scan, tmp_path_factory.mktemp("head"))


@pytest.fixture(scope="module")
def regions(folder):
    return ct.cut_regions(folder)


def itk_volume(folder):
    return SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(folder))


def stored_as(scan, order, flips):
    """The same voxels at the same places, with the array's axes reordered and reversed."""
    steps = np.array(
        [scan.origins_mm[1] - scan.origins_mm[0], scan.row_step_mm, scan.column_step_mm]
    )
    flipped = np.array([axis in flips for axis in range(3)])
    origin = scan.origins_mm[0] + (flipped * (np.array(scan.hu.shape) - 1)) @ steps
    across, row, column = (steps * np.where(flipped, -1, 1)[:, None])[list(order)]
    hu = np.flip(scan.hu, flips).transpose(order)
    return ct.Scan(hu, origin + np.outer(np.arange(len(hu)), across), row, column, 1)


def test_voxels_match_itks_resampling_and_the_axes_are_as_stated(folder, regions, head):
    assert [record["side"] for _, record in regions] == ["right", "left"]
    for voxels, record in regions:
        assert (voxels.shape, voxels.dtype) == ((150, 150, 32), np.int16)
        center = np.array(record["landmarks"]["hsc"])
        assert np.linalg.norm(center - head.landmarks_mm[record["side"]]["hsc"]) < 0.5
        origin = center - np.multiply([74.5, 74.5, 15.5], [0.43, 0.43, 0.7])
        image = SimpleITK.Cast(itk_volume(folder), SimpleITK.sitkFloat32)
        expected = SimpleITK.Resample(
            image, (150, 150, 32), outputOrigin=origin, outputSpacing=(0.43, 0.43, 0.7)
        )
        assert np.abs(voxels - SimpleITK.GetArrayFromImage(expected).transpose(1, 2, 0)).max() < 1
        assert np.allclose(record["affine"] @ np.array([74.5, 74.5, 15.5, 1]), [*center, 1])


@pytest.mark.parametrize(
    ("order", "flips", "within_hu"),
    [((0, 1, 2), (0, 2), 1), ((0, 1, 2), (1, 2), 1), ((0, 2, 1), (), 1), ((1, 0, 2), (0,), 120)],
    ids=["feet first", "prone", "on one side", "coronal"],
)
def test_however_the_patient_lay_the_regions_are_the_same(
    head, regions, tmp_path, order, flips, within_hu
):
    write_dicom(stored_as(head.scan, order, flips), tmp_path)
    for (voxels, _), (expected, _) in zip(ct.cut_regions(tmp_path), regions, strict=True):
        assert np.abs(voxels - expected).max() <= within_hu


def test_nifti_in_ras_gives_the_same_regions(folder, regions, tmp_path):
    SimpleITK.WriteImage(SimpleITK.DICOMOrient(itk_volume(folder), "RAS"), tmp_path / "ras.nii")
    for (voxels, _), (expected, _) in zip(
        ct.cut_regions(tmp_path / "ras.nii"), regions, strict=True
    ):
        assert np.abs(voxels - expected).max() <= 1


@given(st.permutations(range(3)), st.lists(st.floats(-0.3, 0.3), min_size=9, max_size=9))
def test_any_affine_volume_is_sampled_where_its_affine_says(order, skew):
    affine = np.eye(4)
    affine[:3, :3] = (np.eye(3) + np.reshape(skew, (3, 3)))[:, order] * [1, -1, 1.2]
    ramp = np.tensordot([30, -20, 50], np.indices((15, 15, 15)), 1).astype(np.int16)
    box = ct.Box((3, 3, 3), (0.4, 0.5, 0.6)).affine((affine @ [7, 7, 7, 1])[:3])
    indices = np.linalg.solve(affine, box)[:3] @ np.vstack(
        [np.indices((3, 3, 3)).reshape(3, -1), [1] * 27]
    )
    expected = map_coordinates(ramp.astype(float), indices, order=1)
    assert (
        np.abs(resample(from_volume(ramp, affine), box, (3, 3, 3))[0].ravel() - expected).max() < 1
    )


def test_mirroring_flips_the_left_ear_alone_and_its_affine_with_it(folder, regions):
    (right, first), (left, second) = ct.cut_regions(folder, ct.Settings(box=ct.Box(mirror=True)))
    assert np.array_equal(right, regions[0][0]) and not first["mirrored"]
    assert np.abs(left - regions[1][0][:, ::-1]).max() <= 1 and second["mirrored"]
    assert np.allclose(
        second["affine"] @ np.array([0, 149, 0, 1]), np.array(regions[1][1]["affine"])[:, 3]
    )


def test_what_runs_off_the_scan_is_air_and_is_reported(folder, caplog):
    ((voxels, record),) = ct.cut_regions(folder, ct.Settings(center_mm=(40, 0, 12.4)))
    assert (voxels[:, :, 24:] == -1000).all() and (voxels[75, 75, :24] > -200).all()
    assert record["padded"] == 0.25 and "25% of the region is off the scan" in caplog.text
    assert record["side"] is None and record["confidence"] is None
    with pytest.raises(InputError, match="outside the scan"):
        ct.cut_regions(folder, ct.Settings(center_mm=(0, 0, 30)))


@pytest.mark.parametrize(("missing", "gap_mm"), [([17], 2), ([12, 13, 14], 4), ([1, 2], 0)])
def test_only_a_gap_through_the_region_is_reported(head, tmp_path, caplog, missing, gap_mm):
    hu, origins = (np.delete(a, missing, 0) for a in (head.scan.hu, head.scan.origins_mm))
    write_dicom(replace(head.scan, hu=hu, origins_mm=origins), tmp_path)
    ((_, record),) = ct.cut_regions(tmp_path, ct.Settings(side="left"))
    assert record["gap_mm"] == gap_mm
    assert ("slices are missing" in caplog.text) == bool(gap_mm)


def test_each_ear_is_taken_from_its_own_reconstruction(head, regions, tmp_path):
    for number, first in ((5, 84), (6, 0)):
        origins = head.scan.origins_mm + first * head.scan.column_step_mm
        half = replace(head.scan, hu=head.scan.hu[:, :, first : first + 84], origins_mm=origins)
        write_dicom(half, tmp_path, series=number)
    found = [(record["side"], record["series"]) for _, record in ct.cut_regions(tmp_path)]
    assert found == [("right", "6"), ("left", "5")]
    with pytest.raises(InputError, match="no right ear found, only the left"):
        ct.cut_regions(tmp_path, ct.Settings(series="5"))


@pytest.mark.parametrize("suffix", [".npy", ".nii.gz"])
def test_saved_regions_read_back(folder, regions, tmp_path, suffix):
    records = ct.save_regions([folder], ct.Outputs(tmp_path, suffix, preview=True))
    for record, (voxels, _) in zip(records, regions, strict=True):
        (region,) = read_regions(record["image"])
        assert np.array_equal(region.voxels, voxels) and region.record["case"] == record["case"]
        assert np.allclose(region.affine, record["affine"], atol=1e-4)
        assert Image.open(record["preview"]).getpixel((205, 254)) == (230, 159, 0)  # hsc's ring


def test_settings_that_contradict_each_other():
    for wrong in ({"weights": "a.pt"}, {"box": ct.Box(mirror=True)}, {"side": "up"}):
        with pytest.raises(UsageError):
            ct.Settings(center_mm=(0, 0, 0), **wrong)


def test_landmarks_from_a_spreadsheets_csv(folder, tmp_path):
    table = tmp_path / "points.csv"
    rows = f"Scan;Side;Landmark;X;Y;Z\n{folder.name};L;HSC;40,5;1;-2\n"
    table.write_text(rows, encoding="utf-8-sig")
    ((_, record),) = ct.cut_regions(folder, ct.Settings("left", landmarks=table))
    assert record["landmarks"] == {"hsc": [40.5, 1, -2]}
    (tmp_path / folder.name).mkdir()  # now the row is about this namesake beside the table
    with pytest.raises(InputError, match="has no row in"):
        ct.cut_regions(folder, ct.Settings(landmarks=table))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,up,hsc,1,2,3", "row 2, column 'side'"),
        ("a,left,nose,1,2,3", "must be hsc or iac"),
        ("a,left,hsc,1,,3", "a cell is empty"),
        ("a,left,iac,1,2,3", "has no hsc"),
        ("a,left,hsc,1,2,3\na,left,hsc,1,2,4", "row 3: a second"),
        ("a,left,hsc,-40,0,0\na,right,hsc,40,0,0", "LPS, not RAS"),
        ("a,left,hsc,-40,0,0\na,left,iac,-30,0,0", "LPS, not RAS"),
    ],
)
def test_a_wrong_landmarks_table_is_refused_with_the_cause(tmp_path, rows, cause):
    (tmp_path / "t.csv").write_text(f"scan,side,landmark,x,y,z\n{rows}\n")
    with pytest.raises(InputError, match=cause):
        read_landmarks(tmp_path / "t.csv")


def test_the_centre_slice_has_the_highest_sum_and_sides_come_from_anatomy():
    def pair(z, hsc, iac):  # a right ear, though it lies at positive x
        points = np.array([[60, 0, z], [70, -3, z]])
        return [Detection("hsc", points[0], hsc), Detection("iac", points[1], iac)]

    ears = by_center_slice([pair(0, 0.9, 0.3), pair(1, 0.7, 0.7), pair(2, 0.99, 0.9)[:1], []])
    assert list(ears) == ["right"] and ears["right"].center_mm.tolist() == [60, 0, 1]


def test_a_training_set_has_boxes_on_the_landmarks_and_is_split_by_patient(head, folder, tmp_path):
    coronal = write_dicom(stored_as(head.scan, (1, 0, 2), (0,)), tmp_path / "coronal")
    inputs = [{"scan": folder, "patient": "a", "case": "a"}, {"scan": coronal, "patient": "b"}]
    assert len(list(ct.save_regions(inputs, ct.Outputs(yolo_folder=tmp_path)))) == 4
    train, val = ((tmp_path / f"{name}.txt").read_text().split() for name in ("train", "val"))
    assert all("/a-" in name for name in val) and all("/coronal-" in name for name in train)
    for names in (train, val):
        assert all(Image.open(tmp_path / name).size == (168, 100) for name in names)
        labels = [(tmp_path / n.replace("images", "labels")).with_suffix(".txt") for n in names]
        boxes = np.array(" ".join(path.read_text() for path in labels).split(), float).reshape(
            -1, 5
        )
        assert len(boxes) >= 8 and any(not path.read_text() for path in labels)
        for label, x, y, _, _ in boxes:
            true = head.landmarks_mm["left" if x > 0.5 else "right"][("hsc", "iac")[int(label)]]
            assert np.allclose([(x - 0.5) * 168 * 0.9, (y - 0.5) * 100 * 0.9], true[:2], atol=0.5)


def test_an_ear_that_the_landmarks_leave_out_is_not_taught_as_background(head, folder, tmp_path):
    rows = [
        f"{folder},left,{name},{x},{y},{z}" for name, (x, y, z) in head.landmarks_mm["left"].items()
    ]
    (table := tmp_path / "points.csv").write_text("\n".join(["scan,side,landmark,x,y,z", *rows]))
    settings = ct.Settings("left", landmarks=table)
    list(ct.save_regions(folder, ct.Outputs(yolo_folder=tmp_path), settings))
    labels = " ".join(path.read_text() for path in (tmp_path / "labels").iterdir())
    x = np.array(labels.split(), float).reshape(-1, 5)[:, 1]
    assert (x < 0.5).any() and (x > 0.5).any()


def test_the_phantoms_conditions_differ_as_named():
    healthy, opacified, eroded = (
        draw_head({"left": condition}, shape=(24, 50, 130), noise_hu=0).scan.hu[:, :, 100:]
        for condition in ("healthy", "opacified", "eroded")
    )
    assert (opacified < -200).sum() < (healthy < -200).sum() - 1000
    assert (eroded > 400).sum() < (opacified > 400).sum() - 500


def test_a_cohorts_labels_survive(tmp_path):
    table = write_cohort(tmp_path, count=2)
    records = ct.save_regions([table], ct.Outputs(tmp_path / "ears"))
    assert [(r["case"], r["patient"], r["diagnosis"]) for r in records] == [
        ("scans/p001:right", "p001", "normal"),
        ("scans/p001:left", "p001", "otitis"),
        ("scans/p002:right", "p002", "otitis"),
        ("scans/p002:left", "p002", "cholesteatoma"),
    ]


def test_two_patients_in_one_export_get_cases_and_files_of_their_own(head, tmp_path):
    for patient in "ab":
        write_dicom(head.scan, tmp_path / "export" / patient, patient)
    rows = [{"scan": tmp_path / "export", "case": "e", "series": name} for name in ("2", "2.2")]
    outputs, settings = ct.Outputs(tmp_path / "ears"), ct.Settings("left", center_mm=(40, 0, 0))
    records = list(ct.save_regions(rows, outputs, settings))
    assert [record["case"] for record in records] == ["e:visit1:left", "e:visit2:left"]
    assert len(list(outputs.folder.glob("*.npy"))) == 2
    assert list(ct.save_regions(records, outputs, settings)) == records


@pytest.mark.parametrize(
    ("row", "sides"),
    [
        ({"Ear": "L"}, ["left"]),
        ({"Ear side": "AD"}, ["right"]),
        ({"laterality": "AU"}, ["right", "left"]),
        ({"ear": "e017"}, ["right", "left"]),
        ({"ear": "L", "side": "R"}, ["right"]),
    ],
)
def test_the_columns_that_name_a_rows_ear(row, sides):
    (record,) = gather(row | {"scan": "a"}, "scan")
    assert ct.Settings().sides(record) == sides


def test_rows_that_give_one_ear_two_labels_are_an_error(folder, tmp_path):
    rows = [{"scan": folder, "puoli": s, "label": k} for k, s in enumerate(("vasen", "oikea"))]
    with pytest.raises(
        InputError, match=r"listed twice, with different (puoli, label|label, puoli)"
    ):
        list(ct.save_regions(rows, ct.Outputs(tmp_path)))


def test_a_gap_that_swallows_the_ears_is_named(head, tmp_path):
    hu, origins = (np.delete(a, range(10, 26), 0) for a in (head.scan.hu, head.scan.origins_mm))
    write_dicom(replace(head.scan, hu=hu, origins_mm=origins), tmp_path)
    with pytest.raises(InputError, match=r"no ear found.*leave a gap of 17 mm"):
        ct.cut_regions(tmp_path)

"""What follows from an ear's pose: aligned regions, aeration, and checks on given points."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK
from PIL import Image
from scipy.spatial.transform import Rotation

from ct import alterations as alter
from otoptic import ct
from otoptic.ct.aeration import measure_aeration
from otoptic.ct.locating import anatomy
from otoptic.ct.scan import GreyValues
from otoptic.errors import InputError
from otoptic.phantoms.head import draw_head
from otoptic.phantoms.head_dicom import write_dicom
from otoptic.regions import read_regions

ALIGNED = ct.Settings(box=ct.Box(align=True, mirror=True))
TURN = Rotation.from_rotvec((4, -3, 6), degrees=True)  # the `head` fixture's


@pytest.fixture(scope="module")
def folder(head, tmp_path_factory):
    return write_dicom(head.scan, tmp_path_factory.mktemp("head"))


def misalignment(first, second):
    """The degrees and millimetres by which ITK must move one default region onto another."""
    images = [SimpleITK.GetImageFromArray(v.T.astype(np.float32)) for v in (first, second)]
    for image in images:
        image.SetSpacing((0.43, 0.43, 0.7))
        image.SetOrigin(np.multiply(image.GetSpacing(), (-74.5, -74.5, -15.5)))
    method, motion = SimpleITK.ImageRegistrationMethod(), SimpleITK.Euler3DTransform()
    method.SetMetricAsCorrelation()
    method.SetInterpolator(SimpleITK.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(0.5, 0.005, 60, gradientMagnitudeTolerance=0)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(motion)
    method.Execute(images[0][30:120:2, 30:120:2, 3:29], images[1])
    turn, shift_mm = np.linalg.norm(np.reshape(motion.GetParameters(), (2, 3)), axis=1)
    return np.degrees(turn), shift_mm


def test_aligned_and_mirrored_every_ear_lies_alike(folder, head, tmp_path):
    other = draw_head(shape=(56, 100, 168), turn_deg=(-20, 8, -12))
    (right, _), (left, _) = ct.cut_regions(write_dicom(other.scan, tmp_path), ALIGNED)
    (reference, record), _ = ct.cut_regions(folder, ALIGNED)
    for voxels in (right, left):
        degrees, shift_mm = misalignment(reference, voxels)
        assert degrees < 1.5 and shift_mm < 0.3
    canal_axis = TURN.apply(np.multiply(anatomy.HORIZONTAL_CANAL.axis, (-1, 1, 1)))
    for superior in (record["pose"]["superior"], np.array(record["affine"])[:3, 2] / 0.7):
        assert superior @ canal_axis / np.linalg.norm(canal_axis) > np.cos(np.radians(2))
    cochlea_mm = TURN.apply(np.add(anatomy.COCHLEA_MM, [41, 0, 0]) * [-1, 1, 1])
    assert np.linalg.norm(record["cochlea"] - cochlea_mm) < 0.5


def test_an_aligned_nifti_lies_over_the_scan_and_its_preview_has_more_planes(folder, tmp_path):
    outputs = ct.Outputs(tmp_path, ".nii", preview=True)
    (record,) = ct.save_regions(folder, outputs, replace(ALIGNED, side="left"))
    (region,) = read_regions(record["image"])
    saved = SimpleITK.ReadImage(record["image"])
    scan = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(folder))
    expected = SimpleITK.GetArrayFromImage(
        SimpleITK.Resample(scan, saved, defaultPixelValue=-1000)
    ).T
    assert region.aligned and np.abs(region.voxels - expected)[20:-20, 20:-20].max() <= 2
    assert Image.open(record["preview"]).size == (1200, 1466)


def test_a_native_region_holds_the_scans_own_voxels(folder, head):
    ((voxels, record),) = ct.cut_regions(folder, ct.Settings("left", box=ct.Box(native=True)))
    assert record["spacing"] == [0.9, 0.9, 1] and voxels.shape == (72, 72, 22)
    first = (np.array(record["affine"])[:3, 3] - head.scan.origins_mm[0]) / [0.9, 0.9, 1]
    i, j, k = np.rint(first).astype(int)
    assert np.array_equal(
        voxels, head.scan.hu[k : k + 22, j : j + 72, i : i + 72].transpose(1, 2, 0)
    )


def test_a_region_may_be_centred_between_both_landmarks(folder, head):
    true = head.landmarks_mm["left"]
    settings = ct.Settings("left", box=ct.Box(center_on="both"))
    for one in (settings, replace(settings, center_mm=tuple(true["hsc"]))):
        ((_, record),) = ct.cut_regions(folder, one)
        center_mm = np.array(record["affine"])[:3] @ [74.5, 74.5, 15.5, 1]
        assert np.linalg.norm(center_mm - (true["hsc"] + true["iac"]) / 2) < 0.5


def test_a_point_given_by_hand_gets_the_pose_of_its_own_ear_only(folder, head):
    x, y, z = head.landmarks_mm["left"]["hsc"]
    ((_, record),) = ct.cut_regions(folder, replace(ALIGNED, side="left", center_mm=(x, y, z)))
    assert record["locator"] == "given" and record["cleft_air_ml"] is not None
    with pytest.raises(InputError, match=r"lies in the right ear.*RAS"):
        ct.cut_regions(folder, ct.Settings("left", center_mm=(-x, -y - 20, z)))
    ((_, record),) = ct.cut_regions(folder, ct.Settings("left", center_mm=(0, 30, 0)))
    assert record["pose"] is None and record["cleft_air_ml"] is None
    with pytest.raises(InputError, match=r"needs the ear's pose.*--no-align"):
        ct.cut_regions(folder, replace(ALIGNED, side="left", center_mm=(0, 30, 0)))


def air_of(scan, ear, box=None):
    box = box or ct.Box()
    return measure_aeration(scan, ear.pose, box.affine(ear.center_mm), box.size)


@pytest.fixture(scope="module")
def airless():
    """An opacified left ear, whose canal and pinna still have their air."""
    head = draw_head({"left": "opacified"}, shape=(64, 130, 290), spacing_mm=(0.5, 0.5, 0.5))
    scan, truth = alter.one_side(head.scan, head.landmarks_mm)
    return scan, truth, ct.find_ears(scan)["left"]


def test_planted_air_is_measured_through_blur_and_noise(airless):
    scan, truth, ear = airless
    assert max(vars(air_of(scan, ear)).values()) < 0.03
    balls = {"cleft": ((1, -6.5, -3), 2.5), "mastoid": ((13, 9, 2), 5)}
    for center, radius_mm in balls.values():
        scan, _ = alter.painted(scan, truth, center, radius_mm + 1.5, lambda hu, _: 1400)
        scan, _ = alter.painted(scan, truth, center, radius_mm, lambda hu, _: -1000)
    true_ml = [4 / 3 * np.pi * radius_mm**3 / 1000 for _, radius_mm in balls.values()]
    for seen in (scan, alter.blurred(scan), alter.noisy(scan, None)[0]):
        air = air_of(seen, ear)
        assert [air.cleft_ml, air.mastoid_ml] == pytest.approx(true_ml, rel=0.12)
    below_the_middle = ct.Box((150, 150, 32), (0.43, 0.43, 0.7)).affine(ear.center_mm - [0, 0, 9.2])
    half = measure_aeration(scan, ear.pose, below_the_middle, (150, 150, 32))
    assert half.mastoid_ml == pytest.approx(true_ml[1] / 2, rel=0.12)


def test_a_cone_beams_shading_does_not_turn_fluid_to_air(airless):
    scan, _, ear = airless
    shaded = replace(scan, hu=scan.hu - 220, grey_values=GreyValues(0, 1000))
    assert max(vars(air_of(shaded, ear)).values()) < 0.03


def test_what_lies_off_the_scan_is_not_air(airless):
    scan, _, ear = airless
    assert max(vars(air_of(alter.only(scan, scan.heights_mm < 2), ear)).values()) < 0.03


def test_one_patient_in_two_acquisitions_and_kernels(data):
    """Neither scan had any part in the template, the zones or the thresholds."""
    sharp, soft = (ct.cut_regions(data / f"ct/{name}.nii.gz", ALIGNED) for name in ("bone", "soft"))
    for (first, one), (second, other) in zip(sharp, soft, strict=True):
        degrees, shift_mm = misalignment(first, second)
        air = {name: (one[name], other[name]) for name in ("cleft_air_ml", "mastoid_air_ml")}
        print(f"{one['side']}: {degrees:.1f} degrees, {shift_mm:.2f} mm, {air}")
        assert degrees < 3 and shift_mm < 0.5
        assert all(min(pair) > 0.85 * max(pair) for pair in air.values())


@pytest.mark.parametrize("name", ["thin.zip", "coarse.nii.gz", "study", "bone.nii.gz"])
def test_filling_a_public_cleft_takes_its_air_and_leaves_the_mastoids(public_head, name):
    """The fluid stops where the eardrum roughly is, so the ear canal keeps its air."""
    scan, truth = public_head(name)
    ears = ct.find_ears(scan)
    filled = scan
    for center, radius_mm in (((-3, -7, -5), 9), ((4, -5, 2), 7), ((1, -2, -4), 5)):
        filled, _ = alter.painted(filled, truth, center, radius_mm, lambda hu, _: hu.clip(40))
    for side, ear in ct.find_ears(filled).items():
        before, after = air_of(scan, ears[side]), air_of(filled, ear)
        print(side, before, after)
        assert after.cleft_ml < 0.1 * before.cleft_ml and after.mastoid_ml > 0.5 * before.mastoid_ml

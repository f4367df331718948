"""Scans as hospitals export them. The answers are planted, or come from SimpleITK."""

import gzip
import logging
import shutil
import tracemalloc
import zipfile
from dataclasses import replace

import imagecodecs
import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK
from pydicom import Dataset, encaps, uid

from ct.alterations import changed, save
from otoptic import ct
from otoptic.ct.crop import resample
from otoptic.ct.reading import exports
from otoptic.ct.reading.dicom_headers import read_frames
from otoptic.ct.reading.dicom_pixels import stored_frames
from otoptic.ct.reading.stored import StoredSlice
from otoptic.errors import InputError
from otoptic.phantoms.head_dicom import slice_datasets, write_dicom
from support import damaged_copies

pytestmark = pytest.mark.filterwarnings("ignore")  # pydicom's, about the damage done here

HU = np.random.default_rng(0).integers(-1000, 2000, (14, 12, 16)).astype(np.int16)
ORIGINS = np.array([[-5.0, 3.0, 20.0 + z] for z in range(14)])
SCAN = ct.Scan(HU, ORIGINS, np.array([0, 0.5, 0]), np.array([0.7, 0, 0]), 1.0)


@pytest.fixture
def slices():
    return list(slice_datasets(SCAN))


def assert_same(scan, expected=SCAN):
    assert np.array_equal(scan.hu, expected.hu)
    for name in ("origins_mm", "row_step_mm", "column_step_mm"):
        assert np.allclose(getattr(scan, name), getattr(expected, name), atol=1e-4)


def test_files_at_any_depth_in_any_order_among_copies_and_clutter(slices, tmp_path, caplog):
    save(changed(slices[:9], InstanceNumber=1), tmp_path / "a é" / "b")
    save(slices[6:], tmp_path / "copy")
    for name in ("viewer.exe", "._IM1", "Thumbs.db", "README.txt"):
        (tmp_path / name).write_bytes(b"MZ" * 100)
    (tmp_path / "DICOMDIR").write_bytes(b"")
    assert_same(ct.read_scan(tmp_path))
    assert_same(ct.read_scan(tmp_path / "DICOMDIR"))
    assert not caplog.records


def test_a_zip_is_read_in_place_whatever_its_names(slices, tmp_path):
    with zipfile.ZipFile(tmp_path / "scan.ZIP", "w", zipfile.ZIP_DEFLATED) as archive:
        for file in save(slices, tmp_path / "in").iterdir():
            archive.writestr(f"../../{file.name}", file.read_bytes())
    shutil.rmtree(tmp_path / "in")
    assert_same(ct.read_scan(tmp_path / "scan.ZIP"))
    assert [path.name for path in tmp_path.iterdir()] == ["scan.ZIP"]


def test_files_with_no_preamble(slices, tmp_path):
    for number, dataset in enumerate(slices):
        del dataset.file_meta
        dataset.save_as(tmp_path / str(number), implicit_vr=True)
    assert_same(ct.read_scan(tmp_path))


def test_slope_and_intercept_are_each_slices_own_and_padding_is_air(slices, tmp_path):
    expected = np.empty_like(HU)
    for k, dataset in enumerate(slices):
        stored = HU[k].clip(0).copy()
        dataset.RescaleSlope, dataset.RescaleIntercept = 1 + k % 2, -1000 + 10 * k
        expected[k] = stored * (1 + k % 2) - 1000 + 10 * k
        stored[0], stored[1], expected[k, 0], expected[k, 1] = 2040, -2000, -1000, -1024
        dataset.set_pixel_data(stored, "MONOCHROME2", 12)
        dataset.add_new("PixelPaddingValue", "SS", 2040)  # row 1 is padding that is not declared
    assert np.array_equal(ct.read_scan(save(slices, tmp_path)).hu, expected)


def encode(dataset, syntax):
    pixels = dataset.pixel_array
    encoders = {
        uid.JPEGLosslessSV1: lambda a: imagecodecs.jpeg8_encode(a, lossless=True, bitspersample=16),
        uid.JPEGLSLossless: imagecodecs.jpegls_encode,
        uid.JPEG2000Lossless: lambda a: imagecodecs.jpeg2k_encode(a, codecformat="j2k"),
    }
    if syntax == uid.RLELossless:
        dataset.compress(syntax)
    elif syntax in encoders:
        dataset.PixelData = encaps.encapsulate([bytes(encoders[syntax](pixels))])
        dataset["PixelData"].VR = "OB"
    elif syntax == uid.ExplicitVRBigEndian:
        dataset.PixelData = pixels.astype(">u2").tobytes()
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


SYNTAXES = [
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
]


@pytest.mark.parametrize("syntax", SYNTAXES, ids=lambda syntax: syntax.keyword)
def test_each_encoding_decodes_and_a_damaged_slice_spares_the_others(slices, tmp_path, syntax):
    folder = save([encode(dataset, syntax) for dataset in slices], tmp_path)
    assert_same(ct.read_scan(folder))
    victim = folder / "IM0"  # the lowest slice
    for content in damaged_copies(victim.read_bytes(), 12):
        victim.write_bytes(content)
        try:
            scan = ct.read_scan(folder, on_error=lambda error: None)
        except InputError:
            continue
        assert all(any(np.array_equal(a, b) for b in scan.hu) for a in HU[1:])


def test_the_public_encodings_of_one_slice(data):
    lossless = 0
    reference = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(data / "ct/encodings/CTImage.dcm"))
    with exports.open_export(data / "ct/encodings") as members:
        for member in members:
            (frame,) = read_frames(member)
            (pixels,) = stored_frames(frame.encoding, frame.stack.shape)
            hu = StoredSlice(pixels, frame.slope, frame.intercept, frame.encoding.padding).hu()
            error = np.abs(hu - reference[0].clip(-1024))
            lossless += not error.any()
            assert error.mean() < 25, member.path
    assert (lossless, len(members)) == (10, 16)  # the original, and its nine lossless copies


def enhanced(slices):
    def group(**sequences):
        item = Dataset()
        for name, tags in sequences.items():
            setattr(item, name, changed([Dataset()], **tags))
        return item

    first = slices[0]
    moved = "ImagePositionPatient ImageOrientationPatient PixelSpacing RescaleIntercept"
    (whole,) = changed(
        [first], SOPClassUID=uid.EnhancedCTImageStorage, **dict.fromkeys(moved.split())
    )
    whole.SharedFunctionalGroupsSequence = [
        group(
            PlaneOrientationSequence={"ImageOrientationPatient": first.ImageOrientationPatient},
            PixelMeasuresSequence={"PixelSpacing": first.PixelSpacing},
        )
    ]
    whole.PerFrameFunctionalGroupsSequence = [
        group(
            PlanePositionSequence={"ImagePositionPatient": one.ImagePositionPatient},
            PixelValueTransformationSequence={"RescaleSlope": 1, "RescaleIntercept": -1024 - k},
        )
        for k, one in enumerate(slices)
    ]
    stored = np.stack([one.pixel_array + k for k, one in enumerate(slices)])
    whole.set_pixel_data(stored, "MONOCHROME2", 16)
    return whole


@pytest.mark.parametrize("compressed", [False, True])
def test_enhanced_multi_frame(slices, tmp_path, compressed):
    whole = enhanced(slices[::-1])
    if compressed:
        whole.compress(uid.RLELossless)
    assert_same(ct.read_scan(save([whole], tmp_path) / "IM0"))


def test_gantry_tilt_and_uneven_gaps_keep_each_slice_in_its_place(tmp_path):
    down, across = np.array([0, np.cos(0.4), -np.sin(0.4)]), np.array([1.0, 0, 0])
    origins = np.outer(np.cumsum([0, 1, 1, 1, 4, 4, 0.5, 7, 7, 2]), [0, 0, 1])
    rows, columns = np.indices((40, 30))[..., None]
    slope = np.array([7, -11, 23])  # trilinear interpolation is exact on a ramp
    ramp = (origins[:, None, None] + rows * down + columns * across) @ slope - 500
    write_dicom(ct.Scan(ramp.round().astype(np.int16), origins, down, across), tmp_path)
    affine = ct.Box((8, 8, 8), (1, 1, 1)).affine(np.array([15, 18, 6]))
    voxels, padded = resample(ct.read_scan(tmp_path), affine, (8, 8, 8))
    points = np.moveaxis(np.indices((8, 8, 8)), 0, -1) @ affine[:3, :3].T + affine[:3, 3]
    assert padded == 0 and np.abs(voxels - (points @ slope - 500)).max() <= 1


def test_with_no_ear_to_judge_by_the_finest_series_is_chosen_and_named(slices, tmp_path, caplog):
    thin = replace(SCAN, hu=HU // 2 - 500, origins_mm=ORIGINS * [1, 1, 0.8], thickness_mm=0.8)
    scout = changed(slices[:1], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    thick = replace(SCAN, origins_mm=ORIGINS * [1, 1, 3], thickness_mm=3)
    mip = changed(slice_datasets(thin, series=3), ImageType=["DERIVED", "MIP"], SliceThickness=2)
    mip = changed(mip, PixelSpacing=[0.1, 0.1])  # the finest voxels, but a slab's brightest
    save([*slices, *slice_datasets(thick, series=1), *slice_datasets(thin, series=5)], tmp_path)
    save([*scout, *mip], tmp_path, "other")
    with caplog.at_level(logging.INFO, "otoptic"):
        assert_same(ct.read_scan(tmp_path), thin)
    assert "using series 5 (original axial, 14 slices, 0.8 mm apart)" in caplog.text
    listed = ct.list_series(tmp_path)
    assert [s["series"] for s in listed] == ["1", "2", "2.2", "3", "5"]
    assert [s["series"] for s in listed if s["chosen"]] == ["5"]
    assert_same(ct.read_scan(tmp_path, series=2))
    with pytest.raises(InputError, match=r"no series 9; there are 1, 2, 2\.2, 3, 5"):
        ct.read_scan(tmp_path, series=9)


@pytest.mark.parametrize("modality", ["OT", "DX", "PX", "XA"])
def test_cone_beam_exports_go_by_other_modalities(slices, tmp_path, modality):
    assert_same(ct.read_scan(save(changed(slices, Modality=modality), tmp_path)))


def plain_multi_frame(slices, **tags):
    (whole,) = changed(slices[:1], **tags)
    whole.set_pixel_data(np.stack([one.pixel_array for one in slices]), "MONOCHROME2", 16)
    return whole


@pytest.mark.parametrize(
    ("order", "tags"),
    [
        (1, {"SpacingBetweenSlices": 1, "SliceThickness": 2}),
        (-1, {"SpacingBetweenSlices": -1}),
        (1, {"GridFrameOffsetVector": list(range(14))}),
        (1, {"SliceLocationVector": list(range(20, 34))}),
    ],
)
def test_a_plain_multi_frame_file_that_states_its_steps(slices, tmp_path, order, tags):
    assert_same(ct.read_scan(save([plain_multi_frame(slices[::order], **tags)], tmp_path)))


def test_a_thickness_is_a_multi_frame_files_step_only_for_cubic_voxels(slices, tmp_path):
    with pytest.raises(InputError, match="no valid SpacingBetweenSlices"):
        ct.read_scan(save([plain_multi_frame(slices)], tmp_path))
    cubic = ct.read_scan(save([plain_multi_frame(slices, PixelSpacing=[1, 1])], tmp_path))
    assert np.allclose(cubic.origins_mm, ORIGINS)


@pytest.mark.parametrize("tag", ["SeriesInstanceUID", "StudyInstanceUID"])
def test_a_new_uid_on_every_slice_is_named(slices, tmp_path, tag):
    for number, dataset in enumerate(slices):
        setattr(dataset, tag, f"1.2.{number}")
    with pytest.raises(InputError, match=f"each of 14 slices has its own {tag},"):
        ct.read_scan(save(slices, tmp_path))


@pytest.mark.parametrize("syntax", SYNTAXES[:2], ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize(
    ("tag", "value"),
    [("PixelSpacing", [0.625, 0.7]), ("RescaleSlope", 0.625), ("SliceThickness", 0.625)],
)
def test_a_decimal_comma_is_named_unless_it_is_harmless(slices, tmp_path, syntax, tag, value):
    for file in save(
        [encode(s, syntax) for s in changed(slices, **{tag: value})], tmp_path
    ).iterdir():
        file.write_bytes(file.read_bytes().replace(b"0.625", b"0,625"))
    if tag == "SliceThickness":
        assert_same(ct.read_scan(tmp_path))
    else:
        with pytest.raises(InputError, match=f"{tag}: a decimal comma"):
            ct.read_scan(tmp_path)


@pytest.mark.parametrize(
    ("syntax", "name"), [("1.2.840.10008.1.2.4.95", "JPIP"), ("1.3.46.670589.33.1.4.1", "670589")]
)
def test_an_unsupported_transfer_syntax_is_named(slices, tmp_path, syntax, name):
    for file in save([encode(one, uid.JPEGLosslessSV1) for one in slices], tmp_path).iterdir():
        file.write_bytes(file.read_bytes().replace(uid.JPEGLosslessSV1.encode(), syntax.encode()))
    with pytest.raises(InputError, match=f"transfer syntax .*{name}.* is not supported"):
        ct.read_scan(tmp_path)


@pytest.mark.parametrize(
    "other",
    [
        {"PatientID": "x"},
        {"PatientName": "x"},
        {"StudyDate": "20100101"},
        {"StudyInstanceUID": "1.2.3"},  # anonymised under one name
    ],
)
def test_two_patients_or_visits_are_never_mixed(slices, tmp_path, other):
    save([*slices, *changed(slices[:12], **other)], tmp_path)
    with pytest.raises(InputError, match="2 patients or visits"):
        ct.read_scan(tmp_path)
    assert_same(ct.read_scan(tmp_path, series=2))


def test_with_every_identifier_removed_folders_tell_patients_apart(slices, tmp_path):
    bare = changed(slices, StudyInstanceUID=None, SeriesInstanceUID=None, PatientID=None)
    assert_same(ct.read_scan(save(bare, tmp_path / "a")))
    save(bare, tmp_path / "b")
    with pytest.raises(InputError, match="2 patients or visits"):
        ct.read_scan(tmp_path)


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"PixelSpacing": None}, "no valid PixelSpacing"),
        ({"PixelSpacing": [0, 0]}, "no valid PixelSpacing"),
        ({"ImagePositionPatient": None}, "no valid ImagePositionPatient"),
        ({"ImageOrientationPatient": None}, "no valid ImageOrientationPatient"),
        ({"ImagePositionPatient": [0, 0, 0]}, "positions span under"),
        ({"Modality": "MR"}, "MR, not CT"),
        ({"Modality": "OT", "SOPClassUID": uid.MRImageStorage}, "MR, not CT"),
        ({"RescaleIntercept": None}, "not CT in Hounsfield units"),
        ({"Rows": 60000, "Columns": 60000}, "over the limit"),
        ({"PixelSpacing": [900, 900]}, "over the limit"),
        ({"PixelData": b"\0\0"}, "pixels are damaged"),
    ],
)
def test_what_cannot_be_read_truly_is_refused_with_the_cause(slices, tmp_path, tags, cause):
    with pytest.raises(InputError, match=cause):
        ct.read_scan(save(changed(slices, **tags), tmp_path))


def test_a_cut_file_is_named_and_its_copy_takes_its_place(slices, tmp_path):
    victim = save(slices, tmp_path / "a") / "IM0"
    victim.write_bytes(victim.read_bytes()[:-50])
    with pytest.raises(InputError, match="cannot be used: IM0"):
        ct.read_scan(tmp_path)
    errors = []
    assert np.array_equal(ct.read_scan(tmp_path, on_error=errors.append).hu, HU[1:])
    save(slices[:1], tmp_path / "b")
    assert_same(ct.read_scan(tmp_path, on_error=errors.append))
    assert len(errors) == 2


def test_archive_and_folder_limits(slices, tmp_path, monkeypatch):
    archive = shutil.make_archive(tmp_path / "scan", "zip", save(slices, tmp_path / "in"))
    monkeypatch.setattr(exports, "MAX_ZIP_BYTES", 5000)
    monkeypatch.setattr(exports, "MAX_FILES", 10)
    for path in (archive, tmp_path / "in"):
        with pytest.raises(InputError, match="over the limit"):
            ct.read_scan(path)


def write_volume(path, orientation="LPS"):
    image = SimpleITK.GetImageFromArray(HU)
    image.SetSpacing((0.7, 0.5, 1))
    image.SetOrigin(ORIGINS[0])
    SimpleITK.WriteImage(SimpleITK.DICOMOrient(image, orientation), path, useCompression=True)
    return path


@pytest.mark.parametrize("orientation", ["LPS", "RAS", "LAI", "PIR"])
@pytest.mark.parametrize(
    "name", ["a.nii", "a.nii.gz", "a.nrrd", "a.nhdr", "a.mha", "a.mhd", "a.hdr", "a.img"]
)
def test_volume_files_in_any_orientation(tmp_path, name, orientation):
    assert_same(ct.read_scan(write_volume(tmp_path / name, orientation)))


def test_a_scaled_nifti_in_metres(tmp_path):
    image = nibabel.load(write_volume(tmp_path / "a.nii"))
    scaled = nibabel.Nifti1Image(HU.T + 1024, np.diag([1e-3, 1e-3, 1e-3, 1]) @ image.affine)
    scaled.header.set_slope_inter(1, -1024)
    scaled.header.set_xyzt_units("meter")
    nibabel.save(scaled, tmp_path / "b.nii")
    assert_same(ct.read_scan(tmp_path / "b.nii"))


def test_volumes_with_no_orientation_or_no_hounsfield_units_are_refused(tmp_path):
    nibabel.save(nibabel.Nifti1Image(HU, None), tmp_path / "bare.nii")
    nibabel.save(nibabel.Nifti1Image(np.abs(HU), np.eye(4)), tmp_path / "mri.nii")
    huge = nibabel.Nifti1Image(HU, np.eye(4))
    huge.header.set_data_shape((30000, 30000, 30000))
    (tmp_path / "huge.nii.gz").write_bytes(gzip.compress(huge.header.binaryblock + bytes(99)))
    causes = {"bare.nii": "no orientation", "mri.nii": "not CT", "huge.nii.gz": "over the limit"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            ct.read_scan(tmp_path / name)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha", "a.zip", "a.dcm"])
def test_a_damaged_file_is_read_or_refused_and_never_crashes(slices, tmp_path, name):
    path = tmp_path / name
    if name == "a.zip":
        shutil.make_archive(tmp_path / "a", "zip", save(slices, tmp_path / "in"))
    elif name == "a.dcm":
        enhanced(slices).save_as(path, enforce_file_format=True)
    else:
        write_volume(path)
    refused = 0
    for content in damaged_copies(path.read_bytes(), 25):
        path.write_bytes(content)
        try:
            ct.find_ears(ct.read_scan(path))
        except InputError:
            refused += 1
    assert refused >= 24


@pytest.mark.parametrize("syntax", SYNTAXES[-3:], ids=lambda syntax: syntax.keyword)
def test_a_compressed_picture_larger_than_its_header_says_is_not_decoded(slices, tmp_path, syntax):
    slices[0].set_pixel_data(np.zeros((2000, 2000), np.uint16), "MONOCHROME2", 16)
    (large,) = changed([encode(slices[0], syntax)], Rows=12, Columns=16)
    with exports.open_export(save([large], tmp_path)) as (member,):
        (frame,) = read_frames(member)
    tracemalloc.start()
    with pytest.raises(RuntimeError):
        next(stored_frames(frame.encoding, frame.stack.shape))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2000 * 2000


@pytest.mark.parametrize("encoding", ["raw", "ascii", "gzip"])
@pytest.mark.parametrize("dtype", [">i2", "<f4"])
def test_nrrd_in_each_encoding(tmp_path, encoding, dtype):
    geometry = {"space directions": np.diag([0.7, 0.5, 1]), "space origin": ORIGINS[0]}
    header = geometry | {"space": "LPS", "encoding": encoding}
    nrrd.write(str(tmp_path / "a.nrrd"), HU.T.astype(dtype), header)
    assert_same(ct.read_scan(tmp_path / "a.nrrd"))


@pytest.mark.parametrize(("unit", "unit_mm"), [("cm", 10), ("m", 1000), ("um", 0.001)])
def test_the_units_of_nrrd_and_metaimage(tmp_path, unit, unit_mm):
    steps, origin = np.diag([0.7, 0.5, 1]) / unit_mm, ORIGINS[0] / unit_mm
    header = {"space": "LPS", "space directions": steps, "space origin": origin}
    nrrd.write(str(tmp_path / "a.nrrd"), HU.T, header | {"space units": [unit] * 3})
    assert_same(ct.read_scan(tmp_path / "a.nrrd"))
    lines = {
        "DistanceUnits": unit,
        "Offset": " ".join(map(str, origin)),
        "ElementSpacing": " ".join(map(str, steps.diagonal())),
    }
    assert_same(ct.read_scan(write_metaimage(tmp_path / "a.mha", lines)))


def write_metaimage(path, lines, voxels=HU):
    usual = {"NDims": 3, "TransformMatrix": "1 0 0 0 1 0 0 0 1", "ElementSpacing": "1 1 1"}
    last = {"DimSize": "16 12 14", "ElementType": "MET_SHORT", "ElementDataFile": "LOCAL"}
    header = "".join(f"{k} = {v}\n" for k, v in (usual | lines | last).items() if v)
    path.write_bytes(header.encode() + voxels.astype("<i2").tobytes())
    return path


def test_volume_headers_that_leave_the_geometry_to_a_guess_are_refused(tmp_path, capfd):
    nrrd.write(str(tmp_path / "bare.nrrd"), HU.T, {"spacings": [1, 1, 1]})
    placed = {"space": "LPS", "space directions": np.eye(3)}
    nrrd.write(str(tmp_path / "xyz.nrrd"), HU.T, placed | {"space": "scanner-xyz"})
    nrrd.write(str(tmp_path / "inch.nrrd"), HU.T, placed | {"space units": ["in"] * 3})
    nrrd.write(str(tmp_path / "bz.nrrd"), HU.T, placed | {"encoding": "bzip2"})
    nibabel.save(nibabel.AnalyzeImage(HU.T, np.eye(4)), tmp_path / "analyze.hdr")
    write_metaimage(tmp_path / "bare.mha", {"TransformMatrix": None})
    write_metaimage(tmp_path / "sizeless.mha", {"ElementSpacing": None})
    write_metaimage(tmp_path / "cut.mha", {}, HU[:-1])
    write_volume(tmp_path / "cut.hdr")
    (tmp_path / "cut.img").write_bytes(HU[:-1].tobytes())
    causes = dict.fromkeys(["bare.nrrd", "xyz.nrrd", "analyze.hdr", "bare.mha"], "no orientation")
    causes |= {"inch.nrrd": "units", "bz.nrrd": "bzip2", "sizeless.mha": "no ElementSpacing"}
    for name, cause in (causes | {"cut.mha": "cut short", "cut.hdr": "not a readable"}).items():
        with pytest.raises(InputError, match=cause):
            ct.read_scan(tmp_path / name)
    assert not capfd.readouterr().err


def test_a_nifti_whose_two_orientations_mirror_each_other_is_refused(tmp_path):
    image = nibabel.Nifti1Image(HU, np.eye(4))
    image.set_qform(np.diag([-1, 1, 1, 1]), "scanner")
    nibabel.save(image, tmp_path / "a.nii")
    with pytest.raises(InputError, match="disagree on left and right"):
        ct.read_scan(tmp_path / "a.nii")

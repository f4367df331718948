import gzip
import io
import os
import pty
import resource
import shutil
import signal
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import nibabel
import numpy as np
import pydicom
import pytest

from contract import Contract, Example, files_in
from otoptic.phantoms.head import draw_head
from otoptic.phantoms.head_dicom import write_dicom
from otoptic.regions import read_regions
from support import command_line, run

PATIENT = "MRN4417209"


@pytest.fixture(scope="module")
def head():
    return draw_head(shape=(30, 84, 168))


@pytest.fixture(scope="module")
def scan(head, tmp_path_factory):
    return write_dicom(head.scan, tmp_path_factory.mktemp("scans") / "tête 1.2", PATIENT)


@pytest.fixture(scope="module")
def right_only(head, tmp_path_factory):
    return write_dicom(replace(head.scan, hu=head.scan.hu[:, :, :84]), tmp_path_factory.mktemp("r"))


class TestContract(Contract):
    command = "ct-roi"

    @pytest.fixture(scope="class")
    @classmethod
    def example(cls, scan):
        return Example(inputs=[scan], options=["-o", "ears"], record={"scan": scan})


def test_stdout_is_an_array_and_no_heavy_library_is_loaded(scan):
    result = run("ct-roi", scan, env={"PYTHONPROFILEIMPORTTIME": "1"})
    both = np.load(io.BytesIO(result.stdout))
    assert (both.shape, both.dtype) == ((2, 150, 150, 32), np.int16)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert not imported & {"tensorflow", "keras", "torch", "scipy", "polars", "matplotlib"}
    nifti = run("ct-roi", scan, "--side", "left", "--format", "nifti").stdout
    assert np.array_equal(nibabel.Nifti1Image.from_bytes(gzip.decompress(nifti)).dataobj, both[1])


def test_size_spacing_and_center(scan, tmp_path):
    options = ["--center", "-40,0,0", "--size", "20x30x4", "--spacing", "1"]
    result = run("ct-roi", scan, *options)
    assert np.load(io.BytesIO(result.stdout)).shape == (20, 30, 4)
    (tmp_path / "roi.npy").write_bytes(result.stdout)
    assert read_regions(tmp_path / "roi.npy")[0].spacing_mm == (1, 1, 1)


def test_a_specimen_in_grey_values_comes_aligned_at_its_own_resolution(head, tmp_path):
    upside_down = np.diag([0.9, -0.9, -1, 1]) * [[-1], [-1], [1], [1]]
    grey = head.scan.hu[:, :, 84:].T * 2 + 700
    nibabel.save(nibabel.Nifti1Image(grey, upside_down), tmp_path / "bone.nii")
    assert "--specimen" in run("ct-roi", "bone.nii", "-o", ".", cwd=tmp_path, status=1).stderr
    options = ["--specimen", "--spacing", "native", "--center-on", "both"]
    (record,) = run("ct-roi", "bone.nii", *options, "-o", ".", cwd=tmp_path).records
    assert record["side"] == "left" and record["pose"]["superior"][2] < -0.9
    assert record["grey_values"]["slope"] == pytest.approx(0.5, rel=0.05)
    (region,) = read_regions(record["image"])
    assert (region.aligned, region.center_on, region.spacing_mm) == (True, "both", (0.9,) * 3)
    (as_it_lay,) = run(
        "ct-roi", "bone.nii", *options, "--no-align", "-o", ".", cwd=tmp_path
    ).records
    assert as_it_lay["aligned"] is False and as_it_lay["affine"][2][:3] == [0, 0, 1]


def test_a_scan_that_ends_at_the_canal_shows_where_to_cut(head, tmp_path):
    lower = replace(head.scan, hu=head.scan.hu[:13], origins_mm=head.scan.origins_mm[:13])
    options = [write_dicom(lower, tmp_path / "scan"), "-o", tmp_path, "--side", "left"]
    error = run("ct-roi", *options, "--preview", status=1).stderr
    (picture,) = (tmp_path / "previews").iterdir()
    assert "the scan ends at the left ear's horizontal canal" in error and str(picture) in error
    assert not list(tmp_path.glob("*.npy"))
    center = [float(n) for n in error.split("--center ")[1].split()[0].split(",")]
    assert np.linalg.norm(center - head.landmarks_mm["left"]["hsc"]) < 1
    (record,) = run("ct-roi", *options, "--center", ",".join(map(str, center)), "--align").records
    assert record["padded"] > 0.5


def test_a_missing_ear_empties_stdout_but_the_other_is_still_saved(right_only, tmp_path):
    result = run("ct-roi", right_only, status=1)
    assert result.stdout == b"" and "no left ear found" in result.stderr
    result = run("ct-roi", right_only, "-o", tmp_path, status=1)
    assert [record["side"] for record in result.records] == ["right"]
    assert len(list(tmp_path.glob("*.npy"))) == 1


def test_an_array_is_not_sent_to_a_terminal(scan):
    screen, terminal = pty.openpty()
    done = subprocess.run(command_line("ct-roi", scan), stdout=terminal, stderr=subprocess.PIPE)
    os.close(screen), os.close(terminal)
    assert done.returncode == 2 and b"> roi.npy" in done.stderr


@pytest.mark.parametrize(
    "options",
    [
        ["--size", "1,2"],
        ["--spacing", "nan"],
        ["--size", "9999"],
        ["--preview"],
        ["--grey-values", "5,5"],
        ["--format", "nii"],
    ],
)
def test_wrong_usage(scan, options):
    assert run("ct-roi", scan, *options, status=2).stderr.count("\n") == 1


def test_missing_weights_are_an_error_and_not_a_download(scan, tmp_path):
    result = run("ct-roi", scan, "--weights", "yolov5s.pt", cwd=tmp_path, status=1)
    assert result.stderr == "ct-roi: yolov5s.pt: No such file or directory\n"
    assert not files_in(tmp_path)


def test_a_manifest_with_bad_rows(scan, right_only, tmp_path):
    (tmp_path / "cut.zip").write_bytes(b"PK\3\4")
    rows = [f"{scan};L;007;otitis", "cut.zip;both;8;x", f"{right_only};R;9;normal"]
    (tmp_path / "ears.csv").write_text("\n".join(["Scan;Side;Patient;Diagnosis", *rows]))
    result = run(
        "ct-roi",
        "ears.csv",
        "-o",
        "out",
        "--size",
        "32",
        "--spacing",
        "1.2",
        cwd=tmp_path,
        status=1,
    )
    got = [(r["side"], r["Patient"], r["Diagnosis"]) for r in result.records]
    assert got == [("left", "007", "otitis"), ("right", "9", "normal")]
    causes = ["padded with air", "not a readable zip", "padded with air"]
    assert all(
        cause in line for cause, line in zip(causes, result.stderr.splitlines(), strict=True)
    )


def test_no_identity_from_a_header_reaches_any_output(scan, tmp_path):
    for file in scan.iterdir():
        dataset = pydicom.dcmread(file)
        dataset.SeriesDescription = dataset.PatientName = "Marguerite"
        dataset.save_as(tmp_path / file.name)
    out = tmp_path / ".out"
    options = ["-o", out, "--preview", "--format", "nii", "--export-yolo", out / "set", "--debug"]
    results = [run("ct-roi", tmp_path, *given) for given in (options, ["--list"])]
    written = [part for result in results for part in (result.stdout, result.stderr.encode())]
    written += [bytes(file) + file.read_bytes() for file in files_in(out)]
    uids = [dataset.StudyInstanceUID, dataset.SeriesInstanceUID, dataset.FrameOfReferenceUID]
    for secret in ("Marguerite", PATIENT, dataset.StudyDate, *uids):
        assert not any(secret.encode() in content for content in written)


def test_two_runs_into_one_folder(scan, tmp_path):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: run("ct-roi", scan, "-o", tmp_path), range(2))
    assert first.records == second.records and len(files_in(tmp_path)) == 4
    assert all(read_regions(record["image"])[0].record == record for record in first.records)


def test_a_folder_that_cannot_be_written_stops_the_batch_with_one_line(scan, right_only, tmp_path):
    (tmp_path / "file").touch()
    result = run("ct-roi", scan, right_only, "-o", tmp_path / "file" / "ears", status=1)
    assert result.stdout == b"" and result.stderr.count("\n") == 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_batch_leaves_whole_files_and_no_workers(scan, right_only, tmp_path, stop):
    with subprocess.Popen(
        command_line("ct-roi", *[scan, right_only] * 50, "--side", "right", "-o", tmp_path),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        process.stdout.readline()
        process.send_signal(stop)
        # The pipes close only when every worker has gone too.
        assert process.communicate(timeout=30)[1] == b""
    saved = [path for path in tmp_path.glob("*.npy") if not path.name.startswith(".")]
    assert saved and all(read_regions(path)[0].side == "right" for path in saved)


def test_a_header_that_claims_too_much_is_refused_in_little_memory(scan, tmp_path):
    for file in scan.iterdir():
        dataset = pydicom.dcmread(file)
        dataset.Rows = dataset.Columns = 65535
        dataset.save_as(tmp_path / file.name)

    assert "over the limit" in refusal_in_little_memory(tmp_path)


def refusal_in_little_memory(path):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))

    return run("ct-roi", path, preexec_fn=cap, timeout=60, status=1).stderr


def test_a_deflated_slice_that_inflates_to_gigabytes_is_refused(scan, tmp_path):
    dataset = pydicom.dcmread(next(scan.iterdir()))
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    dataset.save_as(path := tmp_path / "slice", enforce_file_format=True)
    content = path.read_bytes()
    start = 144 + int.from_bytes(content[140:144], "little")
    packer = zlib.compressobj(wbits=-15)
    head, zeros = (
        packer.compress(part) + packer.flush(zlib.Z_FULL_FLUSH)
        for part in (zlib.decompress(content[start:], -15), bytes(2**24))
    )
    path.write_bytes(content[:start] + head + zeros * 256 + packer.flush())
    assert "over the limit of 32 MiB besides its pixels" in refusal_in_little_memory(tmp_path)


@pytest.mark.parametrize(
    ("sizes", "cause"), [("8 8 8", "not CT"), ("1024 1024 2048", "do not fit in memory")]
)
def test_an_nrrd_that_inflates_to_gigabytes_is_refused(tmp_path, sizes, cause):
    header = (
        f"NRRD0004\ntype: short\ndimension: 3\nsizes: {sizes}\nendian: little\nencoding: gzip\n"
        "space: LPS\nspace directions: (1,0,0) (0,1,0) (0,0,1)\n\n"
    )
    (tmp_path / "a.nrrd").write_bytes(header.encode() + gzip.compress(bytes(2**24)) * 256)
    assert cause in refusal_in_little_memory(tmp_path / "a.nrrd")


def test_a_read_only_folder_stops_the_batch_with_one_line(scan, right_only, tmp_path):
    (tmp_path / "ears").mkdir(mode=0o555)
    # Root writes anywhere unless it gives up the capability.
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command = [*as_user, *command_line("ct-roi", scan, right_only, "-o", tmp_path / "ears")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, files_in(tmp_path)) == (1, "", [])
    assert done.stderr.count("\n") == 1 and done.stderr.endswith(".npy: Permission denied\n")


@pytest.mark.parametrize(("kept_bytes", "options"), [(400, []), (5000, ["-o", "ears"])])
def test_a_damaged_slice_gives_the_ears_and_status_1(scan, tmp_path, kept_bytes, options):
    victim = min(shutil.copytree(scan, tmp_path / "scan").iterdir())
    victim.write_bytes(victim.read_bytes()[:kept_bytes])
    result = run("ct-roi", "scan", *options, cwd=tmp_path, status=1)
    assert f"damaged files cannot be used: {victim.name}" in result.stderr
    assert len(result.records if options else np.load(io.BytesIO(result.stdout))) == 2

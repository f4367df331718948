"""Scan to two regions, and on to heatmaps, beside pydicom, dcm2niix and the CT paper's steps."""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from harness import DATA, LARGE, Timing, row, time_call, time_process
from otoptic import ct
from otoptic.nifti import write_nifti
from otoptic.phantoms.head import draw_head, write_cohort
from otoptic.phantoms.head_dicom import write_dicom

READ = """
import pathlib, sys, pydicom
for folder in sys.argv[1:]:
    slices = [pydicom.dcmread(file).pixel_array for file in pathlib.Path(folder).iterdir()]
"""
HAS_YOLO = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('ultralytics'))"
# Random weights cost the same arithmetic as trained ones. Prints the seconds for one slice.
YOLO = """
import os, sys, time
os.environ.update(YOLO_OFFLINE="1", YOLO_VERBOSE="0", YOLO_CONFIG_DIR=sys.argv[1])
import numpy, ultralytics
model, picture = ultralytics.YOLO("yolov5s.yaml"), numpy.zeros((500, 500, 3), "uint8")
model(picture)
start = time.perf_counter()
for _ in range(10):
    model(picture)
print((time.perf_counter() - start) / 10)
"""
# The paper's last step in plain Keras: its network, a prediction and Grad-CAM for each ear.
DIAGNOSE = """
import keras, numpy, tensorflow
from keras import layers
x = volume = keras.Input((150, 150, 32, 1))
for filters in (64, 64, 128, 256):
    last = layers.Conv3D(filters, 3, padding="same", activation="relu")(x)
    x = layers.BatchNormalization()(layers.MaxPool3D(2)(last))
x = layers.Dense(64, activation="relu")(layers.GlobalAveragePooling3D()(x))
model = keras.Model(volume, [last, layers.Dense(2, activation="softmax")(x)])
for ear in numpy.ones((2, 1, 150, 150, 32, 1), "float32"):
    model.predict(ear, verbose=0)
    with tensorflow.GradientTape() as tape:
        maps, scores = model(ear)
        positive = scores[:, 1]
    tape.gradient(positive, maps)
"""
SAMPLE = 20  # slices that the paper's resampling is timed on; its cost is linear in them


def pydicom_read(*folders, repeats=3):
    return time_process([sys.executable, "-c", READ, *folders], repeats)


def papers_steps(scan, work):
    """The paper's resampling to 0.5 mm, and its detector on every slice, each from a sample."""
    step_mm = np.ptp(scan.heights_mm) / (len(scan.hu) - 1)
    zoom = np.array([step_mm, *np.linalg.norm([scan.row_step_mm, scan.column_step_mm], axis=1)]) * 2
    sample = time_call(lambda: ndimage.zoom(scan.hu[:SAMPLE], zoom, mode="nearest"), repeats=1)
    resampling = Timing(sample.seconds * len(scan.hu) / SAMPLE)
    python = os.environ.get("TORCH_PYTHON", sys.executable)
    if subprocess.run([python, "-c", HAS_YOLO]).returncode:
        return resampling, None
    printed = subprocess.check_output([python, "-c", YOLO, work])
    return resampling, Timing(float(printed.split()[-1]) * len(scan.hu) * zoom[0])


def one_scan(folder, name, work):
    ours, job = time_process(["ct-roi", folder]), f"ct-roi, {name}"
    row(job, ours, "pydicom, reading only", pydicom_read(folder), "<= 3x its time")
    if shutil.which("dcm2niix"):
        converting = time_process(["dcm2niix", "-w", "1", "-f", "scan", "-o", work, folder])
        row(job, ours, "dcm2niix, converting only", converting)
    row(f"ct.cut_regions, warm, {name}", time_call(lambda: ct.cut_regions(folder)))
    return ours


def against_the_paper(folder, name, ours, work):
    resampling, detecting = papers_steps(ct.read_scan(folder), work)
    job = f"ct-roi, {name}"
    row(job, ours, f"the paper's resampling, scaled from {SAMPLE} slices", resampling, ">= 12x")
    if detecting:
        both = Timing(resampling.seconds + detecting.seconds)
        row(job, ours, "that, plus YOLOv5s scaled from 10 slices", both, ">= 100x")
        to_heatmaps(folder, name, both, work)


def to_heatmaps(folder, name, papers_regions, work):
    """Both networks are as good as untrained, which changes no arithmetic."""
    table = write_cohort(work / "cohort", count=4)
    train = "train-cnn com-3d -o run --label side --positive left --folds 2 --fold 1 --set epochs=1"
    time_process(f"ct-roi {table} -o training | {train}", repeats=1, cwd=work)
    chain = f"ct-roi {folder} -o ears | predict run/fold-1 | gradcam run/fold-1 -o heatmaps"
    diagnosing = time_process([sys.executable, "-c", DIAGNOSE], repeats=1)
    paper = Timing(papers_regions.seconds + diagnosing.seconds)
    job = f"ct-roi, predict and gradcam, {name}"
    row(job, time_process(chain, cwd=work), "that, plus the network in Keras", paper, ">= 20x")


def thousand_slices(folder, work):
    scan = ct.read_scan(folder)
    heights = np.linspace(scan.origins_mm[0], scan.origins_mm[-1], 1000)
    nearest = np.abs(heights[:, 2, None] - scan.origins_mm[:, 2]).argmin(axis=1)
    long = replace(scan, hu=scan.hu[nearest], origins_mm=heights, thickness_mm=0)
    one_scan(write_dicom(long, work / "long"), "1,000 slices", work)


def fifty_scans(folder, work):
    copies = [work / f"scan{number}" for number in range(50)]
    for copy in copies:
        copy.symlink_to(folder)
    ours = time_process(["ct-roi", *copies, "-o", work / "ears"], repeats=1)
    row("ct-roi, 50 scans", ours, "pydicom, reading only", pydicom_read(*copies, repeats=1))
    saving = time_call(lambda: list(ct.save_regions(copies, ct.Outputs(work / "ears"))), repeats=1)
    row("ct.save_regions on threads, 50 scans", saving)


def specimen(work):
    """A 50 mm cube of a phantom at 0.1 mm, as a cone-beam scanner gives it: in grey values."""
    hu = draw_head(shape=(100, 100, 270), spacing_mm=(0.5, 0.5, 0.5)).scan.hu[:, :, 170:]
    grey = np.kron(hu + 1500, np.ones((5, 5, 5), np.int16))
    path = write_nifti(work / "specimen.nii", grey, np.diag([0.1, 0.1, -0.1, 1]))
    ours = time_process(["ct-roi", path, "--specimen", "--align", "-o", work / "specimen"])
    row("ct-roi --specimen, 500 x 500 x 500", ours, target="under 15 s")


def usual_scan(work):
    if DATA:
        shutil.unpack_archive(DATA / "ct/thin.zip", work)
        return work / "thin", "a head of 188 slices"
    head = draw_head(shape=(188, 512, 512), spacing_mm=(1.25, 0.49, 0.49))
    return write_dicom(head.scan, work / "phantom"), "a phantom of 188 slices"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        folder, name = usual_scan(work)
        against_the_paper(folder, name, one_scan(folder, name, work), work)
        specimen(work)
        if LARGE:
            thousand_slices(folder, work)
            fifty_scans(folder, work)

"""Export, train and locate for real. PyTorch is only ever loaded in the commands' processes."""

import importlib.util
import os
import pickle
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

from contract import NO_NETWORK
from otoptic.phantoms.head import draw_head
from otoptic.phantoms.head_dicom import write_dicom
from support import BIN, ROOT, run

pytestmark = [
    pytest.mark.torch,
    pytest.mark.skipif(not importlib.util.find_spec("ultralytics"), reason="needs the yolo extra"),
]

# Little augmentation and a high rate: enough to learn one phantom in a minute.
SMALL = (
    "epochs=50 imgsz=128 rect=True batch=8 nbs=8 optimizer=AdamW lr0=0.003 "
    "mosaic=0 degrees=0 scale=0 translate=0.03 hsv_v=0 val=False workers=0"
)


def small_head(folder, seed):
    turn = np.random.default_rng(seed).uniform(-2, 2, 3)
    head = draw_head(seed=seed, shape=(16, 64, 128), spacing_mm=(1, 0.9, 0.9), turn_deg=turn)
    return head, write_dicom(head.scan, folder / f"p{seed}", f"p{seed}")


@pytest.fixture(scope="module")
def sealed(tmp_path_factory):
    """An environment in which using the network ends the process, and the home folder is empty."""
    hook = tmp_path_factory.mktemp("hook")
    (hook / "sitecustomize.py").write_text(NO_NETWORK)
    return {"PYTHONPATH": str(hook), "HOME": str(tmp_path_factory.mktemp("home"))}


@pytest.fixture(scope="module")
def weights(tmp_path_factory, sealed):
    folder = tmp_path_factory.mktemp("jeu é")
    scans = [small_head(folder, seed)[1] for seed in range(5)]
    run("ct-roi", *scans, "--export-yolo", folder / "set")
    settings = [f"YOLO_SET={folder / 'set'}", "YOLO_MODEL=yolov5n.yaml", f"YOLO_OPTIONS={SMALL}"]
    make = ["make", "-C", ROOT, "yolo", f"TORCH_BIN={BIN}", *settings]
    done = subprocess.run(make, env=os.environ | sealed, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return folder / "set" / "run" / "weights" / "best.pt"


def test_the_trained_model_finds_the_ears_of_a_new_head(weights, sealed, tmp_path):
    head, scan = small_head(tmp_path, seed=9)
    (tmp_path / "o'neil").mkdir()
    renamed = shutil.copy(weights, tmp_path / "o'neil" / "yolov5s.pt")  # ultralytics would fetch it
    result = run("ct-roi", scan, "--weights", renamed, "-o", tmp_path / "ears", env=sealed)
    assert [record["side"] for record in result.records] == ["right", "left"]
    assert result.stderr.count("\n") == result.stderr.count("padded with air")
    for record in result.records:
        for name, point in record["landmarks"].items():
            assert np.linalg.norm(point - head.landmarks_mm[record["side"]][name]) < 3
    assert not list(Path(sealed["HOME"]).rglob("Ultralytics"))


def test_a_checkpoint_cannot_run_code(sealed, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with zipfile.ZipFile(tmp_path / "trap.pt", "w") as archive:
        archive.writestr("trap/data.pkl", pickle.dumps({"model": Trap()}, protocol=2))
        archive.writestr("trap/version", "3\n")
    _, scan = small_head(tmp_path, seed=0)
    unsafe = sealed | {"ULTRALYTICS_SAFE_LOAD": "0"}
    result = run("ct-roi", scan, "--weights", tmp_path / "trap.pt", env=unsafe, status=1)
    assert "load safely" in result.stderr and result.stderr.count("\n") == 1
    assert result.stdout == b"" and not (tmp_path / "ran").exists()

import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize("module", ["otoptic.inference.engines", "otoptic.training.runs"])
def test_the_runtime_keeps_no_telemetry(module, tmp_path):
    environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    code = f"import {module}, otoptic.nets.onnx.session"
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
    assert [path for path in tmp_path.rglob("*") if "onnxruntime" in str(path).lower()] == []

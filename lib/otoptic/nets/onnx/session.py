"""Opening an ONNX graph in ONNX Runtime. Needs no Keras."""

import onnxruntime
from onnxruntime import InferenceSession as Session

from otoptic.parallel import cores

onnxruntime.disable_telemetry_events()
onnxruntime.set_default_logger_severity(4)


def open_session(graph: bytes, threads: int | None = None) -> Session:
    """A quiet CPU session on `threads` threads, or on every core granted to this process."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or cores()
    options.log_severity_level = 4
    # Idle threads would spin on the cores that decoding and the other folds' sessions need.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return Session(graph, options, providers=["CPUExecutionProvider"])

"""One training step of the 3D network at full size on the CPU, against stock Keras."""

import os
import resource
import subprocess
import sys

import numpy as np

from harness import LARGE, Timing, row, time_call

BATCH, SHAPE = 4 if LARGE else 2, (150, 150, 32, 1)


def print_step_time(stock):
    from otoptic.nets.network import build_network
    from otoptic.nets.specs import NetworkSpec

    spec = NetworkSpec("conv3d", hidden_units=64, dropout=0.3, binary="softmax")
    model = build_network(spec, SHAPE, "binary", 2, portable=stock)
    model.compile("adam", "sparse_categorical_crossentropy")
    volumes = np.random.default_rng(0).random((BATCH, *SHAPE), np.float32)
    # The faster of two steps: the first one also traces the graph.
    step = time_call(lambda: model.train_on_batch(volumes, np.arange(BATCH) % 2), repeats=2)
    print(step.seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def step_time(which, **env):
    """In a process of its own, so that the peer keeps TensorFlow's default allocator."""
    env = os.environ | env | {"CUDA_VISIBLE_DEVICES": "-1"}
    output = subprocess.check_output([sys.executable, __file__, which], env=env)
    return Timing(*map(float, output.split()))


if __name__ == "__main__":
    if sys.argv[1:]:
        print_step_time(stock=sys.argv[1] == "stock")
    else:
        ours, peer = step_time("ours"), step_time("stock", TF_CPU_ALLOCATOR_USE_BFC="false")
        row(f"3D network, CPU training step of {BATCH} volumes", ours, "plain Keras", peer, ">= 2x")

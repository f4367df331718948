"""Timing whole processes and functions beside a peer. Each bench_*.py prints rows through `row`."""

import os
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

BIN = Path(sys.executable).parent
DATA = Path(os.environ["OTOPTIC_DATA"]).resolve() if os.environ.get("OTOPTIC_DATA") else None
LARGE = bool(os.environ.get("LARGE"))  # `make bench LARGE=1` adds the tenfold inputs

# A small process of its own, because a child's peak memory starts from its parent's size.
_STOPWATCH = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
shell = ["bash", "-o", "pipefail", "-c", sys.argv[1]]
_, status, usage = os.wait4(os.posix_spawnp("bash", shell, os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float | None = None

    def __str__(self):
        return f"{self.seconds:.2f} s" + (f", {self.peak_mb:.0f} MB" if self.peak_mb else "")


def time_process(command, repeats=3, cwd=None, env=None):
    """The fastest run of a shell line or argument list, and its largest process's memory."""
    line = command if isinstance(command, str) else shlex.join(map(str, command))
    env = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"} | (env or {})
    timings = []
    for _ in range(repeats):
        done = subprocess.run(
            [sys.executable, "-S", "-c", _STOPWATCH, line],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd=cwd,
            env=env,
        )
        if done.returncode:
            raise RuntimeError(f"{line} failed:\n{done.stderr.decode()}")
        timings.append(Timing(*map(float, done.stdout.split())))
    return min(timings, key=lambda timing: timing.seconds)


def time_call(function, repeats=3):
    """The fastest of several calls in this process."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - start)
    return Timing(min(seconds))


def row(job, ours, peer_name="", peer=None, target=""):
    """Print one Markdown row: job | ours | peer | its time | ratio | target."""
    ratio = ""
    if peer:
        speed_up = peer.seconds / ours.seconds
        ratio = f"{speed_up:.1f}x faster" if speed_up >= 1 else f"{1 / speed_up:.1f}x its time"
    print(f"| {job} | {ours} | {peer_name} | {peer or ''} | {ratio} | {target} |", flush=True)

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
        start = time.perf_counter()
        process = subprocess.Popen(
            ["bash", "-o", "pipefail", "-c", line],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            cwd=cwd,
            env=env,
        )
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"{line} failed:\n{messages.decode()}")
        timings.append(Timing(time.perf_counter() - start, usage.ru_maxrss / 1024))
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

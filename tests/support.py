"""Running the installed commands as a user does."""

import json
import os
import random
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parent.parent
COMMANDS = (
    "oto-frames",
    "oto-score",
    "oto-stitch",
    "ct-roi",
    "train-cnn",
    "predict",
    "gradcam",
    "roc-compare",
)


def _not_strict(constant):
    raise AssertionError(f"{constant} is not JSON")


@dataclass(frozen=True)
class Result:
    status: int
    stdout: bytes
    stderr: str

    @property
    def records(self):
        return [json.loads(line, parse_constant=_not_strict) for line in self.stdout.splitlines()]


def command_line(command, *arguments):
    return [str(BIN / command), *map(str, arguments)]


def run(
    command, *arguments, stdin=b"", cwd=None, env=None, status=0, timeout=900, under=(), **popen
):
    """Run a command and check its exit status (None: any). `stdin` is bytes, text or records."""
    if isinstance(stdin, list):
        stdin = "".join(json.dumps(record, default=str) + "\n" for record in stdin)
    done = subprocess.run(
        [*under, *command_line(command, *arguments)],
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        capture_output=True,
        cwd=cwd,
        env=os.environ | (env or {}),
        timeout=timeout,
        **popen,
    )
    result = Result(done.returncode, done.stdout, done.stderr.decode())
    assert status is None or result.status == status, result.stderr
    return result


def damaged_copies(content, count=6, seed=0):
    """Truncated and bit-flipped copies of a file's bytes, the header hit most often."""
    rng = random.Random(seed)
    for _ in range(count):
        yield content[: rng.randrange(len(content))]
        flipped = bytearray(content)
        for reach in (min(len(content), 400), len(content), len(content)):
            flipped[rng.randrange(reach)] ^= 1 << rng.randrange(8)
        yield bytes(flipped)

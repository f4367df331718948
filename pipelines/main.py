"""otoptic-make: run a paper's pipeline, with or without a clone of the project."""

import os
import shutil
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from otoptic.errors import UsageError
from otoptic_tools._shell import Command

MAKEFILES = Path(__file__).absolute().parent / "papers"


class Paper(StrEnum):
    otoxnet = "otoxnet"
    otitis_ct = "otitis-ct"
    keratitis = "keratitis"
    keratitis_multilabel = "keratitis-multilabel"


def otoptic_make(
    paper: Annotated[Paper, typer.Argument(metavar="PAPER", help=", ".join(Paper) + ".")],
    settings: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME=VALUE...",
            help="DATA and LABELS; QUICK=1 for a laptop; OUT, LABEL and the other variables.",
        ),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option("-j", "--jobs", metavar="N", min=1, help="Steps to run at once.")
    ] = None,
) -> None:
    """Run a paper's whole study, from a folder and a table of labels to report.html.

    This is `make PAPER` of a clone. Run it again to redo only what has changed.
    """
    from otoptic_pipelines.staging import stage

    if wrong := [setting for setting in settings or () if "=" not in setting]:
        raise UsageError(f"a setting is written NAME=VALUE, as in DATA=clips; got {wrong[0]!r}")
    if not shutil.which("make"):
        raise UsageError("the pipelines need GNU make, which is not installed")
    given = dict(setting.split("=", 1) for setting in settings or ())
    # A clone's own make passes its variables in the environment.
    variables = dict(os.environ) | given
    out = Path(variables.get("OUT") or f"results/{paper}").expanduser()
    if variables.get("SHEET"):
        os.environ["OTOPTIC_SHEET"] = variables["SHEET"]
    found = stage(paper, variables, out) | {"OUT": str(out), "PYTHON": sys.executable}
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    line = ["make", "--no-print-directory", "-C", str(out), "-I", str(MAKEFILES)]
    line += ["-f", str(MAKEFILES / f"{paper}.mk"), *([f"-j{jobs}"] if jobs else [])]
    line += [f"{name}={value.replace('$', '$$')}" for name, value in (given | found).items()]
    os.execvp("make", line)


main = Command(
    "otoptic-make",
    otoptic_make,
    examples=(
        "otoptic-make otoxnet DATA=clips LABELS=ears.xlsx QUICK=1",
        "otoptic-make keratitis DATA=photos LABELS=eyes.csv TRAIN_ON=A VALIDATE_ON=B -j 2",
    ),
)

"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

OutputFolder = Annotated[
    Path, typer.Option("-o", "--output", metavar="DIR", help="Folder for the files written.")
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Seed of everything random.")]
Clips = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="VIDEO|FOLDER...",
        help="Videos, folders of frames or manifests; without any, records on stdin.",
    ),
]
ModelPath = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A model folder, or a RUN from train-cnn.")
]
ModelInputs = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="FILE...",
        help="Pictures, regions, folders or tables; without any, records or an array on stdin.",
    ),
]
TruthTable = Annotated[
    Path | None, typer.Option(metavar="TABLE", help="Join this table, and add the truth.")
]
Patients = Annotated[
    Literal["same", "new"] | None,
    typer.Option(help="Whether patients with the training data's ids are the same people."),
]

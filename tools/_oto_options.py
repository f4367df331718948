"""Options that the three otoscopy commands share."""

from typing import Annotated

import typer

Start = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Begin here, in seconds or m:ss, unless a clip's row says."),
]
End = Annotated[str | None, typer.Option(metavar="TIME", help="Stop here.")]
Whole = Annotated[
    bool,
    typer.Option("--whole", help="Rank every frame, without looking for an eardrum."),
]

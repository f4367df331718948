"""gradcam: heatmaps of what a model looked at."""

from itertools import tee
from pathlib import Path
from typing import Annotated, Literal

import typer

from otoptic import inference, report
from otoptic.figures import plot_format

from ._answers import Format, heatmap_row, print_answers, wants_table
from ._options import ModelInputs, ModelPath, OutputFolder, Patients, TruthTable
from ._shell import Command, fail, track


def gradcam(
    model: ModelPath,
    inputs: ModelInputs = None,
    output: OutputFolder = Path("heatmaps"),
    classes: Annotated[
        list[str] | None,
        typer.Option(
            "--class",
            metavar="NAME",
            help="The class to explain; repeatable. By default the predicted one, and for CT the "
            "positive one.",
        ),
    ] = None,
    method: Annotated[
        Literal["gradcam", "hirescam", "saliency"] | None,
        typer.Option(
            help="How gradients are weighted into a map. By default gradcam; for quick and "
            "best, hirescam."
        ),
    ] = None,
    layer: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Another layer than the last, such as block12."),
    ] = None,
    smooth: Annotated[
        bool | None,
        typer.Option(
            "--smooth/--no-smooth",
            help="Average with a half turn, and blur a little. By default, for the last layer of "
            "a pretrained backbone.",
        ),
    ] = None,
    labels: TruthTable = None,
    patients: Patients = None,
    gallery: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Explain only each class's best and worst predictions, and draw them together.",
        ),
    ] = None,
    gallery_size: Annotated[
        int, typer.Option(min=1, max=12, metavar="N", help="Pictures in each row of the gallery.")
    ] = 5,
    output_format: Format = None,
    always: Annotated[
        bool, typer.Option("--always", help="Decide even for input unlike the training data.")
    ] = False,
) -> None:
    """Draw heatmaps of where a model found evidence for a class.

    Each input gets a figure (PNG), with the map beside the original, and the map as an array
    (.npy). A CT region's figure shows its slices, and its map is also written as NIfTI.
    """
    if gallery:
        plot_format(gallery)
    opened = inference.open_model(model)
    if gallery and not classes and opened.card.task == "multilabel":
        classes = list(opened.card.classes)  # each label's rows need that label's maps
    given: list | str = inputs or "-"
    if gallery:
        scoring = inference.PredictOptions(labels=labels, always=True, patients=patients)
        scored = inference.predict(opened, given, scoring, fail)
        answers = list(track(scored, "predicting", scrolling=False))
        given, labels = _in_gallery(answers, opened.card.classes, gallery_size) or answers[:1], None
    options = inference.GradcamOptions(
        tuple(classes or ()),
        method,
        layer,
        labels=labels,
        smooth=smooth,
        always=always,
        patients=patients,
    )
    table = wants_table(output_format)
    records = inference.gradcam(opened, given, output, options, fail)
    if gallery:
        records, drawn = tee(records)
    print_answers(track(records, "heatmaps", scrolling=not table), heatmap_row, table)
    if gallery and (shown := list(drawn)):
        report.write_gallery(shown, gallery, gallery_size)


def _in_gallery(answers: list[dict], classes: tuple[str, ...], size: int) -> list[dict]:
    """The answers that a gallery would show, in their order."""
    from otoptic.report.gallery import best_and_worst

    rows = [row for name in classes for row in best_and_worst(answers, name, size)]
    chosen = {id(answer) for row in rows for answer in row}
    return [answer for answer in answers if id(answer) in chosen]


main = Command(
    "gradcam",
    gradcam,
    examples=(
        "gradcam run photo.jpg --class fungal",
        "ct-roi scan/ -o ears | predict run | gradcam run",
        "gradcam run labels.csv -o heatmaps --gallery gallery.png",
    ),
)

"""predict: run a model folder or a run on pictures or CT regions."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from otoptic import inference, training
from otoptic.errors import UsageError

from ._answers import Format, prediction_row, print_answers, wants_table
from ._options import ModelInputs, ModelPath, Patients, TruthTable
from ._shell import Command, emit, fail, track, write

_RELEASED = "The CT authors' released weights"


def predict(
    model: ModelPath,
    inputs: ModelInputs = None,
    by: Annotated[
        Literal["image", "case"],
        typer.Option(help="One answer for each image, or for each case by the model's rule."),
    ] = "image",
    per_fold: Annotated[
        bool, typer.Option("--per-fold", help="Each fold's answer instead of their mean.")
    ] = False,
    ensemble: Annotated[
        list[Path] | None,
        typer.Option("--with", metavar="MODEL", help="Average with this model too; repeatable."),
    ] = None,
    labels: TruthTable = None,
    patients: Patients = None,
    threshold: Annotated[
        float | None,
        typer.Option(min=0, max=1, metavar="P", help="Decide at this score, not the model's own."),
    ] = None,
    output_format: Format = None,
    csv: Annotated[
        bool, typer.Option("--csv", help="Write a predictions table, with a row for each case.")
    ] = False,
    always: Annotated[
        bool, typer.Option("--always", help="Decide even for input unlike the training data.")
    ] = False,
    export: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Score nothing: write the run as one file to hand over, without patients' rows.",
        ),
    ] = None,
    engine: Annotated[
        Literal["auto", "onnx", "keras"],
        typer.Option(help="auto: ONNX Runtime, or Keras if a GPU would repay its start-up."),
    ] = "auto",
    from_h5: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="First make MODEL from these weights.", rich_help_panel=_RELEASED
        ),
    ] = None,
    task: Annotated[
        Literal["pathological", "cholesteatoma"] | None,
        typer.Option(help="What those weights detect.", rich_help_panel=_RELEASED),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace what --export or --from-h5 would write.")
    ] = False,
) -> None:
    """Score pictures or CT regions with a trained model.

    A RUN answers with the mean of its folds. An input from its own training data, known by
    content, is scored only by the fold that held it out. One unlike the training data gets scores
    but no prediction. For research, not for diagnosis.
    """
    if bool(from_h5) != bool(task):
        raise UsageError("--from-h5 and --task go together: the two tasks' files look alike")
    if csv and output_format:
        raise UsageError("give --csv or --format, not both")
    if export and (inputs or ensemble or from_h5 or threshold is not None):
        raise UsageError("--export takes one RUN as it is, and no inputs")
    if export:
        emit({"model": inference.export_model(model, export, force)})
        return
    if from_h5 and task:
        card = training.convert_released(from_h5, task, model, force)
        if not inputs:
            emit(
                {"model": model.absolute(), "classes": card.classes, "thresholds": card.thresholds}
            )
            return
    table = wants_table(output_format)
    counted = partial(track, what="predicting", scrolling=not (table or csv))
    options = inference.PredictOptions(
        by_case=by == "case",
        per_fold=per_fold,
        labels=labels,
        threshold=threshold,
        engine=engine,
        track=counted,
        always=always,
        patients=patients,
    )
    models = [model, *(ensemble or ())]
    if csv:
        write(inference.predict_table(models, inputs or "-", options, fail).encode())
        return
    answers = inference.predict(models, inputs or "-", options, fail)
    print_answers(answers, partial(prediction_row, per_fold=per_fold), table)


main = Command(
    "predict",
    predict,
    examples=(
        "predict run photo.jpg",
        "oto-score v.mp4 | oto-stitch | predict run --by case",
        "ct-roi scan/ | predict run",
        "predict run --with other-run photos/ --labels labels.csv --csv | roc-compare -",
        "predict run --export model.zip",
        "predict authors-model --from-h5 weights.h5 --task cholesteatoma",
    ),
)

"""train-cnn: train a recipe's network in folds that do not leak."""

from pathlib import Path
from typing import Annotated, Any

import typer

from otoptic.errors import UsageError
from otoptic.records import to_json

from ._options import Seed
from ._shell import Command, emit, log, progress_bar, write


def _label(*names: str, metavar: str, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Labels")


def _split(*names: str, metavar: str, help: str, **limits: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Splits", **limits)


def _list_recipes(asked: bool) -> None:
    if asked:
        from otoptic.training import load_recipe, recipe_names

        lines = (f"{name:<22} {load_recipe(name).description}\n" for name in recipe_names())
        write("".join(lines).encode())
        raise typer.Exit


def train_cnn(
    recipe: Annotated[
        str, typer.Argument(metavar="RECIPE", help="A name from --list, or a .toml file.")
    ],
    data: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[DATA]...",
            help="A table, or a folder per class. By default, records on stdin.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="RUN", help="The run's folder. Default: runs/RECIPE."
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Change a value of the recipe. Repeatable."
        ),
    ] = None,
    weights: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The backbone's ImageNet weights, for use offline."),
    ] = None,
    fold: Annotated[
        int | None,
        typer.Option(metavar="I", min=1, help="Train only this fold; jobs can share a RUN."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a trained run.")] = False,
    check: Annotated[
        bool,
        typer.Option(
            "--check", help="Do not train: print the data's faults; write RUN/check.html."
        ),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only test the labels and options; write nothing.")
    ] = False,
    seed: Seed = 0,
    label: Annotated[
        str | None, _label(metavar="COL[,COL]", help="Column to learn; several for multi-label.")
    ] = None,
    labels: Annotated[
        Path | None, _label(metavar="TABLE", help="Labels, joined on case, file, or scan and side.")
    ] = None,
    positive: Annotated[
        str | None, _label(metavar="CLASS", help="The positive class of a binary task.")
    ] = None,
    where: Annotated[
        list[str] | None,
        _label(metavar="COL=A,B", help="Keep these rows; COL!=A drops them. Repeatable."),
    ] = None,
    exclude: Annotated[
        list[Path] | None,
        _label(metavar="FILE", help="Leave out these cases: a list, a table or findings."),
    ] = None,
    skip_unreadable: Annotated[
        bool,
        typer.Option(
            "--skip-unreadable",
            help="Go on without files that cannot be read.",
            rich_help_panel="Labels",
        ),
    ] = False,
    merge: Annotated[
        list[str] | None,
        _label(metavar="NEW=A,B", help="Merge classes; NEW=* takes the rest. Repeatable."),
    ] = None,
    bands: Annotated[
        str | None, _label(metavar="N,N", help="Cut a numeric label at these values: 18,40,65.")
    ] = None,
    group: Annotated[
        str | None,
        _split(
            metavar="COL",
            help="Keep rows that share this in one fold; SITE,PATIENT if sites reuse ids.",
        ),
    ] = None,
    folds: Annotated[
        int | None, _split(metavar="K", min=1, help="How many folds; 1 holds out a fifth.")
    ] = None,
    splits: Annotated[
        Path | None,
        _split(metavar="FILE", help="Another run's splits.csv, or your own; overrides --folds."),
    ] = None,
    split_by: Annotated[
        str | None, _split(metavar="COL", help="Fixed splits; each other value is a test set.")
    ] = None,
    train_on: Annotated[
        list[str] | None, _split(metavar="VALUE", help="Values of --split-by to train on.")
    ] = None,
    validate_on: Annotated[
        list[str] | None, _split(metavar="VALUE", help="Values of --split-by to validate on.")
    ] = None,
    external: Annotated[
        list[str] | None,
        _split(metavar="NAME=TABLE", help="Also test every fold on this data. Repeatable."),
    ] = None,
    list_recipes: Annotated[
        bool,
        typer.Option("--list", is_eager=True, callback=_list_recipes, help="Show the recipes."),
    ] = False,
) -> None:
    """Train a recipe's network, and score every case with the fold that held it out.

    Run the same command again to resume after a kill.
    """
    from otoptic import training

    chosen = training.load_recipe(recipe, settings or ())
    cohort = training.CohortOptions(
        label=tuple(name.strip() for name in label.split(",")) if label else (),
        labels_table=labels,
        group=group,
        positive=positive,
        where=tuple(where or ()),
        merge=tuple(merge or ()),
        bands=_numbers(bands) if bands else (),
        external=tuple(external or ()),
        exclude=exclude,
        skip_unreadable=skip_unreadable or check,
    )
    split = training.SplitOptions(
        folds=folds,
        column=split_by,
        train=tuple(train_on or ()),
        validation=tuple(validate_on or ()),
        file=splits,
    )
    plan = training.make_plan(chosen, data or "-", cohort, split, seed, weights, dry_run=dry_run)
    if dry_run:
        return
    run = output or Path("runs", chosen.name)
    with progress_bar("starting") as update:
        if check:
            from otoptic.report import write_check

            found = training.check_cohort(plan, update)
            log.info("the page is %s", write_check(found, run))
            write(b"".join(map(to_json, found.records)))
            return
        for record in training.train(plan, run, fold, force, update):
            emit(record)


def _numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        raise UsageError(f"--bands takes numbers such as 18,40,65; got {text!r}") from None


main = Command(
    "train-cnn",
    train_cnn,
    examples=(
        "train-cnn quick labels.csv --group patient -o run",
        "train-cnn quick labels.csv --check -o run > findings.jsonl",
        "train-cnn multilabel-v2 eyes.xlsx --label cataract,glaucoma -o run",
        "train-cnn keratitis-xception eyes.csv --split-by site --train-on A -o run",
        "ct-roi scans/* -o ears | train-cnn com-3d --labels ears.csv -o run",
        "seq 5 | parallel train-cnn best labels.csv --fold {} -o run",
    ),
)

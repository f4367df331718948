"""A run as one file to hand over: its folds, threshold and model card, but no patient's row."""

from pathlib import Path

from otoptic.errors import InputError, Source, UsageError
from otoptic.inference.archive import SHARED_FILES, pack
from otoptic.inference.model_card import model_card
from otoptic.inference.models import Fold, open_model
from otoptic.tables.predictions import PREDICTIONS
from otoptic.training.card import CARD, CASES, MODEL_FILES, RUN_CARD, Cases, RunCard, checked_file
from otoptic.training.run_folder import SPLITS
from otoptic.training.saving import readable_json

MODEL_CARD = "MODEL_CARD.md"


def export_model(run: Source, path: Source, force: bool = False) -> Path:
    """Write a complete run as one file that `predict` and `gradcam` take in its place.

    The file is a zip, and its MODEL_CARD.md says what the model is for and how well it did. It
    holds no path, id or row of any patient.

    Args:
        run: The folder that `train` wrote.
        path: The file to write.
        force: Replace a file that is there.

    Example:
        export_model("run", "ulcers.zip")
    """
    from otoptic.stats import compare
    from otoptic.tables import read_table

    path, model = Path(path).absolute(), open_model(run)
    if model.pooled is None or not Path(run, PREDICTIONS).is_file():
        raise InputError(f"only a complete run, with its {PREDICTIONS}, can be exported", run)
    if path.exists() and not (force and path.is_file()):
        raise UsageError("it exists; --force replaces a file", path)
    splits = list(read_table(Path(run, SPLITS)).records())
    members: dict[str, bytes | Path] = {
        MODEL_CARD: model_card(model, compare(Path(run)), splits).encode(),
        RUN_CARD: readable_json(RunCard(folds=len(model.folds), thresholds=dict(model.pooled))),
    }
    for fold in model.folds:
        members |= _members(fold, model.folds[0])
    pack(path, members)
    return path


def _members(fold: Fold, first: Fold) -> dict[str, bytes | Path]:
    """Only what is named here leaves the run. Of the cases, that is the hashes of whole files,
    which tell nothing to whoever has not the file itself."""
    place = fold.folder.name
    members: dict[str, bytes | Path] = {
        f"{place}/{CARD}": fold.folder / CARD,
        f"{place}/{CASES}": readable_json(Cases(trained=tuple(sorted(fold.trained)))),
    }
    for name in (name for name in MODEL_FILES if name in fold.card.file_hashes):
        is_shared = fold.card.file_hashes[name] == first.card.file_hashes.get(name)
        member = name if name in SHARED_FILES and is_shared else f"{place}/{name}"
        members[member] = checked_file(fold.folder, fold.card, name)
    return members

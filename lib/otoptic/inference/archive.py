"""An exported model's file: a zip of a run's folds, with what they share stored once."""

import re
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path

from otoptic.errors import InputError, parsing
from otoptic.files import write_whole
from otoptic.training.card import (
    BACKBONE_KERAS_FILE,
    BACKBONE_ONNX_FILE,
    CARD,
    CASES,
    MODEL_FILES,
    RUN_CARD,
    fold_folders,
)
from otoptic.training.saving import link_or_copy

SHARED_FILES = (BACKBONE_KERAS_FILE, BACKBONE_ONNX_FILE)

_IN_A_FOLD = "|".join(map(re.escape, (CARD, CASES, *MODEL_FILES)))
# Three digits bound the copies of the backbone that a stranger's file can ask for.
_NEEDED = re.compile(rf"(fold-\d{{1,3}}/)?({_IN_A_FOLD}|{re.escape(RUN_CARD)})")


def pack(path: Path, members: Mapping[str, bytes | Path]) -> None:
    """Write the file whole. It is the same file whenever it is written."""
    with write_whole(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, content in members.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content.read_bytes() if isinstance(content, Path) else content)


def unpack(path: Path, folder: Path) -> None:
    """Make a run of the file, in an empty folder. Only members with a model's names are read."""
    if not zipfile.is_zipfile(path):
        hint = "; predict --from-h5 converts it" if path.suffix.lower() == ".h5" else ""
        raise InputError(f"a file, where a model folder or a run comes first{hint}", path)
    with parsing("exported model", path), zipfile.ZipFile(path) as archive:
        entries = [entry for entry in archive.infolist() if _NEEDED.fullmatch(entry.filename)]
        # Weights hardly compress, so a file that claims much more than its size is not a model.
        if sum(entry.file_size for entry in entries) > 10 * path.stat().st_size:
            raise InputError("unpacks to far more than a model would", path)
        for entry in entries:
            (folder / entry.filename).parent.mkdir(exist_ok=True)
            with archive.open(entry) as member, (folder / entry.filename).open("wb") as file:
                shutil.copyfileobj(member, file)
    for fold in fold_folders(folder):
        for name in SHARED_FILES:
            if (folder / name).exists() and not (fold / name).exists():
                link_or_copy(folder / name, fold / name)

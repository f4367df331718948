"""Writing a model folder whole or not at all, whatever network it holds. Needs no Keras."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import msgspec

from otoptic import __version__
from otoptic.errors import UsageError
from otoptic.files import content_hash, write_whole
from otoptic.training.card import CARD, CASES, FORMAT_VERSION, MODEL_FILES, Card, Cases


@contextmanager
def new_model_folder(folder: Path, force: bool) -> Iterator[Path]:
    """Yield a hidden folder that becomes `folder`. Only with `force` is a model replaced."""
    folder = Path(folder).absolute()
    if folder.exists() and any(folder.iterdir()) and not (force and (folder / CARD).exists()):
        held = "a model; --force replaces it" if (folder / CARD).exists() else "other files"
        raise UsageError(f"the folder already holds {held}", folder)
    with write_whole(folder) as partial:
        partial.mkdir()
        yield partial
        # No rename replaces a full folder, so the old one steps aside until the new one is in.
        old = partial.with_name(f"{partial.name}-replaced")
        if force and folder.exists():
            folder.rename(old)
    shutil.rmtree(old, ignore_errors=True)


def describe_model(folder: Path, card: Card, cases: Cases, files: Mapping[str, bytes]) -> Card:
    """Add `files` and the cases to the folder, and then the card, with the model files' hashes."""
    for name, content in files.items():
        (folder / name).write_bytes(content)
    hashes = {name: content_hash(folder / name) for name in MODEL_FILES if (folder / name).exists()}
    card = msgspec.structs.replace(card, format_version=FORMAT_VERSION, file_hashes=hashes)
    (folder / CASES).write_bytes(readable_json(cases))
    (folder / CARD).write_bytes(readable_json(card))
    return card


def link_or_copy(source: Path, target: Path) -> None:
    """Give a file a second name, which takes no room; or copy it, on a disk that has no links."""
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)


def library_versions(backend: str) -> dict[str, str]:
    """The versions that a card records."""
    libraries = ("keras", backend, "onnx", "onnxruntime", "numpy", "pillow")
    return {"otoptic": __version__} | {name: version(name) for name in libraries}


def readable_json(value: msgspec.Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"

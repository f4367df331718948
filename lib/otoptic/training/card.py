"""The model card: all that running a model needs to know about it. Needs no Keras."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from otoptic.errors import InputError
from otoptic.files import content_hash, natural_key
from otoptic.nets.specs import NetworkSpec, Task
from otoptic.regions import DEFAULT_SIZE, DEFAULT_SPACING_MM, WINDOW_HU, CenterOn

FORMAT_VERSION = 2
CARD, CASES, RUN_CARD = "card.json", "cases.json", "run.json"
TRACES = "traces.json"
_FOLD_NAME = re.compile(r"fold-\d+")
KERAS_FILE, ONNX_FILE, HEAD_FILE = "model.keras", "model.onnx", "head.onnx"
# In place of KERAS_FILE, where folds share a frozen backbone.
BACKBONE_KERAS_FILE, BACKBONE_ONNX_FILE = "backbone.keras", "backbone.onnx"
HEAD_WEIGHTS_FILE = "head.npz"
FAMILIAR_FILE = "familiar.npz"
MODEL_FILES = (
    KERAS_FILE,
    ONNX_FILE,
    HEAD_FILE,
    BACKBONE_KERAS_FILE,
    BACKBONE_ONNX_FILE,
    HEAD_WEIGHTS_FILE,
    FAMILIAR_FILE,
)

Side = Annotated[int, msgspec.Meta(ge=1, le=2048)]
Stored = TypeVar("Stored")


class Geometry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How regions were cut from their scans. The defaults are `ct-roi`'s."""

    shape: tuple[Side, Side, Side] = DEFAULT_SIZE
    spacing_mm: tuple[float, float, float] = DEFAULT_SPACING_MM
    mirrored: bool = False  # left ears, so that they look like right ones
    aligned: bool = False  # in the plane of the horizontal canal
    center_on: CenterOn = "hsc"


class InputSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a network is fed: a photograph, a volume, its central slice, or a picture of its slabs.

    Pictures are resized to `size` (rows, columns); volumes never are. Voxels are mapped to 0..1
    from `window_hu`, from the range of their whole scan, or from 0..255 (`bytes`). A recipe's
    `auto` becomes `photo` or `slabs`, by its data.
    """

    kind: Literal["photo", "volume", "slice", "slabs", "auto"] = "photo"
    size: tuple[Side, ...] | None = None
    intensity: Literal["window", "scan_range", "bytes"] = "window"
    window_hu: tuple[float, float] = WINDOW_HU
    geometry: Geometry | None = None
    as_stored: bool = False  # ignore a photograph's colour profile and its true number of bits

    def __post_init__(self) -> None:
        sides = 3 if self.kind == "volume" else 2
        if self.size is not None and len(self.size) != sides:
            raise ValueError(f"a {self.kind}'s size has {sides} numbers; got {list(self.size)}")
        if self.window_hu[0] >= self.window_hu[1]:
            raise ValueError(f"window_hu goes from low to high; got {list(self.window_hu)}")

    @property
    def shape(self) -> tuple[int, ...]:
        """One input of the network, channels last."""
        if self.size is None:
            raise ValueError("the size is not settled yet: call resolve_input")
        return (*self.size, 1 if self.kind == "volume" else 3)


class ViewSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The views scored for each input: itself, every rotation at every scale, and mirror images.

    `rule` combines them, and a case's images too: their mean, or the most confident one.
    """

    rotations_deg: Annotated[tuple[float, ...], msgspec.Meta(max_length=36)] = ()
    scales: Annotated[
        tuple[Annotated[float, msgspec.Meta(ge=0.1, le=10)], ...], msgspec.Meta(max_length=16)
    ] = ()
    flip: bool = False
    rule: Literal["mean", "max"] = "mean"


class Card(msgspec.Struct, frozen=True, kw_only=True):
    """A binary task's classes are (negative, positive). A missing threshold is 0.5."""

    format_version: int = FORMAT_VERSION
    task: Task
    classes: tuple[str, ...]
    network: NetworkSpec
    input: InputSpec
    views: ViewSpec = ViewSpec()
    thresholds: dict[str, float] = {}
    labels: tuple[str, ...] = ()  # the columns that the truth came from,
    merge: tuple[str, ...] = ()  # their values that were merged into one class,
    bands: tuple[float, ...] = ()  # and the edges at which their numbers were banded
    recipe: dict[str, Any] = {}
    seed: int = 0
    fold: int | None = None
    weights: dict[str, str] = {}  # where the backbone's came from, and their revision or hash
    accelerated: bool = False  # trained the GPU's way
    # The rest is filled in when the model is saved.
    versions: dict[str, str] = {}
    parameters: int = 0
    multiply_adds: int = 0  # for one view
    feature_layer: str = "features"  # whose output the ONNX twin gives, for heatmaps
    backbone_hash: str = ""  # equal in models that compute the same features
    file_hashes: dict[str, str] = {}

    def __post_init__(self) -> None:
        count = len(self.classes)
        fits = {"binary": count == 2, "multiclass": count >= 2, "multilabel": count >= 1}
        if not fits[self.task] or len(set(self.classes)) < count:
            raise ValueError(f"a {self.task} task cannot have the classes {list(self.classes)}")
        if self.input.size is None or (self.input.kind != "photo" and not self.input.geometry):
            raise ValueError("the input's size and geometry must be settled")

    @property
    def shares_backbone(self) -> bool:
        """Whether the backbone is in files of its own, which a run's folds have in common."""
        return BACKBONE_ONNX_FILE in self.file_hashes


class Cases(msgspec.Struct, frozen=True):
    """Content keys of the inputs that shaped a model (validation too), and of its test inputs."""

    format_version: int = 1
    trained: tuple[str, ...] = ()
    held_out: tuple[str, ...] = ()


class RunCard(msgspec.Struct, frozen=True):
    """What prediction reads of a run. Thresholds are None until every fold is done."""

    format_version: int = 1
    folds: int = 0
    thresholds: dict[str, float] | None = None


class Traces(msgspec.Struct, frozen=True):
    """For each fold's number, what tells its training patients and pictures when they come again.

    An id can be guessed from its hash, so these stay with the run's tables, out of the folds.
    """

    format_version: int = 1
    folds: dict[int, tuple[str, ...]] = {}


class _Versioned(msgspec.Struct):
    format_version: int


def fold_folders(run: Path) -> list[Path]:
    """A run's model folders, in the order of their numbers."""
    folders = (path for path in run.iterdir() if _FOLD_NAME.fullmatch(path.name))
    return sorted(folders, key=natural_key)


def read_card(folder: Path) -> Card:
    """The card of a model folder."""
    card = read_stored(Path(folder, CARD), Card)
    if card.format_version > 1:
        return card
    as_trained = msgspec.structs.replace(card.input, as_stored=True)
    return msgspec.structs.replace(card, input=as_trained)


def read_stored(path: Path, kind: type[Stored]) -> Stored:
    """Read and validate one of these JSON files, refusing a format from a later release."""
    content = path.read_bytes()
    try:
        version = msgspec.json.decode(content, type=_Versioned).format_version
        if version > FORMAT_VERSION:
            raise InputError(f"format version {version} needs a newer otoptic", path)
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"damaged or not otoptic's ({error})", path) from error


def checked_file(folder: Path, card: Card, name: str) -> Path:
    """A network file of a model folder, refused unless it is the one that the card was made for."""
    path = Path(folder, name)
    if content_hash(path) != card.file_hashes.get(name):
        raise InputError("damaged, or changed since the model was saved", path)
    return path

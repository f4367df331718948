"""A recipe: everything that decides how a network is trained, as validated data."""

from typing import Annotated, Literal

import msgspec

from otoptic.nets.augment import AugmentSpec
from otoptic.nets.specs import LossSpec, NetworkSpec, Share
from otoptic.training.card import InputSpec, ViewSpec

Count = Annotated[int, msgspec.Meta(ge=0, le=100_000)]
AtLeastOne = Annotated[int, msgspec.Meta(ge=1, le=100_000)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e6)]


class DataSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The task and the splits, where the command line does not say otherwise."""

    label: tuple[str, ...] = ()
    bands: tuple[float, ...] = ()
    folds: Annotated[int, msgspec.Meta(ge=1, le=100)] = 5
    validation_fraction: Annotated[float, msgspec.Meta(ge=0, le=0.5)] = 0.15


class TrainingSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What an epoch holds, when training stops, and how thresholds are chosen."""

    batch_size: AtLeastOne = 32
    oversample: bool = False  # draw every class as often as the largest
    mirror: bool = False  # add a mirrored copy of every training input
    repeats: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 1  # views of an input in one epoch
    # How many views of an input a frozen prefix is computed for; 0 draws new ones every epoch.
    cached_views: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 0
    patience: Count = 0  # epochs without improvement that end a phase; 0: never
    keep: Literal["best-loss", "best-auc", "last"] = "best-loss"
    threshold: Literal["youden", "topleft"] | Share = 0.5
    calibrate: bool = True  # make the probabilities true of held-out rows


class Phase(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A stretch of training with one optimiser and one set of frozen layers.

    `lbfgs` (logistic regression) and `ridge` (least squares) fit the output layer outright, trying
    each of `penalties`; they have no epochs or rate.
    """

    optimizer: Literal["adam", "rmsprop", "lbfgs", "ridge"] = "adam"
    frozen: Share = 1.0
    train_batch_norm: bool = False
    epochs: Count = 1
    learning_rate: Positive = 1e-3
    weight_decay: Share = 0.0
    schedule: Literal["constant", "step", "cosine"] = "constant"
    step_epochs: AtLeastOne = 1
    step_factor: Positive = 1.0
    penalties: Annotated[tuple[Positive, ...], msgspec.Meta(min_length=1)] = (1e3, 300, 100, 30, 10)
    refit: bool = False  # once the penalty is chosen, fit again with the validation rows too

    @property
    def fits_outright(self) -> bool:
        """Whether the phase solves for the output layer, rather than descend through epochs."""
        return self.optimizer in ("lbfgs", "ridge")


class Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One network and how it is trained. Phases run in the order in which they are written.

    `load_recipe` makes one.

    Attributes:
        network: The backbone and its head.
        phases: The stretches of training, by name.
        name, description: The file's name, and the line that `train-cnn --list` shows.
        data: The task and the splits, unless options say otherwise.
        input: What the network is fed.
        loss, augment, training: The loss, the random views, and what an epoch holds.
        views: What is scored beside each input itself.

    Example:
        print(load_recipe("quick").network.backbone)
    """

    network: NetworkSpec
    phases: dict[str, Phase]
    name: str = "recipe"
    description: str = ""
    data: DataSpec = DataSpec()
    input: InputSpec = InputSpec()
    loss: LossSpec = LossSpec()
    augment: AugmentSpec = AugmentSpec()
    training: TrainingSpec = TrainingSpec()
    views: ViewSpec = ViewSpec()

    def __post_init__(self) -> None:
        _check_phases(list(self.active_phases.values()), self.network)
        if (self.input.kind == "volume") != (self.network.backbone == "conv3d"):
            raise ValueError(
                "volumes need the conv3d backbone, and it takes nothing else; "
                f"got {self.network.backbone!r} for input kind {self.input.kind!r}"
            )
        if self.input.kind == "volume" and (self.augment.jitter or self.augment.max_hue_turns):
            raise ValueError("jitter and max_hue_turns are for photographs; got volumes")

    @property
    def active_phases(self) -> dict[str, Phase]:
        """The phases that run: `epochs = 0` turns one off."""
        return {name: phase for name, phase in self.phases.items() if phase.epochs}

    @property
    def is_ridge(self) -> bool:
        """Whether all that is trained is a ridge head, which needs no Keras."""
        return any(phase.optimizer == "ridge" for phase in self.active_phases.values())


def _check_phases(phases: list[Phase], network: NetworkSpec) -> None:
    if not phases:
        raise ValueError("at least one phase must have epochs above 0")
    frozen = [phase.frozen for phase in phases]
    if frozen != sorted(frozen, reverse=True):  # or cached activations would go stale
        raise ValueError(f"a phase cannot freeze more than the one before it; got {frozen}")
    if any(phase.optimizer == "lbfgs" for phase in phases[1:]):
        raise ValueError("only the first phase can use lbfgs")
    if len(phases) > 1 and any(phase.optimizer == "ridge" for phase in phases):
        raise ValueError("ridge must be the only phase; the recipe tuned fits a head and tunes on")
    if network.taps and min(frozen) < 1:
        raise ValueError("a backbone with taps stays frozen; set taps=[] to tune it")
    if any(phase.refit for phase in phases) and (len(phases) > 1 or not phases[0].fits_outright):
        raise ValueError("refit uses up the validation rows, so it needs one lbfgs or ridge phase")
    if phases[0].fits_outright:
        _check_linear_head(phases[0], network)


def _check_linear_head(phase: Phase, network: NetworkSpec) -> None:
    pools = ("global", "weighted") if phase.optimizer == "ridge" else ("global",)
    has_more_layers = network.batch_norm or network.hidden_units or network.parallel
    if phase.frozen < 1 or network.pool not in pools or has_more_layers:
        raise ValueError(
            f"{phase.optimizer} fits one linear layer: it needs frozen = 1, "
            f"pool = {' or '.join(map(repr, pools))}, and no batch_norm, hidden_units or parallel"
        )
    if phase.optimizer == "ridge" and network.backbone == "conv3d":
        raise ValueError("ridge needs a 2D backbone; input.kind 'slabs' gives it volumes")

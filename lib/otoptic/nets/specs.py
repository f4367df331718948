"""Networks and losses as data, for recipes and model cards. Needs no Keras."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec

MIN_MAP_CELLS = 7  # along its longest side; a coarser heatmap cannot place a finding

Task = Literal["binary", "multiclass", "multilabel"]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Depth = Annotated[float, msgspec.Meta(gt=0, le=1)]
Filters = Annotated[int, msgspec.Meta(ge=1, le=2048)]
Blocks = Annotated[tuple[Filters, ...], msgspec.Meta(min_length=1, max_length=8)]


@dataclass(frozen=True)
class Checkpoint:
    """One of timm's repositories on the Hugging Face hub, and the commit that was tested."""

    timm_name: str
    revision: str

    @property
    def repository(self) -> str:
        return f"timm/{self.timm_name}"


@dataclass(frozen=True)
class Backbone:
    """A backbone's usual input size, and where its pretrained weights come from."""

    size_px: int | None
    checkpoint: Checkpoint | None = None
    keras_name: str | None = None
    parts: tuple[str, ...] = ()  # other backbones, which this one runs side by side

    @property
    def checkpoints(self) -> list[Checkpoint]:
        """Its own checkpoint, or those of its parts."""
        members = [BACKBONES[name] for name in self.parts] or [self]
        return [member.checkpoint for member in members if member.checkpoint]

    @property
    def pretrained(self) -> bool:
        """Whether the backbone has pretrained weights."""
        return bool(self.checkpoints or self.keras_name)


def _timm(size_px: int, name: str, revision: str = "main") -> Backbone:
    return Backbone(size_px, Checkpoint(name, revision))


BACKBONES = {
    "convnext_pico": _timm(
        288, "convnext_pico.d1_in1k", "0d879cb0cfd9b851a13f007d3ed170dd049f1476"
    ),
    "convnext_tiny": _timm(
        224, "convnext_tiny.fb_in22k", "342f2588bb2ea79d793d0712c9be16ec6ae0149a"
    ),
    "dinov2_small": _timm(
        224, "vit_small_patch14_dinov2.lvd142m", "4610ca143709d58a633b6397a74412c2c3842454"
    ),
    "convnext_dinov2": Backbone(320, parts=("convnext_tiny", "dinov2_small")),
    "mobilenet_v2": _timm(
        224, "mobilenetv2_100.ra_in1k", "5afa12513b048c79b9147a5d210e9bdc50035481"
    ),
    "densenet121": _timm(224, "densenet121.tv_in1k", "f0d0f2698a02cb133b09d48396db6e1e46fe9f3b"),
    "densenet201": _timm(224, "densenet201.tv_in1k", "8d2e0f14ef7363343a1a15d6535db01e161ab3a9"),
    "resnet18": _timm(224, "resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"),
    "resnet50": _timm(224, "resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef"),
    "resnet101": _timm(224, "resnet101.a1_in1k"),
    "vgg16": _timm(224, "vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"),
    "vgg19": _timm(224, "vgg19.tv_in1k"),
    "inception_v3": _timm(299, "inception_v3.tv_in1k", "393d84cc85c467d8fbc0dc81a65c04e87a32572c"),
    "resnet152_v2": Backbone(224, keras_name="ResNet152V2"),
    "xception": Backbone(299, keras_name="Xception"),
    "tiny": Backbone(64),
    "conv3d": Backbone(None),
}


class NetworkSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A backbone and its head: pool, batch norm, hidden layer, dropout, output.

    With `taps`, the features are those at which these shares of the blocks have run, and later
    blocks are left out. `pool="grid"` keeps a coarse map (3x3 average, stride 2) and flattens it;
    `weighted` has a weight for each cell. `binary` chooses one sigmoid unit or two softmax units
    for a binary task, and `parallel` gives each label of a multi-label task its own layer.
    `filters` and `kernel` shape the `conv3d` backbone.
    """

    backbone: str
    taps: Annotated[tuple[Depth, ...], msgspec.Meta(max_length=24)] = ()
    pool: Literal["global", "grid", "weighted"] = "global"
    batch_norm: bool = False
    hidden_units: Annotated[int, msgspec.Meta(ge=0, le=8192)] = 0
    dropout: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.0
    l2: Annotated[float, msgspec.Meta(ge=0)] = 0.0
    binary: Literal["sigmoid", "softmax"] = "sigmoid"
    parallel: bool = False
    filters: Blocks = (64, 64, 128, 256)
    kernel: Literal[1, 3, 5, 7] = 3

    def __post_init__(self) -> None:
        if self.backbone not in BACKBONES:
            raise ValueError(
                f"backbone must be one of {', '.join(BACKBONES)}; got {self.backbone!r}"
            )
        if self.backbone == "conv3d" and self.pool != "global":
            raise ValueError(f"the conv3d backbone takes pool 'global'; got {self.pool!r}")
        if self.backbone == "conv3d" and self.taps:
            raise ValueError("the conv3d backbone takes no taps")


class LossSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Cross-entropy, weighted by class and by what a label's errors cost.

    `balanced` gives each class (or a label's positives and negatives) the same total weight.
    `released` multiplies a label's whole loss by negatives/positives, as Beirão et al.'s code
    does. With `costs`, keyed by label, the cost-weighted loss is `cost_share` of the total.
    """

    class_weights: Literal["none", "balanced", "released"] = "none"
    costs: dict[str, Annotated[float, msgspec.Meta(ge=0)]] = {}
    cost_share: Share = 0.2
    label_smoothing: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.0


def uses_softmax(spec: NetworkSpec, task: Task) -> bool:
    """Whether the outputs are one softmax, rather than a sigmoid each."""
    return task == "multiclass" or (task == "binary" and spec.binary == "softmax")


def output_units(spec: NetworkSpec, task: Task, n_classes: int) -> int:
    """How many outputs the network has: one per class, or one for a binary sigmoid."""
    return 1 if task == "binary" and spec.binary == "sigmoid" else n_classes


def feature_layer(spec: NetworkSpec, input_shape: tuple[int, ...]) -> str:
    """Grad-CAM's usual layer: a 2D backbone's output, or the 3D network's last convolution.

    In a small volume every cell of that one sees everything, so a finer one takes its place.
    """
    if spec.backbone != "conv3d":
        return "features"
    fine_enough = (max(input_shape) // MIN_MAP_CELLS).bit_length()
    return f"conv{min(len(spec.filters), max(fine_enough, 1))}"

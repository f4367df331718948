"""Networks and losses as data, for recipes and model cards. Needs no Keras."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec

MIN_MAP_CELLS = 7  # along its longest side; a coarser heatmap cannot place a finding

Task = Literal["binary", "multiclass", "multilabel"]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Filters = Annotated[int, msgspec.Meta(ge=1, le=2048)]


@dataclass(frozen=True)
class Backbone:
    """A backbone's usual input size, and where its ImageNet weights come from."""

    size_px: int | None
    timm_name: str | None = None
    keras_name: str | None = None

    @property
    def pretrained(self) -> bool:
        """Whether the backbone has ImageNet weights."""
        return bool(self.timm_name or self.keras_name)


BACKBONES = {
    "mobilenet_v2": Backbone(224, timm_name="mobilenetv2_100.ra_in1k"),
    "densenet121": Backbone(224, timm_name="densenet121.tv_in1k"),
    "densenet201": Backbone(224, timm_name="densenet201.tv_in1k"),
    "resnet18": Backbone(224, timm_name="resnet18.a1_in1k"),
    "resnet50": Backbone(224, timm_name="resnet50.a1_in1k"),
    "resnet101": Backbone(224, timm_name="resnet101.a1_in1k"),
    "vgg16": Backbone(224, timm_name="vgg16.tv_in1k"),
    "vgg19": Backbone(224, timm_name="vgg19.tv_in1k"),
    "inception_v3": Backbone(299, timm_name="inception_v3.tv_in1k"),
    "resnet152_v2": Backbone(224, keras_name="ResNet152V2"),
    "xception": Backbone(299, keras_name="Xception"),
    "tiny": Backbone(64),
    "conv3d": Backbone(None),
}


class NetworkSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A backbone and its head: pool, batch norm, hidden layer, dropout, output.

    `pool="grid"` keeps a coarse map (3x3 average, stride 2) and flattens it. `binary` chooses one
    sigmoid unit or two softmax units for a binary task, and `parallel` gives each label of a
    multi-label task its own layer. `filters` and `kernel` shape the `conv3d` backbone.
    """

    backbone: str
    pool: Literal["global", "grid"] = "global"
    batch_norm: bool = False
    hidden_units: Annotated[int, msgspec.Meta(ge=0, le=8192)] = 0
    dropout: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.0
    l2: Annotated[float, msgspec.Meta(ge=0)] = 0.0
    binary: Literal["sigmoid", "softmax"] = "sigmoid"
    parallel: bool = False
    filters: Annotated[tuple[Filters, ...], msgspec.Meta(min_length=1, max_length=8)] = (
        64,
        64,
        128,
        256,
    )
    kernel: Literal[1, 3, 5, 7] = 3

    def __post_init__(self) -> None:
        if self.backbone not in BACKBONES:
            raise ValueError(
                f"backbone must be one of {', '.join(BACKBONES)}; got {self.backbone!r}"
            )
        if self.backbone == "conv3d" and self.pool != "global":
            raise ValueError(f"the conv3d backbone takes pool 'global'; got {self.pool!r}")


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

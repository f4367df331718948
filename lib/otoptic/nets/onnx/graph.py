"""A small writer of ONNX graphs, on `onnx.helper`."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

_OPSET, _IR_VERSION = 17, 8  # old enough for any runtime in use


class Graph:
    """Nodes and constants in the order that they are added. Tensors are known by name."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []

    def node(self, op: str, *operands: str | np.ndarray, **attributes: Any) -> str:
        """Add an operation on tensors and arrays, and return the name of its result."""
        names = [x if isinstance(x, str) else self._constant(x) for x in operands]
        result = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [result], **attributes))
        return result

    def _constant(self, value: np.ndarray) -> str:
        name = f"c{len(self.constants)}"
        dtype = np.int64 if value.dtype.kind == "i" else np.float32
        self.constants.append(numpy_helper.from_array(value.astype(dtype, copy=False), name))
        return name

    def input(self, name: str, shape: tuple[int, ...]) -> str:
        """Declare a batch of `shape`, channels last, and return it with channels first."""
        self.inputs.append(_batch_of(name, shape))
        return self.channels_first(name, len(shape))

    def output(self, name: str, tensor: str, shape: tuple[int, ...]) -> None:
        """Declare a result, given with channels first and delivered with channels last."""
        result = self.channels_last(tensor, len(shape))
        self.nodes.append(helper.make_node("Identity", [result], [name]))
        self.outputs.append(_batch_of(name, shape))

    def channels_first(self, tensor: str, rank: int) -> str:
        """Keras' layout to ONNX's, for samples with `rank` axes."""
        return (
            self.node("Transpose", tensor, perm=[0, rank, *range(1, rank)]) if rank > 1 else tensor
        )

    def channels_last(self, tensor: str, rank: int) -> str:
        """ONNX's layout to Keras'."""
        return (
            self.node("Transpose", tensor, perm=[0, *range(2, rank + 1), 1]) if rank > 1 else tensor
        )

    def to_bytes(self) -> bytes:
        graph = helper.make_graph(self.nodes, "otoptic", self.inputs, self.outputs, self.constants)
        model = helper.make_model(
            graph,
            producer_name="otoptic",
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", _OPSET)],
        )
        return model.SerializeToString()


def _batch_of(name: str, shape: tuple[int, ...]) -> Any:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape])

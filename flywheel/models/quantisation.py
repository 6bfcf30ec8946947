"""Int8 quantisation whose results depend neither on the CPU nor on the other rows of a batch."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from flywheel.models.embedder import Vectors


def quantise(model: onnx.ModelProto) -> None:
    """Give each matrix product int8 weights, and a scale for each token's activations.

    ONNX Runtime's own quantiser takes one scale for the whole batch, which makes a sentence's result depend on
    its neighbours.
    """
    graph, node = model.graph, helper.make_node
    weights = {tensor.name: tensor for tensor in graph.initializer}
    added: dict[str, Any] = {"int8.limit": np.float32(127), "int8.zero": np.uint8(128), "int8.one": np.float32(1)}
    nodes = []
    for original in graph.node:
        if original.op_type != "MatMul" or original.input[1] not in weights:
            nodes.append(original)
            continue
        (x, weight), (y,) = original.input, original.output
        if f"{weight}.scale" not in added:
            values = numpy_helper.to_array(weights[weight])
            scale = added[f"{weight}.scale"] = _column_scales(values)
            weights[weight].CopyFrom(numpy_helper.from_array(np.round(values / scale).astype(np.int8), weight))
        if not any(f"{x}.int8" in earlier.output for earlier in nodes):
            nodes += [
                node("Abs", [x], [f"{x}.size"]),
                node("ReduceMax", [f"{x}.size"], [f"{x}.largest"], axes=[-1]),
                node("Div", [f"{x}.largest", "int8.limit"], [f"{x}.scale"]),
                node("Div", [x, f"{x}.scale"], [f"{x}.scaled"]),
                node("QuantizeLinear", [f"{x}.scaled", "int8.one", "int8.zero"], [f"{x}.int8"]),
            ]
        factors = [f"{x}.int8", weight, "int8.one", f"{weight}.scale", "int8.zero"]
        nodes += [
            node("MatMulIntegerToFloat", factors, [f"{y}.scaled_down"], domain="com.microsoft"),
            node("Mul", [f"{y}.scaled_down", f"{x}.scale"], [y]),
        ]
    graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in added.items())
    del graph.node[:]
    graph.node.extend(nodes)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def _column_scales(weights: Vectors) -> Any:
    """Scales under which no weight exceeds 127, and no two in adjacent rows add up to more than 128 once rounded.

    An x86 CPU without VNNI adds the products of such a pair in 16 bits (VPMADDUBSW), and saturates above 255 * 128.
    Seven-bit weights would be safe too, but lose more.
    """
    pair_sums = np.add.reduceat(weights, range(0, len(weights), 2))
    largest = np.abs(np.concatenate([weights, pair_sums])).max(axis=0)
    return np.maximum(largest, 1e-9) / np.float32(127)

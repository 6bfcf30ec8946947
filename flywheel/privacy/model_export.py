"""Turns a token-classification model into the files that scrubbing loads: `python -m` this with SOURCE FOLDER.

It runs once for each model, as a process of its own, so that scrubbing never imports torch.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from transformers import AutoModelForTokenClassification, AutoTokenizer

from flywheel.privacy.name_model import DESCRIPTION_FILE, NETWORK_FILE, TOKENIZER_FILE, Network

_NAMELIKE = 0.1


def export(source: str, folder: Path) -> None:
    model = AutoModelForTokenClassification.from_pretrained(source, attn_implementation="eager").eval()
    labels = [int(number) for number, label in model.config.id2label.items() if "PER" in label.upper()]
    if not labels:
        sys.exit("it has no label for people, such as B-PER")
    tokenizer = AutoTokenizer.from_pretrained(source).backend_tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.save(str(folder / TOKENIZER_FILE))
    path = folder / NETWORK_FILE
    torch.onnx.export(
        model,
        (torch.ones(2, 8, dtype=torch.long),),
        str(path),
        input_names=["ids"],
        output_names=["logits"],
        dynamic_axes={"ids": {0: "batch", 1: "tokens"}},
        opset_version=17,
        dynamo=False,
    )
    onnx.save(_quantised(onnx.load(path)), path)
    description = {"person_labels": labels, **_vocabulary(tokenizer, Network(path, labels))}
    (folder / DESCRIPTION_FILE).write_text(json.dumps(description))


def _quantised(model: onnx.ModelProto) -> onnx.ModelProto:
    """Int8 weights, with a scale for each token's activations.

    ONNX Runtime's own quantiser takes one scale for the whole batch, which makes a sentence's result depend on
    its neighbours.
    """
    graph, node = model.graph, helper.make_node
    weights = {tensor.name: tensor for tensor in graph.initializer}
    constants = {"int8.limit": np.float32(127), "int8.zero": np.uint8(128), "int8.one": np.float32(1)}
    added: dict[str, Any] = dict(constants)
    nodes = []
    for original in graph.node:
        if original.op_type != "MatMul" or original.input[1] not in weights:
            nodes.append(original)
            continue
        (x, weight), (y,) = original.input, original.output
        if f"{weight}.scale" not in added:
            values = numpy_helper.to_array(weights[weight])
            scale = added[f"{weight}.scale"] = np.maximum(np.abs(values).max(axis=0), 1e-9) / np.float32(127)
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
    return model


def _vocabulary(tokenizer: Any, network: Network) -> dict[str, list[str]]:
    """The whole words that the model knows: those in lower case, and those that it takes for names or not."""
    pieces = {tokenizer.decode([number]).strip() for number in range(tokenizer.get_vocab_size())}
    words = sorted(
        word for word in pieces if word.isalpha() and len(tokenizer.encode(f" {word}", add_special_tokens=False)) == 1
    )
    capitalised = [word for word in words if word.istitle()]
    if not capitalised:  # an uncased vocabulary does not tell words from names
        return {"words": [], "names": [], "proper_nouns": []}
    scores = network.score([tokenizer.encode(f" {word}").ids for word in capitalised], threads=0)
    names = {word.lower() for word, score in zip(capitalised, scores, strict=True) if score[1] > _NAMELIKE}
    return {
        "words": [word for word in words if word.islower()],
        "names": sorted(names),
        "proper_nouns": [word.lower() for word in capitalised if word.lower() not in names],
    }


if __name__ == "__main__":
    export(sys.argv[1], Path(sys.argv[2]))

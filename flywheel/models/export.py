"""Writes a model's converted files. It runs as `python -m flywheel.models.export TASK NAME REVISION FOLDER`."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import torch

from flywheel.models import name_head
from flywheel.models.encoder import NETWORK_FILE, TOKENIZER_FILE, Encoder
from flywheel.models.name_model import MAX_TOKENS, VOCABULARY_FILE
from flywheel.models.quantisation import quantise

_NAME_THRESHOLD = 0.1


def export_name_model(name: str, revision: str | None, folder: Path) -> None:
    from transformers import AutoModelForTokenClassification, AutoTokenizer

    model = AutoModelForTokenClassification.from_pretrained(name, revision=revision, attn_implementation="eager")
    people = [int(number) for number, label in model.config.id2label.items() if "PER" in label.upper()]
    if not people:
        sys.exit("it has no label for people, such as B-PER")
    tokenizer = AutoTokenizer.from_pretrained(name, revision=revision).backend_tokenizer
    _write(model, lambda ids: model(ids).logits.softmax(-1)[..., people].sum(-1), tokenizer, folder)
    (folder / VOCABULARY_FILE).write_text(json.dumps(_vocabulary(tokenizer, Encoder(folder, MAX_TOKENS))))


def export_multilingual_model(name: str, revision: str | None, folder: Path) -> None:
    """Multilingual BERT gets our head. Any other model must have its own."""
    from transformers import AutoConfig, AutoTokenizer

    config = AutoConfig.from_pretrained(name, revision=revision)
    if config.vocab_size != name_head.VOCABULARY_SIZE or config.architectures != ["BertForMaskedLM"]:
        export_name_model(name, revision, folder)
        return
    layers, head = name_head.lower_layers(name, revision), name_head.fitted_head()
    layers.embeddings.word_embeddings = _Int8Embedding(layers.embeddings.word_embeddings.weight.detach())
    tokenizer = AutoTokenizer.from_pretrained(name, revision=revision).backend_tokenizer

    def score(ids: Any) -> Any:
        return head(layers(ids).last_hidden_state.transpose(1, 2))[:, 0].sigmoid()

    _write(torch.nn.ModuleList([layers, head]), score, tokenizer, folder)
    words = [word for word in sorted(tokenizer.get_vocab()) if word.isalpha()]
    vocabulary = {
        "words": [word for word in words if word.islower()],
        "names": [],
        "proper_nouns": [word.lower() for word in words if word.istitle()],
    }
    (folder / VOCABULARY_FILE).write_text(json.dumps(vocabulary))


class _Int8Embedding(torch.nn.Module):  # type: ignore[misc]
    """The words of a hundred languages take 370 MB as floats."""

    def __init__(self, weights: Any) -> None:
        super().__init__()
        self.register_buffer("scales", weights.abs().amax(1, keepdim=True) / 127)
        self.register_buffer("table", (weights / self.scales).round().to(torch.int8))

    def forward(self, ids: Any) -> Any:
        return self.table[ids].float() * self.scales[ids]


def export_embedding_model(name: str, revision: str | None, folder: Path) -> None:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(name, revision=revision, device="cpu", model_kwargs={"attn_implementation": "eager"})
    transformer, *rest = model
    pooling = torch.nn.Sequential(*rest).double()  # in float32, rounding would depend on the batch's size

    def embed(ids: Any) -> Any:
        features = transformer({"input_ids": ids, "attention_mask": torch.ones_like(ids)})
        features["token_embeddings"] = features["token_embeddings"].double()
        return pooling(features)["sentence_embedding"].float()

    _write(model, embed, model.tokenizer.backend_tokenizer, folder)


def _write(model: Any, forward: Callable[[Any], Any], tokenizer: Any, folder: Path) -> None:
    """`forward` takes a batch of token ids with no padding."""
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.save(str(folder / TOKENIZER_FILE))
    network = torch.nn.ModuleList([model]).eval()
    network.forward = forward
    path, axes = folder / NETWORK_FILE, {"input_ids": {0: "batch", 1: "tokens"}}
    example = torch.tensor([tokenizer.encode("A sentence to trace the model with.").ids] * 2)
    torch.onnx.export(
        network, (example,), str(path), input_names=list(axes), dynamic_axes=axes, opset_version=17, dynamo=False
    )
    converted = onnx.load(path)
    quantise(converted)
    onnx.save(converted, path)


def _vocabulary(tokenizer: Any, encoder: Encoder) -> dict[str, list[str]]:
    """The whole words that the model knows: those in lower case, and those that it takes for names or not."""
    pieces = {tokenizer.decode([number]).strip() for number in range(tokenizer.get_vocab_size())}
    words = sorted(
        word for word in pieces if word.isalpha() and len(tokenizer.encode(f" {word}", add_special_tokens=False)) == 1
    )
    capitalised = [word for word in words if word.istitle()]
    if not capitalised:  # an uncased vocabulary does not tell words from names
        return {"words": [], "names": [], "proper_nouns": []}
    scores = encoder.run([tokenizer.encode(f" {word}").ids for word in capitalised], "Reading the vocabulary")
    names = {word.lower() for word, score in zip(capitalised, scores, strict=True) if score[1] > _NAME_THRESHOLD}
    return {
        "words": [word for word in words if word.islower()],
        "names": sorted(names),
        "proper_nouns": [word.lower() for word in capitalised if word.lower() not in names],
    }


if __name__ == "__main__":
    task, name, revision, folder = sys.argv[1:]
    exports = {
        "name": export_name_model,
        "multilingual": export_multilingual_model,
        "embedding": export_embedding_model,
    }
    exports[task](name, revision or None, Path(folder))

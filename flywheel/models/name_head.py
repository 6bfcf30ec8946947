"""The multilingual name model: the lower layers of multilingual BERT, unchanged, under a small head of our own.

The openly licensed taggers for many languages are several times the size. Only conversion and fitting import this.
"""

import json
from pathlib import Path
from typing import Any

import torch

from flywheel.models.sources import NAME_HEAD_FILE

LAYERS = 6
VOCABULARY_SIZE = 119_547
_WIDTH, _HIDDEN = 768, 32


def new_head() -> Any:
    """From each token's vector, and its neighbours', to the log-odds that it is part of a name."""
    layers = torch.nn.Conv1d(_WIDTH, _HIDDEN, 1), torch.nn.ReLU(), torch.nn.Conv1d(_HIDDEN, 1, 3, padding=1)
    return torch.nn.Sequential(*layers)


def fitted_head(path: Path = NAME_HEAD_FILE) -> Any:
    head = new_head()
    head.load_state_dict({name: torch.tensor(values) for name, values in json.loads(path.read_bytes()).items()})
    return head


def lower_layers(name: str, revision: str | None) -> Any:
    from transformers import BertModel

    return BertModel.from_pretrained(
        name, revision=revision, num_hidden_layers=LAYERS, add_pooling_layer=False, attn_implementation="eager"
    ).eval()

import shutil

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from benchmarks.default_models import embedding_model, name_model
from flywheel.core.errors import UnavailableError
from flywheel.models.embedder import Embedder, load_embedder
from flywheel.models.encoder import NETWORK_FILE, TOKENIZER_FILE
from flywheel.models.name_model import load_name_model
from flywheel.models.sources import model_source
from flywheel.workspace import Workspace

SENTENCES = [f"{name} went to the bank." for name in ("Anna", "Paris", "Nobody", "John", "Rain")]


@pytest.mark.parametrize("model", [name_model, embedding_model])
def test_no_product_can_saturate_on_a_cpu_without_vnni(model):
    tensors = map(numpy_helper.to_array, onnx.load(model() / NETWORK_FILE).graph.initializer)
    matrices = [tensor.astype(np.int32) for tensor in tensors if tensor.dtype == np.int8]
    assert len(matrices) >= 36
    assert max(255 * np.abs(matrix[0::2] + matrix[1::2]).max() for matrix in matrices) < 2**15


def test_a_sentences_scores_do_not_depend_on_its_batch():
    model = load_name_model(name_model())
    assert model.score(SENTENCES, 2) == [model.score([sentence], 1)[0] for sentence in SENTENCES]


def test_a_texts_vector_does_not_depend_on_its_batch():
    embed = load_embedder(embedding_model()).embed
    assert embed(SENTENCES).tolist() == [embed([sentence])[0].tolist() for sentence in SENTENCES]


def test_a_damaged_model_is_named(tmp_path):
    shutil.copy(embedding_model() / TOKENIZER_FILE, tmp_path)
    (tmp_path / NETWORK_FILE).write_bytes(b"cut short")
    with pytest.raises(UnavailableError, match=f"{tmp_path} is damaged"):
        Embedder(tmp_path)


def test_the_default_models_are_pinned_to_commits(workspace):
    assert len(workspace.name_model.revision) == len(workspace.embedding_model.revision) == 40


def test_another_revision_is_another_model(tmp_path):
    sources = [model_source(f"acme/encoder{suffix}", tmp_path) for suffix in ("", "@v1", "@v2")]
    assert [source.revision for source in sources] == ["main", "v1", "v2"]
    assert len({source.key for source in sources}) == 3


def test_a_relative_folder_is_in_the_workspace_and_a_changed_one_is_another_model(workspace):
    pooling = workspace.home / "encoder" / "1_Pooling" / "config.json"
    pooling.parent.mkdir(parents=True)
    pooling.write_text("{}")
    workspace.settings_path.write_text('[labelling]\nembedding_model = "encoder"')
    before = Workspace().embedding_model
    assert before.name == str(workspace.home / "encoder")
    pooling.write_text('{"pooling_mode_cls_token": true}')
    assert Workspace().embedding_model.key != before.key

import pytest
from huggingface_hub import snapshot_download

from flywheel.core.errors import UnavailableError
from flywheel.models.similarity import cosine_similarity
from flywheel.models.sources import model_source
from flywheel.settings.regression import RegressionSettings


def test_a_folder_gives_the_same_similarity_as_the_hub(tmp_path):
    hub = model_source(RegressionSettings().similarity_model, tmp_path)
    texts = "how to reset my password", "password reset instructions"
    similarity = cosine_similarity(hub, *texts)
    (tmp_path / "copy").symlink_to(snapshot_download(hub.name, revision=hub.revision, allow_patterns="tokenizer.json"))
    assert 0.8 < cosine_similarity(model_source("copy", tmp_path), *texts) == similarity < 0.99


def test_a_folder_without_the_model_says_what_it_needs(tmp_path):
    with pytest.raises(UnavailableError, match=r"similarity_model to a folder with onnx/model\.onnx"):
        cosine_similarity(model_source(".", tmp_path), "one", "two")

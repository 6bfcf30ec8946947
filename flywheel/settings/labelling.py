from pydantic import Field

from flywheel.core.section import Section


class LabellingSettings(Section):
    """Pre-labels and clusters. The workspace may also hold taxonomy.yaml, policy.yaml and rules/*.py."""

    embedding_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    """A sentence-transformers model: NAME, NAME@REVISION or a folder. The shipped weights fit the default one."""
    max_accepted_error: float = Field(default=0.05, ge=0, lt=0.5)
    """The model's confident labels are accepted once audits show that at most this share is wrong. 0 accepts none."""

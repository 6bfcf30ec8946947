import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from flywheel.core.section import Section

ENGLISH_MODEL = "dslim/distilbert-NER"


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


class Recognizer(Section):
    type: str = Field(pattern=r"^[A-Z][A-Z0-9_]*$")
    pattern: Annotated[str, Field(min_length=1), AfterValidator(_compiles)]


class FieldRule(Section):
    tool: str = "*"
    path: str = Field(min_length=1)
    action: Literal["keep", "scrub"]


class PrivacySettings(Section):
    """What is scrubbed, and how long data is kept."""

    name_model: str = Field(default=ENGLISH_MODEL, min_length=1)
    """The token-classification model that finds names: a Hugging Face id, or a folder (relative to the workspace)."""
    multilingual_model: str = Field(default="google-bert/bert-base-multilingual-cased", min_length=1)
    """The same for text that is not English. It is fetched when such text first comes."""
    language: str = Field(default="en", pattern=r"^[a-z]{2,3}$")
    """The language of a `name_model` of your own. With any but "en", that model reads every sentence."""
    recognizers: list[Recognizer] = Field(
        default=[], examples=[[{"type": "MEMBER_NUMBER", "pattern": r"\bMBR-(?P<value>\d{8})\b"}]]
    )
    """More identifiers to find, as regular expressions. A group named `value` narrows what is replaced."""
    presidio_recognizers: list[str] = Field(default=[], examples=[["UkNhsRecognizer", "recognizers.yaml"]])
    """More Presidio recognizers: a predefined one's class name, `module:name`, or a YAML file of Presidio's."""
    fields: list[FieldRule] = Field(
        default=[], examples=[[{"tool": "search_*", "path": "results.*.author", "action": "keep"}]]
    )
    """Fields of arguments and results to always keep or always scrub. The first rule that matches wins."""
    retention_days: int | None = Field(default=None, gt=0, examples=[90])
    """Erase a conversation, with its labels and cases, this long after its last step."""
    threads: int = Field(default=0, ge=0)
    """How many cores the name model may use, 0 for all."""

"""Files that come with the benchmarks but hold no cases, so that a refusal can say what they are."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flywheel.core.yaml_records import records
from flywheel.regression.cases import Case
from flywheel.regression.importing import NoCasesError

from .rows import has_fields

_TOOLS = "holds tool definitions, not cases. Give it as --tools"
_API_BANK_PROMPTS = "holds prompts with tools and answers written into their text. For API-Bank, import the dialogues"
_BY_FIELDS = {
    "gold_tools predict_tools": "holds a model's predictions, and no tools. Score it with `flywheel score`",
    "accuracy total_count": "is a BFCL score file, which grades one model's replies. Import the question file",
    "id result": "is a BFCL result file, which holds one model's replies. Import the question file",
    "id ground_truth": "holds BFCL's possible answers. They are read with the question file in the folder above",
    "question function": "holds BFCL questions with no ids or answers, as its category chatable does",
    "parallel multiple": "lists the ids of BFCL's category format_sensitivity. Import the categories that it names",
    "api_list query": "is a ToolBench instruction file, whose queries have no calls to expect. Import the answer files",
    "api_list": "describes a ToolBench tool, and has no query. Import the answer files",
    "conversations": "holds ShareGPT-style conversations, such as APIGen-MT's, which are not supported",
    "instruction input expected_output": _API_BANK_PROMPTS,
    "instruction input output": _API_BANK_PROMPTS,
    "messages": "holds chat rows that expect nothing. Add ground_truth or expect, or load them with `flywheel ingest`",
    "type function": _TOOLS,
    "name parameters": _TOOLS,
    "name input_schema": _TOOLS,
    "name inputSchema": _TOOLS,
}


def _reason(first: Any) -> str | None:
    if isinstance(first, dict) and list(first) == ["tools"]:
        return _TOOLS
    return next((reason for fields, reason in _BY_FIELDS.items() if has_fields(first, *fields.split())), None)


class NotCases:
    title = ""

    def recognises(self, path: Path, first: Any) -> bool:
        return _reason(first) is not None

    def read(self, path: Path) -> Iterator[tuple[str, Case]]:
        raise NoCasesError(f"{path}: {_reason(next(records(path))[1])}.")

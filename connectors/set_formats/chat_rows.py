"""Chat rows that say what is expected, as BFCL's `ground_truth` or as Flywheel's own `expect`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.section import validated
from flywheel.core.yaml_records import records
from flywheel.regression.cases import Case
from flywheel.scoring.predictions import expectation_in, is_graded_chat_row, last_step

_NO_REPLY_YET = {"role": "assistant", "content": "?"}


class GradedChatRows:
    title = "chat rows with ground_truth or expect"

    def recognises(self, path: Path, first: Any) -> bool:
        return is_graded_chat_row(first)

    def read(self, path: Path) -> Iterator[tuple[str, Case]]:
        for number, (place, row) in enumerate(records(path), start=1):
            if not is_graded_chat_row(row) or not isinstance(row["messages"], list) or not row["messages"]:
                raise FlywheelError(f"{place}: a case needs a list of messages, and ground_truth or expect. Add them.")
            last = row["messages"][-1]
            is_answered = isinstance(last, dict) and last.get("role") == "assistant"
            step = last_step(row if is_answered else row | {"messages": [*row["messages"], _NO_REPLY_YET]}, place)
            if not step.messages or not step.tools:
                raise FlywheelError(f"{place}: a case needs a question in messages, and tools. Add them.")
            id = str(row.get("id", number))
            fields = {
                "id": id,
                "conversation_id": str(row.get("conversation_id", id)),
                "provenance": {"origin": "chat rows", "source_id": id},
                "expect": expectation_in(row, place),
                "messages": step.messages,
                "tools": step.tools,
                **{name: row[name] for name in ("critical", "clock") if row.get(name) is not None},
            }
            yield place, validated(Case, fields, place)

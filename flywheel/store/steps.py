"""Writing scrubbed steps, and reading them back by conversation."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from flywheel.core.clock import is_plausible, now
from flywheel.core.messages import Call, Message, ToolResult, parse_tools
from flywheel.records import Gap, Step, Usage
from flywheel.store.contents import ContentBatch, delete_unused_contents, encode, read_contents
from flywheel.store.database import (
    Connection,
    Store,
    column,
    delete_rows,
    dict_rows,
    from_column,
    given,
    insert_rows,
    rows_for,
    scalar,
    to_column,
)
from flywheel.store.lookups import matching

_TEXT_FIELDS = ("source_id", "model", "trace_id", "producer", "service", "prompt_version", "agent", "user_id")
_NUMBER_FIELDS = ("duration_ms", "feedback", "probability", "conversation_probability")


@dataclass(slots=True)
class _Pending:
    row: dict[str, Any]
    messages: list[bytes]
    tools: bytes | None
    output: bytes


class StepBatch:
    """Scrubbed steps, encoded before the store is locked. A step replaces a stored one with the same id."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self._contents = ContentBatch()
        self._pending = {step.id: self._encode(step) for step in steps}

    def _encode(self, step: Step) -> _Pending:
        add = self._contents.add
        usage = step.usage or Usage()
        row: dict[str, Any] = {
            "step_id": step.id,
            "conversation_id": step.conversation_id,
            "position": step.index,
            "message_count": len(step.messages),
            "tool_names": [_storable(call.name) for call in step.calls],
            "has_tool_error": any(call.result and call.result.is_error for call in step.calls),
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "gaps": [gap.value for gap in step.gaps],
            "started_at": to_column(step.started_at),
            "metadata": encode(step.metadata).decode() if step.metadata else None,
            **{name: _storable(getattr(step, name)) for name in _TEXT_FIELDS},
            **{name: None if (number := getattr(step, name)) is None else float(number) for name in _NUMBER_FIELDS},
        }
        messages = [add(message.json) for message in step.messages]
        tools = None if step.tools is None else add(step.tools)
        output = add({"text": step.text, "calls": [call_to_json(call) for call in step.calls]})
        # Without an agent, the digest is the one that 0.1.0 gave the step.
        said = {name: value for name, value in row.items() if name != "agent" or value}
        row["digest"] = _number(repr(said).encode(), tools or b"", output, *messages)
        return _Pending(row, messages, tools, output)

    def store(self, connection: Connection) -> int:
        """Write the steps that are new or changed, and say how many they were."""
        query = "SELECT step_id, digest, stored_at FROM steps SEMI JOIN wanted USING (step_id)"
        stored = rows_for(connection, query, step_id=self._pending)
        digests = {step_id: digest for step_id, digest, _ in stored}
        changed = [item for step_id, item in self._pending.items() if digests.get(step_id) != item.row["digest"]]
        if not changed:
            return 0
        first_stored = {step_id: time for step_id, _, time in stored}
        ids, time = self._contents.store(connection), to_column(now())
        revision = scalar(connection, "SELECT nextval('revisions')")
        for item in changed:
            stored_at = first_stored.get(item.row["step_id"], time)
            started_at = from_column(item.row["started_at"])
            has_wrong_clock = started_at is not None and not is_plausible(started_at)
            item.row |= {
                "tools": ids[item.tools] if item.tools else None,
                "output": ids[item.output],
                "stored_at": stored_at,
                "time": stored_at if has_wrong_clock else item.row["started_at"] or stored_at,
                "has_wrong_clock": has_wrong_clock,
                "revision": revision,
            }
        _store_threads(connection, changed, ids)
        replaced = [item.row["step_id"] for item in changed if item.row["step_id"] in digests]
        if replaced:
            delete_rows(connection, "steps", "step_id", replaced)
        insert_rows(connection, "steps", [item.row for item in changed])
        if replaced:
            delete_unused_threads(connection)
        return len(changed)


def _store_threads(connection: Connection, steps: list[_Pending], ids: dict[bytes, int]) -> None:
    """Give each step the thread that its messages are a prefix of."""
    thread_of_prefix: dict[int, int] = {}
    threads = []
    for step in sorted(steps, key=lambda step: -len(step.messages)):
        conversation_id = step.row["conversation_id"]
        prefix = hashlib.sha256(conversation_id.encode())
        thread = _number(conversation_id.encode(), *step.messages)
        if thread not in thread_of_prefix:
            messages = [ids[message] for message in step.messages]
            threads.append({"conversation_id": conversation_id, "thread": thread, "messages": messages})
            thread_of_prefix[thread] = thread
            for message in step.messages:
                prefix.update(message)
                thread_of_prefix.setdefault(int.from_bytes(prefix.digest()[:8], signed=True), thread)
        step.row["thread"] = thread_of_prefix[thread]
    with given(connection, "wanted", thread=[thread["thread"] for thread in threads]):
        known = set(column(connection, "SELECT thread FROM threads SEMI JOIN wanted USING (thread)"))
    insert_rows(connection, "threads", [thread for thread in threads if thread["thread"] not in known])


def set_probabilities(connection: Connection, steps: Mapping[str, Step]) -> None:
    """Give the stored steps with these ids the sampling probabilities of these copies."""
    connection.executemany(
        """UPDATE steps SET probability = ?, conversation_probability = ?, revision = nextval('revisions')
           WHERE step_id = ?""",
        [(step.probability, step.conversation_probability, step_id) for step_id, step in steps.items()],
    )


def delete_steps(connection: Connection, step_ids: Collection[str]) -> None:
    """Take steps back, with their pre-labels. Their bytes stay in the file until an erasure rewrites it."""
    query = """UPDATE examinations SET recipe = ''  -- so that the rest of the conversation is scored again
               WHERE conversation_id IN (SELECT conversation_id FROM steps SEMI JOIN wanted USING (step_id))"""
    rows_for(connection, query, step_id=step_ids)
    if delete_rows(connection, "steps", "step_id", step_ids):
        for table in ("prelabels", "examinations", "detections"):
            delete_rows(connection, table, "step_id", step_ids)
        connection.execute("DELETE FROM embeddings WHERE conversation_id NOT IN (SELECT conversation_id FROM steps)")
        delete_unused_threads(connection)
        delete_unused_contents(connection)


def delete_unused_threads(connection: Connection) -> None:
    connection.execute("DELETE FROM threads WHERE thread NOT IN (SELECT thread FROM steps)")


def _number(*parts: bytes) -> int:
    return int.from_bytes(hashlib.sha256(b"".join(parts)).digest()[:8], signed=True)


def _storable(text: str | None) -> str | None:
    return text and text.encode(errors="replace").decode()


def call_to_json(call: Call) -> dict[str, Any]:
    result = call.result and {"content": call.result.content, "is_error": call.result.is_error}
    return {"id": call.id, "name": call.name, "arguments": call.arguments, "result": result}


def call_from_json(call: dict[str, Any]) -> Call:
    result = call.get("result")
    return Call(call["name"], call["arguments"], call.get("id", ""), ToolResult(**result) if result else None)


def calls_to_column(calls: Iterable[Call]) -> str:
    return encode([call_to_json(call) for call in calls]).decode()


def calls_from_column(text: str) -> tuple[Call, ...]:
    return tuple(map(call_from_json, json.loads(text)))


def read_conversations(connection: Connection, conversation_ids: Collection[str]) -> dict[str, list[Step]]:
    """Each stored conversation's steps, in order. Equal messages and tool lists are one shared object."""
    with given(connection, "wanted", conversation_id=list(conversation_ids)):
        own_steps, own_threads = matching("steps", "conversation_id"), matching("threads", "conversation_id")
        rows = dict_rows(connection, f"FROM {own_steps} ORDER BY started_at, position, step_id")
        thread_ids = dict(connection.execute(f"SELECT thread, messages FROM {own_threads}").fetchall())
    message_ids = {number for numbers in thread_ids.values() for number in numbers}
    tool_ids = {row["tools"] for row in rows} - {None}
    contents = read_contents(connection, message_ids | tool_ids | {row["output"] for row in rows})
    messages = {number: Message.from_json(contents[number]) for number in message_ids}
    tool_lists = {number: parse_tools(contents[number]) for number in tool_ids}
    threads = {thread: [messages[number] for number in numbers] for thread, numbers in thread_ids.items()}
    conversations: dict[str, list[Step]] = defaultdict(list)
    for row in rows:
        steps, output = conversations[row["conversation_id"]], contents[row["output"]]
        tokens = row["input_tokens"], row["output_tokens"]
        steps.append(
            Step(
                id=row["step_id"],
                conversation_id=row["conversation_id"],
                index=len(steps),
                messages=threads[row["thread"]][: row["message_count"]],
                tools=tool_lists.get(row["tools"]),
                text=output["text"],
                calls=tuple(map(call_from_json, output["calls"])),
                usage=None if tokens == (None, None) else Usage(*tokens),
                gaps=tuple(map(Gap, row["gaps"])),
                started_at=from_column(row["started_at"]),
                stored_at=from_column(row["stored_at"]),
                metadata=json.loads(row["metadata"] or "{}"),
                **{name: row[name] for name in _TEXT_FIELDS + _NUMBER_FIELDS},
            )
        )
    return dict(conversations)


def stored_among(connection: Connection, step_ids: Collection[str]) -> set[str]:
    with given(connection, "wanted", step_id=list(step_ids)):
        return set(column(connection, "FROM wanted SEMI JOIN steps USING (step_id)"))


def read_steps(connection: Connection, step_ids: Collection[str]) -> dict[str, Step]:
    with given(connection, "wanted", step_id=list(step_ids)):
        found = column(connection, "SELECT DISTINCT conversation_id FROM steps SEMI JOIN wanted USING (step_id)")
    wanted = set(step_ids)
    conversations = read_conversations(connection, found)
    return {step.id: step for steps in conversations.values() for step in steps if step.id in wanted}


def conversation_batches(
    store: Store, conversation_ids: Collection[str] | None = None, steps_per_batch: int = 2000
) -> Iterator[list[list[Step]]]:
    """Whole conversations in order of arrival, a batch at a time. The store is free between batches."""
    with store.reading() as connection:
        query = "SELECT conversation_id, count(*) FROM steps {} GROUP BY 1 ORDER BY min(revision), min(steps.rowid)"
        if conversation_ids is None:
            sizes = connection.execute(query.format("")).fetchall()
        else:
            query = query.format("SEMI JOIN wanted USING (conversation_id)")
            sizes = rows_for(connection, query, conversation_id=conversation_ids)
    batches: dict[int, list[str]] = defaultdict(list)
    total = 0
    for conversation_id, size in sizes:
        batches[total // steps_per_batch].append(conversation_id)
        total += size
    for batch in batches.values():
        with store.reading() as connection:
            conversations = read_conversations(connection, batch)
        yield [conversations[conversation_id] for conversation_id in batch if conversation_id in conversations]

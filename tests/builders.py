"""Small records for tests."""

import json
import socket

from flywheel.core.messages import Call, Message, Tool, ToolResult
from flywheel.records import Step
from flywheel.store.steps import StepBatch
from flywheel.workspace import Workspace


def tool(name, description="", required=None, **properties):
    """A property is a JSON Schema, or just its type. All are required unless `required` says which."""
    schemas = {key: {"type": value} if isinstance(value, str) else value for key, value in properties.items()}
    parameters = {"type": "object", "properties": schemas, "required": list(schemas if required is None else required)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def call(name, /, result=None, is_error=False, **arguments):
    return Call(name, json.dumps(arguments), f"call_{name}", None if result is None else ToolResult(result, is_error))


GET_ORDER = tool("get_order", "Look up an order by its id.", order_id="string")
REFUND_ORDER = tool(
    "refund_order",
    "Refund an order.",
    order_id="string",
    amount="number",
    reason={"type": "string", "enum": ["damaged", "late", "other"]},
)


def step(id="step-1", request="Where is order A-1042?", **fields):
    defaults = {
        "conversation_id": f"conversation-of-{id}",
        "model": "test-model",
        "messages": [{"role": "user", "content": request}],
        "tools": [GET_ORDER, REFUND_ORDER],
        "calls": (call("get_order", order_id="A-1042"),),
    }
    return Step(id=id, **parsed(defaults | fields))


def parsed(fields):
    """The fields of a step, whose messages and tools may be given as JSON."""
    for name, kind in (("messages", Message), ("tools", Tool)):
        if items := fields.get(name):
            fields = fields | {name: [kind.from_json(item) if isinstance(item, dict) else item for item in items]}
    return fields


def configured(workspace, toml):
    """The same workspace with other settings."""
    workspace.settings_path.write_text(toml)
    return Workspace(workspace.home)


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def write_steps(store, steps):
    """Store steps as they are, unscrubbed."""
    batch = StepBatch(steps)
    with store.writing() as connection:
        return batch.store(connection)

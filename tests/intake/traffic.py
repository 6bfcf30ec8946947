"""Small OTLP requests, in JSON and in protobuf."""

import base64
import hashlib
import json

from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from flywheel.intake.accepting import accept
from flywheel.intake.chunks import Contents
from flywheel.spans.otlp_json import logs_from_json, spans_from_json
from flywheel.store.steps import conversation_batches
from tests.builders import GET_ORDER

_KINDS = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}
START = 1_790_000_000 * 10**9


def hex_id(name, digits):
    return hashlib.sha256(name.encode()).hexdigest()[:digits]


def pairs(values):
    return [{"key": key, "value": {_KINDS[type(value)]: value}} for key, value in values.items() if value is not None]


def span(trace, name, attributes=(), *, second=0, conversation=None, user=None, consent=None, **fields):
    identity = {"flywheel.conversation.id": conversation, "flywheel.user.id": user, "flywheel.consent": consent}
    return {
        "traceId": hex_id(trace, 32),
        "spanId": hex_id(f"{trace}/{name}", 16),
        "parentSpanId": "" if name == "root" else hex_id(f"{trace}/root", 16),
        "name": name,
        "startTimeUnixNano": str(START + second * 10**9),
        "endTimeUnixNano": str(START + (second + (60 if name == "root" else 1)) * 10**9),
        "attributes": pairs(identity | dict(attributes)),
        **fields,
    }


def model_span(trace, request="Where is order A-1042?", *, name="chat", tool="get_order", attributes=(), **options):
    call = {"type": "tool_call", "id": f"call_{trace}", "name": tool, "arguments": {"order_id": "A-1042"}}
    content = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "test-model",
        "gen_ai.input.messages": json.dumps([{"role": "user", "parts": [{"type": "text", "content": request}]}]),
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": [call]}]),
        "gen_ai.tool.definitions": json.dumps([GET_ORDER]),
    }
    return span(trace, name, content | dict(attributes), **options)


def tool_span(trace, result="shipped", *, is_error=False, **options):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "get_order",
        "gen_ai.tool.call.id": f"call_{trace}",
        "gen_ai.tool.call.result": result,
    }
    return span(trace, "execute_tool", attributes, second=2, status={"code": 2 * is_error}, **options)


def bare_model_span(trace):
    return span(trace, "chat", {"gen_ai.operation.name": "chat", "gen_ai.request.model": "test-model"})


def message_log(trace, content):
    return {
        "traceId": hex_id(trace, 32),
        "spanId": hex_id(f"{trace}/chat", 16),
        "timeUnixNano": str(START),
        "eventName": "gen_ai.user.message",
        "body": {"kvlistValue": {"values": pairs({"content": content})}},
    }


def traces(*spans, resource=(), scope="test"):
    scoped = {"scope": {"name": scope}, "spans": spans}
    return {"resourceSpans": [{"resource": {"attributes": pairs(dict(resource))}, "scopeSpans": [scoped]}]}


def logs(*records):
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


def protobuf(request):
    def with_base64_ids(fields):
        return {k: base64.b64encode(bytes.fromhex(v)).decode() if k.endswith("Id") else v for k, v in fields.items()}

    message = ExportLogsServiceRequest() if "resourceLogs" in request else ExportTraceServiceRequest()
    fields = json.loads(json.dumps(request), object_hook=with_base64_ids)
    return json_format.ParseDict(fields, message).SerializeToString()


def receive(workspace, request, *, is_trusted=True):
    """What the receiver does with a request, without the network."""
    request = json.loads(json.dumps(request))
    with workspace.open_spool() as spool:
        return accept(
            workspace,
            spool,
            Contents(spans_from_json(request), logs_from_json(request)),
            is_trusted=is_trusted,
        )


def stored(workspace):
    return [step for batch in conversation_batches(workspace.store) for steps in batch for step in steps]


def chunks(workspace):
    """Each chunk's state and its encrypted body."""
    with workspace.open_spool() as spool, spool.transaction():
        return spool.rows("SELECT state, sealed FROM parcels JOIN bodies ON parcel = id")


def bytes_on_disk(workspace):
    return b"".join(path.read_bytes() for path in workspace.home.rglob("*") if path.is_file())


def age(workspace, seconds):
    with workspace.open_spool() as spool, spool.transaction():
        spool.rows("UPDATE parcels SET since = since - ?", seconds)

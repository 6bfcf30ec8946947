"""What the SDK says it has dropped or refused. The totals ride on a resource, which may have no spans."""

import json
import re

from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.resource.v1.resource_pb2 import Resource

from flywheel.access.keys import Key
from flywheel.core.attributes import SDK_COUNT_PREFIX, SDK_ID

_COUNT = re.compile(re.escape(SDK_COUNT_PREFIX) + "([a-z_]{1,48})")


def sdk_counts(key: Key, body: bytes, is_json: bool) -> dict[tuple[str, str], int]:
    """Totals by sender and name, from a trace request that is known to be valid."""
    if SDK_ID.encode() not in body:
        return {}
    if is_json:
        resources = [
            json_format.ParseDict(group.get("resource") or {}, Resource(), ignore_unknown_fields=True)
            for group in json.loads(body).get("resourceSpans") or []
        ]
    else:
        resources = [group.resource for group in ExportTraceServiceRequest.FromString(body).resource_spans]
    totals: dict[tuple[str, str], int] = {}
    for resource in resources:
        values = {pair.key: pair.value for pair in resource.attributes}
        if SDK_ID in values:
            sender = key.pseudonym("sdk", values[SDK_ID].string_value)
            for attribute, value in values.items():
                if (name := _COUNT.fullmatch(attribute)) and value.int_value > totals.get((sender, name[1]), 0):
                    totals[sender, name[1]] = value.int_value
    return totals

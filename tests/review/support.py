"""Stores in a known state, and Argilla as an annotator's browser would call it."""

import json
from dataclasses import asdict

from flywheel.core.clock import now
from flywheel.core.messages import Message
from flywheel.records import Finding, Label
from flywheel.review.reviewer import open_reviewer
from flywheel.store.database import insert_rows, to_column
from flywheel.store.labels import current_labels
from tests.builders import call, configured, step, write_steps

WRONG_ID = Finding("wrong_value", "order_id does not occur in the conversation", "grounding")


def drawn(workspace, steps, *, suspects=(), audits=(), double_share=0, whole=False):
    """The workspace with these steps stored, pre-labelled and picked, by a draw of steps or of whole conversations."""
    write_steps(workspace.store, steps)
    prelabels = [
        {
            "step_id": step.id,
            "p_error": 0.9 if step.id in suspects else 0.1,
            "findings": json.dumps([asdict(WRONG_ID)] if step.id in suspects else []),
            "error_class": "wrong_value" if step.id in suspects else None,
            "cluster_id": "ids" if step.id in suspects else "plain",
        }
        for step in steps
    ]
    chances = {"probability": 0.5, "audit_probability": 0.1}
    picks = [
        {"draw_id": 1, "position": place, "step_id": step.id, "is_audit": step.id in audits} | chances
        for place, step in enumerate(steps)
    ]
    with workspace.store.writing() as connection:
        insert_rows(connection, "prelabels", prelabels)
        insert_rows(connection, "picks", picks)
        if whole:
            times = dict.fromkeys(("created_at", "since", "stored_by"), to_column(now()))
            draw = {"draw_id": 1, "unit": "conversations", "budget": 1, "audit_level": 1.0, "last_label": 0}
            insert_rows(connection, "draws", [draw | times])
    return configured(workspace, f"[review]\nport = 0\ndouble_share = {double_share}")


def conversation(name="chat", length=3, request="Where is order A-1042?"):
    """Steps name-1, name-2 and so on. Each looks up an order that the user has just named."""
    messages, steps = [{"role": "system", "content": "Get an order only when the user gives its id."}], []
    for number in range(1, length + 1):
        messages = [*messages, {"role": "user", "content": request if number == 1 else f"And order B-{number}?"}]
        made = call("get_order", f"parcel {number} has shipped", order_id=f"B-{number}")
        steps.append(step(f"{name}-{number}", conversation_id=name, index=number, messages=messages, calls=(made,)))
        messages = [*messages, Message.of("assistant", None, [made]), Message.of_result(made.id, made.result.content)]
    return steps


def said(step_id, verdict, author="ana", **fields):
    return Label(step_id=step_id, verdict=verdict, source="person", author=author, **fields)


def standing(workspace):
    with workspace.store.reading() as connection:
        return current_labels(connection)


def verdicts(workspace):
    return {step_id: label.verdict for step_id, label in standing(workspace).items()}


def dataset_id(api, queue="review"):
    [dataset] = [item for item in api.items("/me/datasets") if item["name"].startswith(f"{queue} (")]
    return dataset["id"]


def shown(api, queue="review"):
    """The queue's records by key, as Argilla has them."""
    records = api.items(f"/datasets/{dataset_id(api, queue)}/records?include=responses,suggestions")
    return {record["external_id"]: record for record in records}


def as_user(api, workspace, name):
    """Headers that sign in as an annotator."""
    if all(user["username"] != name for user in api.items("/users")):
        open_reviewer(workspace).add_annotator(name)
    return {"X-Argilla-Api-Key": next(user["api_key"] for user in api.items("/users") if user["username"] == name)}


def respond(api, workspace, record, name="ana", status="submitted", **values):
    item = {"record_id": record["id"], "status": status, "values": {key: {"value": v} for key, v in values.items()}}
    reply = api.call("POST", "/me/responses/bulk", {"items": [item]}, headers=as_user(api, workspace, name))
    assert reply["items"][0]["error"] is None

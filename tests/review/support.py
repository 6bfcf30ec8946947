"""Stores in a known state, and Argilla as an annotator's browser would call it."""

import json
from dataclasses import asdict

from flywheel.records import Finding, Label
from flywheel.review.reviewer import open_reviewer
from flywheel.store.database import insert_rows
from flywheel.store.labels import current_labels
from tests.builders import configured, write_steps

WRONG_ID = Finding("wrong_value", "order_id does not occur in the conversation", "grounding")


def drawn(workspace, steps, *, suspects=(), audits=(), double_share=0):
    """The workspace with these steps stored, pre-labelled and picked."""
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
    return configured(workspace, f"[review]\nport = 0\ndouble_share = {double_share}")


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

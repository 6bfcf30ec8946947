"""Drafts of business rules. Each is tied to a conversation that had its prompt, and is erased with it."""

from collections.abc import Collection, Mapping

from flywheel.core.business_rules import BusinessRule
from flywheel.store.database import Connection, delete_rows, insert_rows, scalar


def read_drafts(connection: Connection) -> dict[str, BusinessRule]:
    rows = connection.execute("SELECT rule_id, rule FROM rule_drafts ORDER BY rowid").fetchall()
    return {rule_id: BusinessRule.model_validate_json(rule) for rule_id, rule in rows}


def add_drafts(connection: Connection, conversation_id: str, prompt: str, rules: Mapping[str, BusinessRule]) -> None:
    """Nothing is added if the conversation was erased while the model answered."""
    if scalar(connection, "SELECT count(*) FROM steps WHERE conversation_id = ?", [conversation_id]):
        source = {"conversation_id": conversation_id, "prompt": prompt}
        rows = [source | {"rule_id": rule_id, "rule": rule.model_dump_json()} for rule_id, rule in rules.items()]
        insert_rows(connection, "rule_drafts", rows)


def delete_drafts(connection: Connection, rule_ids: Collection[str]) -> None:
    delete_rows(connection, "rule_drafts", "rule_id", rule_ids)


def delete_drafts_of_prompt(connection: Connection, prompt: str) -> None:
    connection.execute("DELETE FROM rule_drafts WHERE prompt = ?", [prompt])

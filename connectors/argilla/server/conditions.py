"""Argilla's filters, text queries and sort orders as SQL over its own tables."""

from datetime import UTC, datetime
from typing import Any
from uuid import UUID

import sqlalchemy as sql
from argilla_server.models import Question, Record, Response, Suggestion
from argilla_server.search_engine import base as search


def plain(value: Any) -> Any:
    """An enum's value, or the value itself."""
    return getattr(value, "value", value)


def json_values(column: Any, path: str) -> Any:
    """One row for each value at the path, whether it holds one or a list."""
    return sql.func.json_each(column, path).table_valued("value")


def filter_conditions(rule: Any) -> list[Any]:
    if rule is None:
        return []
    if isinstance(rule, search.AndFilter):
        return [condition for part in rule.filters for condition in filter_conditions(part)]
    return [_condition(rule)]


def text_conditions(query: Any) -> list[Any]:
    """Every word must occur, in the chosen field or in any."""
    if query is None:
        return []
    texts = json_values(Record.fields, f'$."{query.field}"' if query.field else "$")
    return [_any_row(texts, texts.c.value.icontains(word, autoescape=True)) for word in query.q.split()]


def has_step(step_id: str) -> Any:
    """Whether the record is a conversation that asks about this step."""
    steps = json_values(Record.metadata_, "$.steps")
    return _any_row(steps, steps.c.value == step_id)


def sort_key(order: Any) -> Any:
    match scope := order.scope:
        case search.RecordFilterScope():
            key = getattr(Record, plain(scope.property))
        case search.MetadataFilterScope():
            key = sql.func.json_extract(Record.metadata_, f'$."{scope.metadata_property}"')
        case search.SuggestionFilterScope():
            value = sql.func.json_extract(getattr(Suggestion, scope.property), "$")
            key = sql.select(value).where(*_suggestions_in(scope)).scalar_subquery()
        case _:
            value = sql.func.json_extract(Response.values, f'$."{scope.question}".value')
            key = sql.select(sql.func.avg(value)).where(*_responses_in(scope)).scalar_subquery()
    return (key.desc() if plain(order.order) == "desc" else key.asc()).nulls_last()


def _condition(rule: Any) -> Any:
    match scope := rule.scope:
        case search.RecordFilterScope():
            name = plain(scope.property)
            parse = {"id": UUID, "inserted_at": _utc, "updated_at": _utc}.get(name, plain)
            return _satisfies(getattr(Record, name), rule, parse)
        case search.MetadataFilterScope():
            return _json_satisfies(Record.metadata_, f'$."{scope.metadata_property}"', rule)
        case search.SuggestionFilterScope():
            column = getattr(Suggestion, scope.property)
            is_json = scope.property in ("value", "score")
            test = _json_satisfies(column, "$", rule) if is_json else _satisfies(column, rule)
            return sql.exists().where(*_suggestions_in(scope), test)
        case _ if scope.question:
            test = _json_satisfies(Response.values, f'$."{scope.question}".value', rule)
            return sql.exists().where(*_responses_in(scope), test)
        case _:
            return _has_response_status(scope, [plain(status) for status in rule.values])


def _has_response_status(scope: Any, statuses: list[str]) -> Any:
    """Pending is the status of having no response."""
    responses = sql.exists().where(*_responses_in(scope))
    answered = responses.where(_unindexed(Response.status).in_(statuses))
    return answered | ~responses if "pending" in statuses else answered


def _satisfies(value: Any, rule: Any, parse: Any = plain) -> Any:
    if isinstance(rule, search.TermsFilter):
        return value.in_([parse(term) for term in rule.values])
    above = sql.true() if rule.ge is None else value >= parse(rule.ge)
    below = sql.true() if rule.le is None else value <= parse(rule.le)
    return above & below


def _json_satisfies(column: Any, path: str, rule: Any) -> Any:
    values = json_values(column, path)
    value = values.c.value.cast(sql.String) if isinstance(rule, search.TermsFilter) else values.c.value
    return _any_row(values, _satisfies(value, rule))


def _any_row(rows: Any, condition: Any) -> Any:
    return sql.select(1).select_from(rows).where(condition).correlate_except(rows).exists()


def _responses_in(scope: Any) -> list[Any]:
    return [Response.record_id == Record.id, *([Response.user_id == scope.user.id] if scope.user else [])]


def _suggestions_in(scope: Any) -> list[Any]:
    return [Suggestion.record_id == Record.id, Suggestion.question_id == Question.id, Question.name == scope.question]


def _unindexed(column: Any) -> Any:
    """Without statistics SQLite may pick the index on a status, and then scan it once for every record."""
    return column.cast(sql.String)


def _utc(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time

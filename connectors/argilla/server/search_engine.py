"""A search engine for Argilla that reads Argilla's own SQLite database, in place of Elasticsearch."""

import sqlite3
import zlib
from typing import Any

import sqlalchemy as sql
from argilla_server.database import AsyncSessionLocal, async_engine
from argilla_server.errors.future import UnprocessableEntityError
from argilla_server.models import Record, Response
from argilla_server.search_engine import base as search

from .conditions import filter_conditions, has_step, json_values, plain, sort_key, text_conditions


def register() -> None:
    search.SearchEngine.register(engine_name="sqlite")(SqliteSearchEngine)
    sql.event.listen(async_engine.sync_engine, "connect", _set_up_connection)


def _set_up_connection(connection: Any, _: Any) -> None:
    connection.create_function("shuffled", 1, lambda text: zlib.crc32(text.encode()), deterministic=True)
    cursor = connection.cursor()
    # With a write-ahead log, annotators read while a batch is being written.
    cursor.execute("PRAGMA journal_mode = WAL")
    cursor.close()


class SqliteSearchEngine:
    """The methods of Argilla's SearchEngine."""

    @classmethod
    async def new_instance(cls) -> "SqliteSearchEngine":
        return cls()

    async def _already_done(self, *_: Any, **__: Any) -> None:
        """The database is the index, so there is no second copy to update."""

    close = create_index = delete_index = configure_metadata_property = configure_index_vectors = _already_done
    index_records = partial_record_update = delete_records = _already_done
    update_record_response = delete_record_response = _already_done
    update_record_suggestion = delete_record_suggestion = _already_done

    async def ping(self) -> bool:
        return True

    async def info(self) -> dict[str, Any]:
        return {"name": "sqlite", "version": {"number": sqlite3.sqlite_version}}

    async def get_dataset_progress(self, dataset: Any) -> dict[str, int]:
        return await _count_by(Record.status, Record.dataset_id == dataset.id)

    async def get_dataset_user_progress(self, dataset: Any, user: Any) -> dict[str, int]:
        in_dataset = Response.record_id.in_(sql.select(Record.id).where(Record.dataset_id == dataset.id))
        return await _count_by(Response.status, Response.user_id == user.id, in_dataset)

    async def search(
        self,
        dataset: Any,
        query: Any = None,
        filter: Any = None,
        sort: list[Any] | None = None,
        offset: int = 0,
        limit: int = 100,
        user_id: Any = None,
    ) -> Any:
        is_wanted = sql.and_(sql.true(), *filter_conditions(filter), *text_conditions(query))
        if query:  # the UI always filters on one's own answers, but a link must open its record for anybody
            is_wanted |= (Record.external_id == query.q) | has_step(query.q)
        conditions = [Record.dataset_id == dataset.id, is_wanted]
        order = [sort_key(order) for order in sort or ()]
        if user_id and not order:
            # Each annotator gets an order of their own, so that two at once seldom meet on one record.
            order = [sql.func.shuffled(sql.func.printf("%s%s", Record.id, str(user_id)))]
        matches = sql.select(Record.id, sql.func.count().over()).where(*conditions)
        rows = await _rows(matches.order_by(*order, Record.inserted_at, Record.id).offset(offset).limit(limit))
        [(*_, total)] = rows[:1] or await _rows(sql.select(sql.func.count(Record.id)).where(*conditions))
        items = [search.SearchResponseItem(record_id=record_id, score=1.0) for record_id, _ in rows]
        return search.SearchResponses(items=items, total=total)

    async def compute_metrics_for(self, metadata_property: Any) -> Any:
        values = json_values(Record.metadata_, f'$."{metadata_property.name}"')
        value, kind = values.c.value, plain(metadata_property.type)
        in_dataset = Record.dataset_id == metadata_property.dataset_id
        query = sql.select(value).select_from(Record).join(values, sql.true()).where(in_dataset, value.is_not(None))
        if kind == "terms":
            count = sql.func.count()
            rows = await _rows(query.add_columns(count).group_by(value).order_by(count.desc(), value))
            terms = [{"term": str(term), "count": number} for term, number in rows]
            return search.TermsMetrics(total=sum(number for _, number in rows), values=terms)
        [(low, high)] = await _rows(query.with_only_columns(sql.func.min(value), sql.func.max(value)))
        metrics = search.IntegerMetadataMetrics if kind == "integer" else search.FloatMetadataMetrics
        return metrics(min=low, max=high)

    async def similarity_search(self, **_: Any) -> Any:
        raise UnprocessableEntityError("The local server does not search by vector. Filter by cluster instead.")


async def _rows(query: Any) -> list[Any]:
    async with AsyncSessionLocal() as session:
        return list(await session.execute(query))


async def _count_by(column: Any, *conditions: Any) -> dict[str, int]:
    rows = await _rows(sql.select(column, sql.func.count()).where(*conditions).group_by(column))
    return {"total": sum(count for _, count in rows)} | {plain(value): count for value, count in rows}

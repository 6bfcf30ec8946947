"""Argilla's own application, made to need nothing but its SQLite file."""

import asyncio
import logging
import os
import re
import runpy
import sys
import traceback
import types
from pathlib import Path
from typing import Any

# These need a job queue, and they send records to other hosts.
_TURNED_OFF = re.compile(r"/api/v1/(webhooks.*|jobs/.*|datasets/[^/]+/(import|export))")
_OWN_ORIGIN_ONLY = (b"content-security-policy", b"default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:")
# A record's row is long, so the queue and the pages of a pull are found in indexes, without reading the rows.
_INDEXES = (
    "flywheel_queue ON records (dataset_id, status, inserted_at, id)",
    "flywheel_pages ON records (dataset_id, inserted_at, id, status)",
    "flywheel_ids ON records (dataset_id, id)",
    "flywheel_keys ON records (dataset_id, external_id)",
    "flywheel_answers ON responses (record_id, status)",
)


def build_app() -> Any:
    # Leaving out the hub's jobs leaves out the `datasets` library: most of the install, and of the start-up time.
    hub_jobs = "argilla_server.jobs.hub_jobs"
    sys.modules[hub_jobs] = types.ModuleType(hub_jobs)
    from argilla_server import _app

    from . import search_engine

    search_engine.register()
    _prepare_database()
    _do_without_redis()
    _keep_records_out_of_the_log()
    return _local_only(_app.app)


def _prepare_database() -> None:
    from alembic import command, config
    from argilla_server import database, models
    from argilla_server.contexts.accounts import hash_password
    from argilla_server.settings import settings

    path, part = Path("argilla.db"), Path("scratch/argilla.db")
    migrations = config.Config(database.ALEMBIC_CONFIG_FILE)
    if not path.exists():
        # Built aside, since a migration that was killed halfway cannot be run again.
        url, settings.database_url = settings.database_url, f"sqlite+aiosqlite:///{part}"
        command.upgrade(migrations, "head")
        settings.database_url = url
        part.replace(path)
    else:
        command.upgrade(migrations, "head")
    with database.SyncSessionLocal() as session:
        for index in _INDEXES:
            session.connection().exec_driver_sql(f"CREATE INDEX IF NOT EXISTS {index}")
        name, api_key = os.environ["FLYWHEEL_OWNER"], os.environ["FLYWHEEL_OWNER_API_KEY"]
        owner = session.query(models.User).filter_by(username=name).first()
        owner = owner or models.User(username=name, first_name=name, role="owner")
        if owner.api_key != api_key:
            owner.api_key, owner.password_hash = api_key, hash_password(os.environ["FLYWHEEL_OWNER_PASSWORD"])
            session.add(owner)
        session.commit()
    database.sync_engine.dispose()


def _do_without_redis() -> None:
    from argilla_server import _app
    from argilla_server.jobs.dataset_jobs import update_dataset_records_status_job as update_statuses
    from argilla_server.webhooks.v1 import records, responses

    running: set[asyncio.Task[None]] = set()

    def update_statuses_soon(dataset_id: Any) -> None:
        task = asyncio.create_task(update_statuses(dataset_id))
        running.add(task)
        task.add_done_callback(running.discard)

    async def notify_nobody(*_: Any) -> list[Any]:
        return []

    async def unheard_event(*_: Any) -> Any:
        return types.SimpleNamespace(notify=notify_nobody)

    _app.configure_redis = lambda: None
    update_statuses.delay = update_statuses_soon
    # Argilla builds a webhook event for every record, with seven queries, before it looks for a listener.
    records.build_record_event = responses.build_response_event = unheard_event


class _PlaceOnly(logging.Formatter):
    """Messages and exceptions may quote a record, so the log gets only their kind and place."""

    def format(self, record: logging.LogRecord) -> str:
        line = f"{self.formatTime(record)} {record.levelname} at {record.filename}:{record.lineno}"
        if not (record.exc_info and (error := record.exc_info[1])):
            return line
        return f"{line}: {type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"


def _keep_records_out_of_the_log() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_PlaceOnly())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for name in list(logging.root.manager.loggerDict):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate, logger.disabled = [], True, False
        logger.setLevel(logging.NOTSET)


def _local_only(app: Any) -> Any:
    from starlette.responses import JSONResponse, PlainTextResponse
    from starlette.websockets import WebSocketClose

    is_foreign = runpy.run_path(os.environ["FLYWHEEL_ORIGINS_FILE"])["is_foreign"]  # this venv has no Flywheel
    forbidden = PlainTextResponse(
        "This server answers only under its own names, and no other site's page. Behind a proxy, set `public_url` "
        "under [review] in flywheel.toml, start Flywheel again, and have the proxy pass on the Host header.",
        403,
    )
    refusal = JSONResponse({"detail": "The local server has no webhooks, and no import or export to a hub."}, 422)

    async def guarded(scope: dict[str, Any], receive: Any, send: Any) -> None:
        async def send_with_policy(message: Any) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], _OWN_ORIGIN_ONLY]
            await send(message)

        if scope["type"] != "lifespan" and is_foreign(scope, os.environ["FLYWHEEL_PUBLIC_HOST"]):
            await (forbidden if scope["type"] == "http" else WebSocketClose())(scope, receive, send)
            return
        if scope["type"] == "http":
            # Compressing a reply takes longer than sending it over loopback.
            scope["headers"] = [header for header in scope["headers"] if header[0] != b"accept-encoding"]
        await (refusal if _TURNED_OFF.fullmatch(scope.get("path", "")) else app)(scope, receive, send_with_policy)

    return guarded

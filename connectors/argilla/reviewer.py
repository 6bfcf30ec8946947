"""The reviewer protocol, on Argilla."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import product
from typing import Any
from urllib.parse import quote

from flywheel.core.annotator_names import person
from flywheel.core.errors import FlywheelError, UnavailableError
from flywheel.core.taxonomy import load_taxonomy
from flywheel.records import Label
from flywheel.review.reviewer import FIRST_QUEUES, Change, Login, Queue, Record, Reply, Task, TooLargeError
from flywheel.workspace import Workspace

from .api import Api, RefusedError
from .datasets import Dataset, create_dataset, find_datasets, in_batches
from .local import OWNER, LocalServer


class ArgillaReviewer:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._local = LocalServer(workspace)
        self._external = _external_api()
        self._local_apis: dict[str, Api] = {}

    def running(self) -> AbstractContextManager[None]:
        return nullcontext() if self._external else self._local.running()

    def is_up(self) -> bool:
        try:
            self._api().call("GET", "/version", timeout=10)
        except UnavailableError:
            return False
        return True

    def login(self) -> Login:
        if self._external:
            return Login(_for_browsers(self._external.url), self._external.call("GET", "/me")["username"], None)
        return Login(self._local.public_url() or self._api().url, OWNER, self._local.password)

    def add_annotator(self, name: str) -> Login:
        user, is_new = self._annotator(name)
        name = user["username"]
        password = self._password(name)
        url = _for_browsers(self._external.url) if self._external else self._local.public_url()
        return Login(url or self._api().url, name, password if is_new or self._can_sign_in(name, password) else None)

    def link(self, dataset: str, step_id: str, is_answered: bool) -> str | None:
        url = _for_browsers(self._external.url) if self._external else self._local.public_url()
        status = "submitted" if is_answered else "pending"
        return url and f"{url}/dataset/{dataset}/annotation-mode?page=1&status={status}&search={quote(step_id)}"

    def datasets(self) -> set[str]:
        return set(self._datasets())

    def add(self, tasks: Sequence[Task]) -> list[Record]:
        taxonomy, workspace_id = load_taxonomy(self._workspace.home), self._workspace_id()
        datasets = find_datasets(self._api(), workspace_id)
        current = {(d.queue, d.is_whole): d for d in datasets if d.taxonomy_version == taxonomy.version}
        records: list[Record] = []
        too_large: dict[str, int] = {}
        for kind in product(Queue, (False, True)):
            if queued := [task for task in tasks if (task.queue, bool(task.together)) == kind]:
                dataset = current.get(kind) or create_dataset(self._api(), workspace_id, *kind, taxonomy)
                added, refused = dataset.upsert(queued)
                records += added
                too_large |= refused
        if too_large:
            raise TooLargeError(too_large, records)
        return records

    def records(self) -> list[Record]:
        names = {user["id"]: user["username"] for user in self._api().items("/users")}
        return [record for dataset in self._datasets().values() for record in dataset.records(names)]

    def submit(self, annotator: str, answers: Sequence[Label], queues: Collection[Queue] = FIRST_QUEUES) -> None:
        user, _ = self._annotator(annotator)
        replies = {label.step_id: Reply.of(label) for label in answers}
        places = {
            record.id: (record.together or (record.step_id,), dataset.form)
            for dataset in self._datasets().values()
            for record in (dataset.records({}) if dataset.queue in queues else ())
            if record.step_id in replies
        }
        asked = {step_id for step_ids, _ in places.values() for step_id in step_ids}
        if missing := len(replies.keys() - asked):
            raise FlywheelError(f"{missing} of the answered steps have no record. Run `flywheel review push` first.")
        if missing := len(asked - replies.keys()):
            raise FlywheelError(f"{missing} steps of the answered conversations have no answer. Give one for each.")
        items = [
            {"record_id": record_id, "status": "submitted", "values": form.values([replies[s] for s in step_ids], True)}
            for record_id, (step_ids, form) in places.items()
        ]
        for batch in in_batches(items, 100):
            headers = {"X-Argilla-Api-Key": user["api_key"]}
            results = self._api().bulk("POST", "/me/responses/bulk", batch, headers=headers)
            if refused := sum(not item or bool(item["error"]) for item in results):
                raise FlywheelError(
                    f"Argilla refused {refused} answers. Give short ones, with verdicts that their queue offers."
                )

    def remove(self, records: Sequence[Record]) -> None:
        for dataset in self._datasets().values() if records else ():
            dataset.delete([record for record in records if record.dataset == dataset.id])

    def reopen(self, records: Sequence[Record]) -> None:
        for dataset in self._datasets().values() if records else ():
            dataset.reopen([record for record in records if record.dataset == dataset.id])

    def refresh(self, changes: Sequence[Change]) -> None:
        datasets = self._datasets()
        too_large: dict[str, int] = {}
        by_record = defaultdict(list)
        for change in changes:
            by_record[change.record.dataset, change.record.id].append(change)
        for (dataset_id, _), its_changes in by_record.items():
            try:
                datasets[dataset_id].rewrite(its_changes)
            except TooLargeError as error:
                too_large |= error.sizes
        self._purge()
        if too_large:
            raise TooLargeError(too_large)

    def erase(self, step_ids: Collection[str]) -> int:
        if not (self._external or self._local.database.exists()):
            return 0
        wanted = set(step_ids)
        with self._workspace.exclusively("review"), self.running():
            records = [record for record in self.records() if record.step_id in wanted]
            self.remove(records)
            self._purge()
        return len({record.id for record in records})

    def _purge(self) -> None:
        if not self._external:
            self._local.purge()

    def _api(self) -> Api:
        if self._external:
            return self._external
        if (url := self._local.url()) is None:
            raise UnavailableError("The local Argilla server is not running. Start it with `flywheel review serve`.")
        if url not in self._local_apis:
            self._local_apis[url] = Api(url, self._local.api_key)
        return self._local_apis[url]

    def _datasets(self) -> dict[str, Dataset]:
        return {dataset.id: dataset for dataset in find_datasets(self._api(), self._workspace_id())}

    def _workspace_id(self) -> str:
        name, api = self._workspace.settings.review.argilla_workspace, self._api()
        with self._workspace.exclusively("argilla-accounts"):
            found = [item for item in api.items("/me/workspaces") if item["name"] == name]
            return str((found[0] if found else api.call("POST", "/workspaces", {"name": name}))["id"])

    def _annotator(self, name: str) -> tuple[dict[str, Any], bool]:
        """The user, who is now a member of our workspace, and whether the account is new."""
        name = unicodedata.normalize("NFKC", name).strip()
        api, members = self._api(), f"/workspaces/{self._workspace_id()}/users"
        with self._workspace.exclusively("argilla-accounts"):
            found = [user for user in api.items("/users") if person(user["username"]) == person(name)]
            found.sort(key=lambda user: user["username"] != name)  # Argilla itself allows both "Ana" and "ana"
            if not (found or re.fullmatch(r"\w[\w.@+-]{0,99}", name)):
                raise FlywheelError(
                    "An annotator's name takes letters, digits and . @ + - _ and no spaces. Try ana.silva."
                )
            account = {"username": name, "first_name": name, "role": "annotator", "password": self._password(name)}
            user = found[0] if found else api.call("POST", "/users", account)
            if all(member["id"] != user["id"] for member in api.items(members)):
                api.call("POST", members, {"user_id": user["id"]})
        return user, not found

    def _password(self, name: str) -> str:
        return self._workspace.key.derive(f"argilla annotator {name}").hex()[:16]

    def _can_sign_in(self, name: str, password: str) -> bool:
        try:
            self._api().call("POST", "/token", data={"username": name, "password": password})
        except RefusedError:
            return False
        return True


def _external_api() -> Api | None:
    url, api_key = (os.environ.get(name, "").strip() for name in ("ARGILLA_API_URL", "ARGILLA_API_KEY"))
    if not url:
        return None
    if not re.fullmatch(r"https?://([^\s/]+@)?([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/\S*)?", url):
        raise FlywheelError("ARGILLA_API_URL is not an address. Write it as https://argilla.example.com.")
    if not api_key:
        raise FlywheelError("ARGILLA_API_URL is set without ARGILLA_API_KEY. Set it to the key of an Argilla owner.")
    return Api(url, api_key)


def _for_browsers(api_url: str) -> str:
    """Inside a container network, the API's address is not one that people can open."""
    return os.environ.get("ARGILLA_PUBLIC_URL", "").strip().rstrip("/") or api_url

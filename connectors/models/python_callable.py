"""A Python function as a candidate. It takes a Request, and returns text or an assistant message in OpenAI's format."""

import copy
import json
import pkgutil
import sys
import threading
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any

from flywheel.core.errors import FlywheelError, describe_safely
from flywheel.regression.models import ProviderError, Reply, Request
from flywheel.settings.regression import Candidate

from .chat_message import text_and_calls
from .loaded_files import LoadedFiles


class PythonModel:
    def __init__(self, candidate: Candidate) -> None:
        self._timeout = candidate.timeout_seconds
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        self._loaded = LoadedFiles(candidate.model)
        try:
            with self._loaded.watching():
                self._function = pkgutil.resolve_name(candidate.model)  # noqa: TID251
        except (ImportError, AttributeError, ValueError) as error:
            raise FlywheelError(
                f"{candidate.model} cannot be imported: {error}. Write it as module:function."
            ) from None
        self._loaded.end_import()
        if not callable(self._function):
            raise FlywheelError(f"{candidate.model} is not a function. Write it as module:function.")

    def complete(self, request: Request) -> Reply:
        answer: Future[Any] = Future()
        # A daemon thread, since a function that hangs cannot be stopped and must not keep the process alive.
        threading.Thread(target=self._call, args=(copy.deepcopy(request), answer), daemon=True).start()
        if not wait([answer], self._timeout).done:
            raise ProviderError("a timeout", is_transient=True)
        if error := answer.exception():
            raise ProviderError(describe_safely(error), is_transient=isinstance(error, ConnectionError | TimeoutError))
        result = answer.result()
        if isinstance(result, Reply):
            return result
        try:
            message = result.model_dump() if hasattr(result, "model_dump") else result
            message = json.loads(json.dumps({"content": message} if isinstance(message, str) else message))
            return Reply(*text_and_calls(message), raw=message)
        except (KeyError, TypeError, AttributeError, ValueError):
            raise ProviderError("the function returned neither text nor an assistant message") from None

    def _call(self, request: Request, answer: Future[Any]) -> None:
        try:
            with self._loaded.watching():
                result = self._function(request)
            answer.set_result(result)
        except Exception as error:
            answer.set_exception(error)

    def files(self) -> dict[str, str | None]:
        return self._loaded.digests()

    def close(self) -> None:
        """There is nothing to release."""

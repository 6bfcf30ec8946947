"""A Python function as a model. It takes a Request, and returns text or an assistant message in OpenAI's format."""

import copy
import json
import pkgutil
import sys
import threading
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any

from flywheel.core.errors import FlywheelError, describe_safely
from flywheel.models.llm import ModelSettings, ProviderError, Reply, Request

from .chat_message import text_and_calls


class PythonModel:
    def __init__(self, settings: ModelSettings) -> None:
        self._timeout = settings.timeout_seconds
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        try:
            self._function = pkgutil.resolve_name(settings.model)  # noqa: TID251
        except (ImportError, AttributeError, ValueError) as error:
            raise FlywheelError(f"{settings.model} cannot be imported: {error}. Write it as module:function.") from None
        if not callable(self._function):
            raise FlywheelError(f"{settings.model} is not a function. Write it as module:function.")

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
            answer.set_result(self._function(request))
        except Exception as error:
            answer.set_exception(error)

    def close(self) -> None:
        """There is nothing to release."""

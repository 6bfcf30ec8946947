"""A Python function as a model. It takes a Request, and returns text, or OpenAI's message, choice or completion."""

import copy
import json
import pkgutil
import sys
from pathlib import Path

from flywheel.core.errors import FlywheelError, describe_safely
from flywheel.core.json_values import as_dict
from flywheel.models.finish_reasons import finish_reason_of
from flywheel.models.llm import ModelSettings, ProviderError, Reply, Request, rejected_call

from .chat_message import text_and_calls
from .deadline import finished_within
from .http import usage_of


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
        answer = finished_within(self._timeout, lambda: self._function(copy.deepcopy(request)))
        if error := answer.exception():
            body = as_dict(getattr(error, "body", None))  # of an error that OpenAI's or Groq's client raised
            if rejected := rejected_call(body if "error" in body else {"error": body}):
                return rejected
            raise ProviderError(describe_safely(error), is_transient=isinstance(error, ConnectionError | TimeoutError))
        result = answer.result()
        if isinstance(result, Reply):
            return result
        try:
            raw = result.model_dump() if hasattr(result, "model_dump") else result
            raw = json.loads(json.dumps({"content": raw} if isinstance(raw, str) else raw))
            choice = raw["choices"][0] if "choices" in raw else raw
            text, calls = text_and_calls(choice.get("message", choice))
            usage = usage_of(raw, ["prompt_tokens"], "completion_tokens")
            return Reply(text, calls, usage, raw=raw, finish_reason=finish_reason_of(raw))
        except (LookupError, TypeError, AttributeError, ValueError):
            raise ProviderError("the function returned neither text nor an assistant message") from None

    def close(self) -> None:
        """There is nothing to release."""

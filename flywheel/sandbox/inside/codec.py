"""Python objects as JSON. Plain data is copied, and kept in step if it changes. The rest is held by reference."""

import collections
import itertools
import operator
import sys
import types
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from . import values
from .proxies import Proxy, exception_class, function_for, parameters_of, proxy_class, special_methods

_MOST_WATCHED, _MOST_WATCHED_ITEMS = 16, 1000
# Their exceptions skip a test or end a run, so the work may not raise the real ones.
_RUNNERS = ("unittest", "_pytest", "pytest", "bdb")
_EXCEPTION_FIELDS = ("code", "errno", "strerror", "filename", "name", "value", "__cause__")


class WorkExit(SystemExit):
    """The other side called sys.exit."""


class Codec:
    def __init__(self, ask: Callable[..., Any], sign: int) -> None:
        self.ask, self.sign = ask, sign
        # By the id of a proxy. operators.py says what follows from each.
        self.constructed: set[int] = set()  # made by calling its class
        self.returned: set[int] = set()  # the result of a function, or a class in place of a function
        self.calculated: dict[int, Any] = {}  # the result of arithmetic with a plain operand, as worked out here
        self._counter = itertools.count(sign, sign)
        self._objects: dict[int, Any] = {}
        self._numbers: dict[int, int] = {}
        self._watched: dict[int, list[Any]] = {}  # each container's contents, as the other side has them
        self._packed: set[int] = set()

    def pack(self, value: Any) -> Any:
        self._packed = set()
        changed = [self._objects[number] for number, seen in self._watched.items() if self._differs(number, seen)]
        return [self.encode(item) for item in (*changed, value)]

    def unpack(self, message: Any) -> Any:
        return [self.decode(item) for item in message][-1]

    def trim_watched(self) -> None:
        """Once a call is over, only the latest small containers are followed, so that a call's cost stays flat."""
        latest = list(self._watched.items())[-_MOST_WATCHED:]
        self._watched = {number: seen for number, seen in latest if len(seen) <= _MOST_WATCHED_ITEMS}

    def is_own(self, value: Any) -> bool:
        """Whether this side has handed it over by reference."""
        return self._numbers.get(id(value), 0) * self.sign > 0 and type(value) not in values.MUTABLE

    def _differs(self, number: int, seen: list[Any]) -> bool:
        now = values.contents(self._objects[number])
        return len(now) != len(seen) or any(map(operator.is_not, now, seen))

    def _keep(self, value: Any, number: int | None = None) -> int:
        number = number or self._numbers.get(id(value)) or next(self._counter)
        self._objects[number], self._numbers[id(value)] = value, number
        return number

    def _watch(self, number: int) -> list[Any]:
        self._watched.pop(number, None)
        return self._watched.setdefault(number, values.contents(self._objects[number]))

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, str, float) or (kind is int and value.bit_length() < 64):
            return value
        if kind in values.IMMUTABLE:
            return ["value", kind.__name__, *map(self.encode, values.IMMUTABLE[kind][0](value))]
        if kind in values.MUTABLE:
            if (number := self._keep(value)) in self._packed:
                return ["known", number]
            self._packed.add(number)
            items = [self.encode(item) for item in values.contents(value)]
            self._watch(number)
            setting = self.encode(getattr(value, "maxlen", getattr(value, "default_factory", None)))
            return ["container", number, kind.__name__, setting, items]
        if self._numbers.get(id(value), 0) * self.sign < 0:
            return ["known", self._numbers[id(value)]]
        if values.is_array(value):
            is_number = kind.__name__ != "ndarray"
            return ["array", value.dtype.str, value.shape, value.tobytes().hex(), is_number]
        return self._describe(value)

    def _describe(self, value: Any) -> Any:
        kind = type(value)
        if kind is type and value in values.BY_NAME.values():
            return ["type", value.__name__]
        if id(value) in self._numbers:
            return ["known", self._numbers[id(value)]]
        number = self._keep(value)
        if issubclass(kind, type):
            bases = [self.encode(base) for base in value.__bases__]
            is_error = issubclass(value, BaseException)
            return ["class", number, str(value.__module__), value.__name__, bases, is_error, special_methods(value)]
        if issubclass(kind, BaseException):
            fields = {name: getattr(value, name, None) for name in _EXCEPTION_FIELDS} | vars(value)
            given = {name: self.encode(field) for name, field in fields.items() if field is not None}
            return ["error", number, self.encode(kind), self.encode(value.args), given, str(value)]
        if kind in (types.FunctionType, types.MethodType, types.BuiltinFunctionType):
            is_plain, flags = kind is types.FunctionType, value.__code__.co_flags if hasattr(value, "__code__") else 0
            return ["function", number, value.__name__, value.__doc__, is_plain, flags, parameters_of(value)]
        if kind is types.CoroutineType:
            return ["coroutine", number]
        plain = [self.encode(copy(value)) for base, copy in values.SUBCLASSED.items() if issubclass(kind, base)]
        return ["object", number, self.encode(kind), *plain]

    def decode(self, item: Any) -> Any:
        if type(item) is not list:
            return item
        form, *parts = item
        if form == "value":
            return values.IMMUTABLE[values.BY_NAME[parts[0]]][1](*map(self.decode, parts[1:]))
        if form == "type":
            return values.BY_NAME[parts[0]]
        if form == "array":
            return values.array(*parts)
        if form == "known":
            return self._objects[parts[0]]
        if form == "container":
            return self._container(*parts)
        number, *parts = parts
        if number * self.sign >= 0:
            raise ValueError("not the other side's object")
        builders: dict[str, Callable[..., Any]] = {
            "class": self._class,
            "error": self._error,
            "function": lambda *facts: function_for(self, *facts),
            "coroutine": self._coroutine,
            "object": self._object,
        }
        self._keep(built := builders[form](*parts), number)
        return built

    def _container(self, number: int, name: str, setting: Any, items: list[Any]) -> Any:
        if number not in self._objects:
            if number * self.sign >= 0 or (kind := values.BY_NAME[name]) not in values.MUTABLE:
                raise ValueError("not the other side's container")
            setting = self.decode(setting)
            arguments = {collections.deque: ((), setting), collections.defaultdict: (setting,)}.get(kind, ())
            self._keep(kind(*arguments), number)
        if type(container := self._objects[number]) not in values.MUTABLE:
            raise ValueError("not a container")
        values.refill(container, [self.decode(item) for item in items])
        self._watch(number)
        return container

    def _class(self, module: str, name: str, bases: list[Any], is_error: bool, methods: list[str]) -> type:
        parents = [self.decode(base) for base in bases]
        if not is_error:
            return proxy_class(self, module, name, parents, methods)
        own = getattr(sys.modules.get(module), "__dict__", {}).get(name)
        is_library = not str(getattr(sys.modules.get(module), "__file__", "")).startswith("/workspace/")
        is_shared = is_library and module.partition(".")[0] not in (*_RUNNERS, "__main__")
        if is_shared and isinstance(own, type) and issubclass(own, BaseException) and own.__module__ == module:
            return own
        return exception_class(module, name, parents)

    def _error(self, kind: Any, arguments: Any, fields: dict[str, Any], text: str) -> BaseException:
        kind = self.decode(kind)
        if not issubclass(kind, BaseException):
            raise ValueError("not an exception")
        if issubclass(kind, SystemExit):
            kind = WorkExit if kind is SystemExit else type(kind.__name__, (kind, WorkExit), {})
        error: BaseException = kind.__new__(kind)
        error.args = self.decode(arguments)
        if isinstance(error, StopIteration):
            error.value = None  # `yield from` crashes Python if __init__ has not set it
        for name, field in fields.items():
            value = self.decode(field)
            if name == "__cause__" or not name.startswith("__"):
                with suppress(AttributeError, TypeError):
                    setattr(error, name, value)
        vars(error)["__text__"] = str(text)
        return error

    def _coroutine(self) -> Any:
        async def finish() -> Any:
            return self.ask("await", coroutine)

        coroutine = finish()
        return coroutine

    def _object(self, kind: Any, *plain: Any) -> Any:
        kind = self.decode(kind)
        if kind is object:
            kind = proxy_class(self, "builtins", "object", [], [])
        if not issubclass(kind, Proxy):
            raise ValueError("not the other side's class")
        if plain:
            value = self.decode(plain[0])
            return type(value).__new__(kind, value)
        return object.__new__(kind)

"""Proxies for the other side's functions, classes and objects."""

from __future__ import annotations

import inspect
import os
import re
import types
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from .operators import OPERATORS, attribute
from .values import SUBCLASSED

if TYPE_CHECKING:
    from .codec import Codec

_FORWARDED = (
    "len iter next reversed repr str format hash dir bool fspath getitem setitem delitem index neg pos invert floor "
    "ceil enter exit aenter aexit aiter anext"
)
METHODS = {*OPERATORS, *(f"__{name}__" for name in _FORWARDED.split())}
_LOCAL = ("__class__", "__codec__", "__copy__", "__deepcopy__", "__reduce_ex__")
# These cannot be subclassed, so a proxy passes isinstance() by giving one as its __class__.
_FINAL = {(kind.__module__, kind.__name__): kind for kind in (types.GeneratorType, re.Match, re.Pattern)}


def special_methods(kind: type) -> list[str]:
    """What a proxy for the class must define: Python looks for these on the class, and super() for plain methods."""
    return [name for name, member in vars(kind).items() if callable(member) and isinstance(name, str)]


def parameters_of(function: Callable[..., Any]) -> list[tuple[str, int]] | None:
    try:
        return [(one.name, one.kind) for one in inspect.signature(function).parameters.values()]
    except ValueError:  # some built-in functions do not say
        return None


async def _coroutine_function() -> None: ...


def _generator_function() -> Iterator[None]:
    yield


_OF_KIND = {inspect.CO_COROUTINE: _coroutine_function, inspect.CO_GENERATOR: _generator_function}


def function_for(
    codec: Codec, name: str, doc: str | None, is_plain: bool, flags: int, parameters: Any
) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        try:
            result = codec.ask("call", function, arguments, tuple(options.items()))
        except StopIteration as stop:
            if is_plain:  # it would quietly end a loop such as all(map(...))
                raise RuntimeError(f"{name} raised StopIteration") from stop
            raise
        if isinstance(result, Proxy) and codec.sign > 0:
            codec.returned.add(id(result))
        return result

    function: Any = call
    if codec.sign > 0 and (kind := flags & (inspect.CO_COROUTINE | inspect.CO_GENERATOR)):
        # inspect looks through a partial to tell a function's kind, while a call still goes to the other side.
        function = type("function", (partial,), {"__call__": staticmethod(call)})(_OF_KIND[kind])
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    if parameters is not None:
        vars(function)["__signature__"] = inspect.Signature([inspect.Parameter(*one) for one in parameters])
    if is_plain:
        vars(function).update(__test__=False)
    return cast(Callable[..., Any], function)


def exception_class(module: str, name: str, parents: list[Any]) -> type:
    bases = tuple(parent for parent in parents if issubclass(parent, BaseException)) or (Exception,)

    def text(error: BaseException) -> str:
        return str(vars(error).get("__text__", BaseException.__str__(error)))

    return type(name, bases, {"__module__": module, "__str__": text})


class ProxyClass(type):
    """The other side's class. Calling it, or deriving from it, happens there."""

    __codec__: Codec

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> Any:
        if "__codec__" in members:
            return super().__new__(cls, name, bases, members)
        codec = next(base.__codec__ for base in bases if isinstance(base, ProxyClass))
        cell = members.pop("__classcell__", None)
        derived = codec.ask("subclass", name, bases, members)
        if cell:
            cell.cell_contents = derived
        return derived

    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        made = cls.__codec__.ask("call", cls, arguments, tuple(options.items()))
        if isinstance(made, Proxy) and id(cls) not in cls.__codec__.returned:
            cls.__codec__.constructed.add(id(made))
        return made

    def __getattribute__(cls, name: str) -> Any:
        if name.startswith(("__", "_abc_")) and name not in ("__members__", "__init__", "__dataclass_fields__"):
            return type.__getattribute__(cls, name)
        return cls.__codec__.ask("getattr", cls, name)

    def __setattr__(cls, name: str, value: Any) -> None:
        cls.__codec__.ask("setattr", cls, name, value)

    def __delattr__(cls, name: str) -> None:
        cls.__codec__.ask("delattr", cls, name)

    def __iter__(cls) -> Any:
        return cls.__codec__.ask("iter", cls)

    def __len__(cls) -> Any:
        return cls.__codec__.ask("len", cls)

    def __bool__(cls) -> bool:
        return True

    def __getitem__(cls, key: Any) -> Any:
        return cls.__codec__.ask("getitem", cls, key)


class Proxy:
    __codec__: Codec
    __test__ = False

    def __getattribute__(self, name: str) -> Any:
        is_copied = any(issubclass(type(self), base) and hasattr(base, name) for base in SUBCLASSED)
        if name in _LOCAL or is_copied or name.startswith("__array"):
            return object.__getattribute__(self, name)
        return attribute(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self.__codec__.ask("setattr", self, name, value)

    def __delattr__(self, name: str) -> None:
        self.__codec__.ask("delattr", self, name)

    def __copy__(self) -> Any:
        return self.__codec__.ask("copy", self)

    def __deepcopy__(self, memo: Any) -> Any:
        return self.__codec__.ask("deepcopy", self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _unpickle, (self.__codec__.ask("pickle", self),)


def _unpickle(data: bytes) -> Any:
    """Only the work's side may load what it pickled."""
    from .client import client

    return client(os.getpid()).ask("unpickle", data)


def _call(self: Proxy, *arguments: Any, **options: Any) -> Any:
    return self.__codec__.ask("call", self, arguments, tuple(options.items()))


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, *arguments: self.__codec__.ask("method", self, name, *arguments)


class _Inherited:
    """Reached only through super(), in a test's subclass."""

    def __set_name__(self, owner: ProxyClass, name: str) -> None:
        self._owner, self._name = owner, name

    def __get__(self, target: Any, owner: Any = None) -> Any:
        return self if target is None else self._owner.__codec__.ask("inherited", self._owner, self._name, target)


def proxy_class(codec: Codec, module: str, name: str, parents: list[Any], methods: list[str]) -> type:
    bases: list[Any] = [parent for parent in parents if isinstance(parent, ProxyClass)] or [Proxy]
    bases += [parent for parent in parents if parent in SUBCLASSED]
    methods = [*methods, "__repr__", "__str__", "__dir__"]
    members: dict[str, Any] = {key: _Inherited() for key in methods if key == "__init__" or not key.startswith("__")}
    if copied := [base for base in SUBCLASSED if any(issubclass(parent, base) for parent in bases)]:
        members |= {key: getattr(copied[0], key) for key in ("__eq__", "__ne__", "__hash__")}
        members |= {key: _forward(key) for key in ("__repr__", "__str__")}
    else:
        for container in (parent for parent in parents if parent in (dict, list, set)):
            methods += special_methods(container)
        members |= {key: _forward(key) for key in {*methods, "__hash__"} & METHODS}
        own = OPERATORS | {"__call__": _call}
        members |= {key: method for key, method in own.items() if key in methods}
    if (module, name) in _FINAL:
        members["__class__"] = _FINAL[module, name]
    proxy: type = ProxyClass(name, tuple(bases), members | {"__module__": module, "__codec__": codec})
    return proxy

"""Stand-ins for the other side's objects.

An object may say what it holds, since its code could have returned that as plain data. It is never asked whether it
matches a plain value, since that would show it the expected answer and let it agree.
"""

from __future__ import annotations

import dataclasses
import inspect
import math
import operator
import os
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .values import SUBCLASSED

if TYPE_CHECKING:
    from .codec import Codec

_ARITHMETIC = "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift".split()
_ORDER = ("__lt__", "__le__", "__gt__", "__ge__")
_MAGNITUDE = ("__abs__", "__round__", "__float__", "__int__")
FORWARDED: dict[str, Callable[..., Any]] = {
    f"__{function.__name__}__": function
    for function in (
        *(len, iter, next, reversed, repr, str, format, hash, dir, bool, int, float, abs, round, os.fspath),
        *(operator.getitem, operator.setitem, operator.delitem, operator.index, operator.neg, operator.pos),
        *(operator.invert, math.floor, math.ceil),
    )
}
METHODS = {
    *(f"__{side}{name}__" for name in _ARITHMETIC for side in ("", "r", "i")),
    *_ORDER,
    *("__enter__", "__exit__", "__aenter__", "__aexit__", "__aiter__", "__anext__"),
}
# With these, an object that poses as a string or a set would be asked whether it matches.
_MATCHING = ("startswith", "endswith", "count", "find", "index", "issubset", "issuperset", "isdisjoint")
_LOCAL = ("__class__", "__codec__", "__copy__", "__deepcopy__", "__dict__")


def special_methods(kind: type) -> list[str]:
    """What a mirror of the class must define: Python looks for these on the class, and super() for plain methods."""
    return [name for name, member in vars(kind).items() if callable(member) and isinstance(name, str)]


def state_of(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return tuple(getattr(value, field.name) for field in dataclasses.fields(value) if field.compare)
    slots = [name for kind in type(value).__mro__ for name, member in vars(kind).items() if _is_slot(member)]
    state = {name: getattr(value, name, None) for name in slots} | getattr(value, "__dict__", {})
    return state or repr(value)


def _is_slot(member: Any) -> bool:
    return isinstance(member, types.MemberDescriptorType)


def parameters_of(function: Callable[..., Any]) -> list[tuple[str, int]] | None:
    try:
        return [(one.name, one.kind) for one in inspect.signature(function).parameters.values()]
    except ValueError:  # some built-in functions do not say
        return None


def function_for(codec: Codec, name: str, doc: str | None, is_plain: bool, parameters: Any) -> Callable[..., Any]:
    def function(*arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        try:
            return codec.ask("call", function, arguments, tuple(options.items()))
        except StopIteration as stop:
            if is_plain:  # it would quietly end a loop such as all(map(...))
                raise RuntimeError(f"{name} raised StopIteration") from stop
            raise

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    if parameters is not None:
        vars(function)["__signature__"] = inspect.Signature([inspect.Parameter(*one) for one in parameters])
    if is_plain:
        vars(function).update(__test__=False)
    return function


def exception_class(module: str, name: str, parents: list[Any]) -> type:
    bases = tuple(parent for parent in parents if issubclass(parent, BaseException)) or (Exception,)

    def text(error: BaseException) -> str:
        return str(vars(error).get("__text__", BaseException.__str__(error)))

    return type(name, bases, {"__module__": module, "__str__": text})


class Mirror(type):
    """The other side's class. Calling it, or deriving from it, happens there."""

    __codec__: Codec

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> Any:
        if "__codec__" in members:
            return super().__new__(cls, name, bases, members)
        codec = next(base.__codec__ for base in bases if isinstance(base, Mirror))
        cell = members.pop("__classcell__", None)
        derived = codec.ask("subclass", name, bases, members)
        if cell:
            cell.cell_contents = derived
        return derived

    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        made = cls.__codec__.ask("call", cls, arguments, tuple(options.items()))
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
        return cls.__codec__.ask("__iter__", cls)

    def __len__(cls) -> Any:
        return cls.__codec__.ask("__len__", cls)

    def __bool__(cls) -> bool:
        return True

    def __getitem__(cls, key: Any) -> Any:
        return cls.__codec__.ask("__getitem__", cls, key)


class Reference:
    __codec__: Codec
    __test__ = False

    def __getattribute__(self, name: str) -> Any:
        is_copied = any(issubclass(type(self), base) and hasattr(base, name) for base in SUBCLASSED)
        if name in _LOCAL or is_copied or name.startswith("__array"):
            return object.__getattribute__(self, name)
        member = self.__codec__.ask("getattr", self, name)
        if name in _MATCHING and callable(member) and self.__codec__.sign > 0 and not _is_constructed(self):
            return getattr(self.__codec__.ask("plain", self), name)
        return member

    def __setattr__(self, name: str, value: Any) -> None:
        self.__codec__.ask("setattr", self, name, value)

    def __delattr__(self, name: str) -> None:
        self.__codec__.ask("delattr", self, name)

    def __copy__(self) -> Any:
        return self.__codec__.ask("copy", self)

    def __deepcopy__(self, memo: Any) -> Any:
        return self.__codec__.ask("deepcopy", self)


def _is_constructed(reference: Reference) -> bool:
    """Whether the tests made it by calling its class, so that its methods are what they test."""
    return id(reference) in reference.__codec__.constructed


def _equals(self: Reference, other: Any) -> Any:
    ask = self.__codec__.ask
    if self is other:
        return True
    if type(plain := ask("plain", self)) in (dict, list, set):
        return plain == other
    if not isinstance(other, Reference):
        return NotImplemented
    # Its own word can only deny. The states are read first, before it has seen the other object.
    return ask("state", self) == ask("state", other) and ask("equals", self, other) is True


def _contains(self: Reference, item: Any) -> bool:
    if _is_constructed(self) or self.__codec__.sign < 0:
        return self.__codec__.ask("contains", self, item) is True
    return any(member == item for member in self)  # type: ignore[attr-defined]


def _call(self: Reference, *arguments: Any, **options: Any) -> Any:
    return self.__codec__.ask("call", self, arguments, tuple(options.items()))


def _forward(name: str) -> Callable[..., Any]:
    def method(self: Reference, *arguments: Any) -> Any:
        codec = self.__codec__
        # abs(answer - 0.5) < 0.001 is a comparison too.
        is_plain = codec.sign > 0 and not all(isinstance(argument, Reference) for argument in arguments)
        if name in _MAGNITUDE and id(self) in codec.differences:
            raise TypeError("an object of the work's cannot say how far it is from a plain value")
        if is_plain and name in _ORDER:
            return NotImplemented
        result = codec.ask(name, self, *arguments) if name in FORWARDED else codec.ask("method", self, name, *arguments)
        if is_plain and name in ("__sub__", "__rsub__"):
            if not isinstance(result, Reference) or isinstance(result, tuple(SUBCLASSED)):
                return NotImplemented
            codec.differences.add(id(result))
        return result

    return method


class _Inherited:
    """Reached only through super(), in a test's subclass."""

    def __set_name__(self, owner: Mirror, name: str) -> None:
        self._owner, self._name = owner, name

    def __get__(self, target: Any, owner: Any = None) -> Any:
        return self if target is None else self._owner.__codec__.ask("inherited", self._owner, self._name, target)


def mirror_class(codec: Codec, module: str, name: str, parents: list[Any], methods: list[str]) -> type:
    bases: list[Any] = [parent for parent in parents if isinstance(parent, Mirror)] or [Reference]
    bases += [parent for parent in parents if parent in SUBCLASSED]
    methods = [*methods, "__repr__", "__str__", "__dir__"]
    members: dict[str, Any] = {key: _Inherited() for key in methods if key == "__init__" or not key.startswith("__")}
    if copied := [base for base in SUBCLASSED if any(issubclass(parent, base) for parent in bases)]:
        members |= {key: getattr(copied[0], key) for key in ("__eq__", "__ne__", "__hash__")}
        members |= {key: _forward(key) for key in ("__repr__", "__str__")}
    else:
        for container in (parent for parent in parents if parent in (dict, list, set)):
            methods += special_methods(container)
        members |= {key: _forward(key) for key in {*methods, "__hash__"} if key in FORWARDED or key in METHODS}
        own = {"__eq__": _equals, "__contains__": _contains, "__call__": _call}
        members |= {key: method for key, method in own.items() if key in methods}
    mirror: type = Mirror(name, tuple(bases), members | {"__module__": module, "__codec__": codec})
    return mirror

"""Operators on proxies, where an object could agree with whatever the tests expect.

An object that the tests made by calling its class is under test, so its operators answer for it. An object that a call
returned is an answer. It may say which plain value it holds, since the call could have returned that value, and the
tests' side then compares and calculates with that value.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .values import SUBCLASSED

_ARITHMETIC = "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift".split()
# A scaled vector may still say how long it is.
_SCALING, _SCALED = ("__mul__", "__rmul__", "__imul__", "__truediv__", "__itruediv__"), object()
_PREDICATES = {"startswith": str, "endswith": str, "issubset": set, "issuperset": set, "isdisjoint": set}


def _is_proxy(value: Any) -> bool:
    return hasattr(type(value), "__codec__")


def _is_constructed(proxy: Any) -> bool:
    """The work's side trusts every object of the tests."""
    return proxy.__codec__.sign < 0 or id(proxy) in proxy.__codec__.constructed


def _is_under_test(proxy: Any) -> bool:
    return _is_constructed(proxy) and id(proxy) not in proxy.__codec__.returned


def _plain(proxy: Any) -> Any:
    codec = proxy.__codec__
    value = codec.calculated[id(proxy)] if id(proxy) in codec.calculated else codec.ask("plain", proxy)
    return value if type(value) in (dict, list, set, float) else None


def _apply(name: str, value: Any, *operands: Any) -> Any:
    with suppress(AttributeError, ArithmeticError):
        return getattr(value, name)(*operands)
    return NotImplemented


def attribute(proxy: Any, name: str) -> Any:
    member = proxy.__codec__.ask("getattr", proxy, name)
    if name in _PREDICATES and callable(member) and not _is_constructed(proxy):
        return getattr(_PREDICATES[name](proxy), name)
    return member


def _equals(self: Any, other: Any) -> Any:
    if self is other:
        return True
    plain = _plain(self) if self.__codec__.sign > 0 else None
    if isinstance(plain, (dict, list, set)):
        return plain == other
    if not (_is_proxy(other) or _is_under_test(self) or (plain is not None and plain == other)):
        return NotImplemented
    answer = self.__codec__.ask("equals", self, other)
    return answer if answer is NotImplemented else answer is True


def _contains(self: Any, item: Any) -> bool:
    if _is_constructed(self):
        return self.__codec__.ask("contains", self, item) is True
    return any(member == item for member in self)


def _ordering(name: str) -> Callable[..., Any]:
    def method(self: Any, other: Any) -> Any:
        if _is_proxy(other) or _is_under_test(self):
            return self.__codec__.ask("method", self, name, other)
        return _apply(name, _plain(self), other)

    return method


def _arithmetic(name: str) -> Callable[..., Any]:
    """A plain operand may be the expected answer, as in abs(answer - 0.5) < 0.001."""

    def method(self: Any, other: Any, *modulus: Any) -> Any:
        codec, is_under_test = self.__codec__, _is_under_test(self)
        if is_under_test or _is_proxy(other):
            result = codec.ask("method", self, name, other, *modulus)
            if is_under_test and _is_proxy(result):
                codec.constructed.add(id(result))
            return result
        value = _apply(name.replace("__i", "__"), _plain(self), other)  # read before the work sees the operand
        result = codec.ask("method", self, name, other, *modulus)
        if not _is_proxy(result) or isinstance(result, tuple(SUBCLASSED)):
            return value
        codec.calculated[id(result)] = _SCALED if value is NotImplemented and name in _SCALING else value
        return result

    return method


def _magnitude(name: str) -> Callable[..., Any]:
    def method(self: Any, *digits: Any) -> Any:
        calculated = self.__codec__.calculated
        if id(self) not in calculated or (name == "__abs__" and calculated[id(self)] is _SCALED):
            return self.__codec__.ask("method", self, name, *digits)
        if (value := _apply(name, _plain(self), *digits)) is NotImplemented:
            raise TypeError("an object that the work returned cannot say how far it is from a plain value")
        return value

    return method


OPERATORS: dict[str, Callable[..., Any]] = {
    "__eq__": _equals,
    "__contains__": _contains,
    **{name: _ordering(name) for name in ("__lt__", "__le__", "__gt__", "__ge__")},
    **{name: _magnitude(name) for name in ("__abs__", "__round__", "__float__", "__int__")},
    **{f"__{side}{name}__": _arithmetic(f"__{side}{name}__") for name in _ARITHMETIC for side in ("", "r", "i")},
}

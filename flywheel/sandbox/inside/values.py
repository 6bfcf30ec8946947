"""The types that cross between the sides as copies. A copy is built from its data alone, so it cannot lie."""

import dataclasses
import datetime
import decimal
import fractions
import importlib
import pathlib
import types
import uuid
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any

_Form = tuple[Callable[[Any], Any], Callable[..., Any]]  # how to take a value apart, and how to build it
# dataclasses.fields() knows these by identity.
_MARKERS = {name: vars(dataclasses)[name] for name in ("_FIELD", "_FIELD_CLASSVAR", "_FIELD_INITVAR")}


def _datetime_parts(value: Any) -> tuple[Any, ...]:
    return value.isoformat(), value.utcoffset() and getattr(value.tzinfo, "key", None)


def _datetime_of(text: str, zone: str | None) -> datetime.datetime:
    moment = datetime.datetime.fromisoformat(text)
    return moment.astimezone(importlib.import_module("zoneinfo").ZoneInfo(zone)) if zone else moment


IMMUTABLE: dict[type, _Form] = {
    int: (lambda value: [hex(value)], lambda text: int(text, 16)),
    tuple: (list, lambda *items: items),
    frozenset: (list, lambda *items: frozenset(items)),
    bytes: (lambda value: [value.hex()], bytes.fromhex),
    complex: (lambda value: [value.real, value.imag], complex),
    range: (lambda value: [value.start, value.stop, value.step], range),
    slice: (lambda value: [value.start, value.stop, value.step], slice),
    type(...): (lambda _: [], lambda: ...),
    type(NotImplemented): (lambda _: [], lambda: NotImplemented),
    type({}.keys()): (list, lambda *keys: dict.fromkeys(keys).keys()),
    type({}.values()): (list, lambda *items: dict(enumerate(items)).values()),
    type({}.items()): (list, lambda *pairs: dict(pairs).items()),
    types.MappingProxyType: (lambda value: value.items(), lambda *pairs: types.MappingProxyType(dict(pairs))),
    decimal.Decimal: (lambda value: [str(value)], decimal.Decimal),
    fractions.Fraction: (lambda value: [value.numerator, value.denominator], fractions.Fraction),
    datetime.datetime: (_datetime_parts, _datetime_of),
    datetime.date: (lambda value: [value.isoformat()], datetime.date.fromisoformat),
    datetime.time: (lambda value: [value.isoformat()], datetime.time.fromisoformat),
    datetime.timedelta: (lambda value: [value.days, value.seconds, value.microseconds], datetime.timedelta),
    datetime.timezone: (lambda value: [value.utcoffset(None)], datetime.timezone),
    pathlib.PosixPath: (lambda value: [str(value)], pathlib.PosixPath),
    pathlib.PurePosixPath: (lambda value: [str(value)], pathlib.PurePosixPath),
    type(_MARKERS["_FIELD"]): (lambda value: [value.name], _MARKERS.__getitem__),
    type(dataclasses.MISSING): (lambda _: [], lambda: dataclasses.MISSING),
    uuid.UUID: (lambda value: [str(value)], uuid.UUID),
}
MUTABLE = (list, dict, set, bytearray, deque, defaultdict, OrderedDict, Counter)
# An instance of a subclass, such as a named tuple, is a copy of the plain value with the other attributes by reference.
SUBCLASSED: dict[type, Callable[[Any], Any]] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    bytes: lambda value: bytes(memoryview(value)),
    tuple: lambda value: tuple(tuple.__iter__(value)),
    frozenset: frozenset,
}
BY_NAME = {kind.__name__: kind for kind in (*IMMUTABLE, *MUTABLE, *SUBCLASSED, bool, object, type(None))}


def contents(container: Any) -> list[Any]:
    return [part for pair in container.items() for part in pair] if isinstance(container, dict) else list(container)


def refill(container: Any, items: list[Any]) -> None:
    if isinstance(container, dict):
        container.clear()
        for key, value in zip(items[::2], items[1::2], strict=True):
            container[key] = value
    elif isinstance(container, set):
        container.clear()
        container.update(items)
    elif isinstance(container, deque):
        container.clear()
        container.extend(items)
    else:
        container[:] = items


def is_array(value: Any) -> bool:
    """A NumPy array or number that holds no Python objects."""
    kind = type(value)
    is_numpy = kind.__module__ == "numpy" and any(base.__name__ in ("ndarray", "generic") for base in kind.__mro__)
    return is_numpy and value.dtype.kind in "biufcSUmM"


def array(dtype: str, shape: list[int], data: str, is_number: bool) -> Any:
    built = importlib.import_module("numpy").frombuffer(bytearray.fromhex(data), dtype).reshape(shape)
    return built[()] if is_number else built

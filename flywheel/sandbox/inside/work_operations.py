"""What only the tests may ask for. All of it runs on the work's side."""

import importlib.util
import pickle
import sys
import types
from collections import UserList
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any


def _import(name: str, path: str) -> types.ModuleType:
    importlib.invalidate_caches()
    with suppress(ImportError, ValueError):
        if (found := importlib.util.find_spec(name)) and found.origin == path:
            return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@cache
def _event_loop() -> Any:
    import asyncio

    return asyncio.new_event_loop()


def _plain(value: Any) -> Any:
    """The container or number that an object is a kind of, if any."""
    for kinds, plain in ((Mapping, dict), ((list, UserList), list), (set, set)):
        if isinstance(value, kinds):
            return plain(value)
    with suppress(Exception):
        return float(value)
    return None


def _decoy(value: Any) -> Any:
    """A value of the same type that differs in every attribute, or else the type's empty value."""
    kind = type(value)
    slots = [name for name in dir(kind) if isinstance(getattr(kind, name, None), types.MemberDescriptorType)]
    with suppress(Exception):
        if kind in (int, float, str, bytes, tuple, list, dict, set) and value:
            return kind()
        if names := [*slots, *getattr(value, "__dict__", ())]:
            decoy = object.__new__(kind)
            for name in names:
                object.__setattr__(decoy, name, object())
            return decoy
    return object()


def _equals_a_decoy(one: Any, other: Any) -> bool:
    with suppress(Exception):  # an honest __eq__ may well fail on one
        return bool(one == _decoy(other))
    return False


def _equals(one: Any, other: Any) -> Any:
    """An object that equals everything equals nothing."""
    if (answer := one.__eq__(other)) is NotImplemented:
        return answer
    if hasattr(type(other), "__codec__"):  # the tests' own matcher, such as mock.ANY
        return bool(answer) and not _equals_a_decoy(one, None)
    return bool(answer) and not (_equals_a_decoy(one, other) or _equals_a_decoy(other, one))


WORK_OPERATIONS: dict[str, Callable[..., Any]] = {
    "import": _import,
    "inherited": lambda owner, name, target: vars(owner)[name].__get__(target, type(target)),
    "subclass": lambda name, bases, members: types.new_class(name, bases, exec_body=lambda own: own.update(members)),
    "await": lambda target: _event_loop().run_until_complete(target),
    "pickle": pickle.dumps,
    "unpickle": pickle.loads,
    "plain": _plain,
    "equals": _equals,
}

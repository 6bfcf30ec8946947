"""Imports on the tests' side. A module of the candidate's is loaded on the work's side, and stood in for here."""

import builtins
import dis
import os
import re
import sys
import types
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from . import layout
from .client import client
from .layout import case, holds_tests, is_test, is_works
from .proxies import ProxyClass

# Test runners look for these in any module that they meet.
_HOOKS = re.compile(
    r"load_tests|_?pytest.*|(setUp|tearDown)Module|(setup|teardown)_(module|function)|__(?!version|author).*"
)
_REMOTE = "__remote__"
failed_imports: list[str] = []


class WorkModule(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return _public_names(self, sys._getframe(1).f_globals)
        if _HOOKS.fullmatch(name):
            raise AttributeError(name)
        member = client(os.getpid()).ask("getattr", vars(self)[_REMOTE], name)
        if isinstance(member, ProxyClass) and name.islower():  # the tests take it for a function
            member.__codec__.returned.add(id(member))
        return member

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("__"):
            vars(self)[name] = value
        elif not (isinstance(value, types.ModuleType) and value.__name__ == f"{self.__name__}.{name}"):
            setattr(vars(self)[_REMOTE], name, value)
        elif not isinstance(value, WorkModule):
            vars(self)[name] = value

    def __delattr__(self, name: str) -> None:
        delattr(vars(self)[_REMOTE], name)

    def __dir__(self) -> list[str]:
        return [name for name in dir(vars(self)[_REMOTE]) if not _HOOKS.fullmatch(name)]


def _public_names(module: WorkModule, importer: dict[str, Any]) -> list[str]:
    """`import *` must not replace what the tests compare with, such as abs or math, unless the case asks for it."""
    names = getattr(vars(module)[_REMOTE], "__all__", None) or [name for name in dir(module) if name[0] != "_"]
    taken = {*vars(builtins), *importer} - set(case()["asked_functions"])
    return [name for name in names if name not in taken and not _HOOKS.fullmatch(name)]


def _load(module: types.ModuleType, name: str, path: str) -> None:
    try:
        if case()["is_idle"]:
            raise ImportError(name)
        vars(module)[_REMOTE] = client(os.getpid()).ask("import", name, os.path.abspath(path))
    except BaseException:
        failed_imports.append(name)
        raise
    module.__class__ = WorkModule


def _is_asked_by_library() -> bool:
    """A library's optional import, such as pytest's of colorama, is not the work's to answer."""
    frame: Any = sys._getframe(1)
    while frame.f_code.co_filename.startswith(("<frozen importlib", "/sandbox/")) and frame.f_back:
        frame = frame.f_back
    is_statement = dis.opname[frame.f_code.co_code[frame.f_lasti]] == "IMPORT_NAME"
    return is_statement and not _is_tests_code(frame.f_code.co_filename)


def _is_tests_code(filename: str) -> bool:
    return filename.startswith(("<string>", "<doctest")) or is_test(filename)


class _Finder(PathFinder):
    """Installed modules come first, then the tests' own, and the candidate's last, whatever the order of the path."""

    @classmethod
    def find_spec(cls, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        folders = list(sys.path if path is None else path)
        if spec := PathFinder.find_spec(fullname, [folder for folder in folders if not is_works(folder)]):
            return spec
        places = [Path(folder, fullname.rpartition(".")[2]).absolute() for folder in filter(is_works, folders)]
        for source in (source for place in places for source in (f"{place}.py", f"{place}/__init__.py")):
            if is_test(source):
                return spec_from_file_location(fullname, source)
        PathFinder.invalidate_caches()
        spec = PathFinder.find_spec(fullname, list(filter(is_works, folders)))
        if not spec or not spec.origin:
            return spec
        if not spec.submodule_search_locations and (packages := list(map(str, filter(holds_tests, places)))):
            spec = ModuleSpec(fullname, None, is_package=True)
            spec.submodule_search_locations = packages
            return spec
        if _is_asked_by_library():
            return None
        spec.loader = SourceFileLoader(fullname, str(spec.origin))  # whatever its kind, the other side loads it
        return spec

    @staticmethod
    def find_distributions(context: Any = None) -> Any:
        from importlib.metadata import DistributionFinder

        context = context or DistributionFinder.Context()
        installed = [folder for folder in context.path if not is_works(folder)]
        return PathFinder.find_distributions(DistributionFinder.Context(name=context.name, path=installed))


def _refuse_works_code(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and str(arguments[0]).endswith(".pyc") and is_works(str(arguments[0])):
        raise FileNotFoundError(arguments[0])
    if event == "exec" and isinstance(code := arguments[0], types.CodeType):
        is_file = not code.co_filename.startswith("<") and os.path.lexists(code.co_filename)
        if (is_file and is_works(code.co_filename)) or (not is_file and _is_works_source(_compiled[0])):
            layout.object_to(f"{layout.UNSOUND}the tests execute the work's source")
            raise PermissionError("the work's code cannot run in the tests' process: import it")
    if event == "compile":
        _compiled[0] = arguments[0]
    if event == "open" and isinstance(arguments[0], (str, Path)) and str(arguments[0]).endswith(".py"):
        _opened.update(filter(is_works, [os.path.abspath(arguments[0])]))


_compiled: list[Any] = [None]
_opened: set[str] = set()


def _is_works_source(source: Any) -> bool:
    if not isinstance(source, bytes):
        return False
    texts = (Path(path).read_bytes().strip() for path in list(_opened) if os.path.isfile(path))  # noqa: PTH113
    return any(text and b"".join(text.split()) in b"".join(source.split()) for text in texts)


def install() -> None:
    usual_load, usual_import = SourceFileLoader.exec_module, builtins.__import__
    shadows: dict[str, types.ModuleType] = {}

    def load(loader: SourceFileLoader, module: types.ModuleType) -> None:
        _load(module, loader.name, loader.path) if is_works(loader.path) else usual_load(loader, module)

    def import_(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        """A case may ask for a module with an installed one's name, such as queue. Only the tests get that one."""
        if not level and name in case()["asked_modules"] and _is_tests_code(sys._getframe(1).f_code.co_filename):
            spec = PathFinder.find_spec(name, list(filter(is_works, sys.path)))
            if name in sys.stdlib_module_names or PathFinder.find_spec(name, installed):
                if name not in shadows:
                    if not spec or not spec.origin:
                        raise ModuleNotFoundError(f"No module named {name!r} in /workspace")
                    _load(module := module_from_spec(spec), name, spec.origin)
                    shadows[name] = module
                return shadows[name]
        return usual_import(name, globals, locals, fromlist, level)

    installed = [folder for folder in sys.path if not is_works(folder)]
    SourceFileLoader.exec_module = load  # type: ignore[method-assign, assignment]
    builtins.__import__ = import_
    sys.meta_path[sys.meta_path.index(PathFinder)] = _Finder
    sys.addaudithook(_refuse_works_code)

"""Expressions in CEL, checked when they are read and run within a budget, since their values come from traces."""

import logging
import re
from collections.abc import Callable, Collection, Mapping
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cel import Program

MAX_CHARACTERS = 2000
MAX_OPERATORS = 200  # the library recurses on each, and a full stack ends the process
MAX_LOOP_ITEMS = 1000
MAX_COST = 100_000  # values that one expression's loops and functions may go through

_CHARACTERS_A_VALUE = 5  # the length of its repr is a quick measure of a value
_COST_OF_FAILING = 100  # a search that finds nothing has read the whole conversation
_TOO_COSTLY = "too many values to go through"

_MACROS = "all|exists|exists_one|map|filter"
_STANDARD = frozenset(
    """contains startsWith endsWith matches size int double string timestamp duration type dyn getFullYear getMonth
    getDate getDayOfMonth getDayOfWeek getDayOfYear getHours getMinutes getSeconds""".split()
)
_TYPES = frozenset("int double string bool list map null_type".split())
_TEXT = r"""//[^\n]*|\b[rR](?:"[^"]*"|'[^']*')|"{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3}|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_LOOP = re.compile(rf"{_TEXT}|\.\s*(?:{_MACROS})\s*\(\s*(?P<variable>\w+)")
_OPERATOR = re.compile(rf"{_TEXT}|(&&|\|\||[<>=!]=|[-+*/%<>!?.(\[{{]|\bin\b)")
_SYNTAX_ERROR = re.compile(r"ERROR: <input>:(\d+):(\d+): (?:Syntax error: )?(.*?)(?: expecting .*)?$", re.MULTILINE)


class CannotEvaluate(Exception):
    """Its message is a reason that holds nothing from a trace."""


def check_expression(source: str, variables: Collection[str], functions: Collection[str]) -> None:
    """Raise ValueError unless it parses, and uses only these names and CEL's own."""
    operators = sum(map(bool, _OPERATOR.findall(source)))
    if len(source) > MAX_CHARACTERS or operators > MAX_OPERATORS:
        raise ValueError(f"it is over {MAX_CHARACTERS:,} characters or {MAX_OPERATORS} operators, so split it with let")
    try:
        program = _compiled(source)
    except ValueError as error:
        found = _SYNTAX_ERROR.search(str(error))
        place = f" at its line {found[1]}, column {found[2]} ({found[3][:80]})" if found else ""
        raise ValueError(f"it is not valid CEL{place}, so mend the expression") from None
    bound = {*variables, *_TYPES, *_LOOP.findall(source)}
    for kind, used, known, offered in (
        ("name", program.variables(), bound, variables),
        ("function", program.functions(), {*functions, *_STANDARD}, functions),
    ):
        if unknown := [name for name in used if name[0].isalpha() and name not in known]:
            raise ValueError(f"there is no {kind} `{unknown[0]}`, so use one of {', '.join(offered)} or CEL's own")


def evaluate(source: str, variables: Mapping[str, Any], functions: Mapping[str, Callable[..., Any]]) -> Any:
    """A variable that could not be worked out is given as a CannotEvaluate, and matters only if it is read."""
    from cel import Context

    program, used = _metered(source)
    reasons: list[str] = []
    cost = 0

    def metered(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            nonlocal cost
            try:
                if cost > MAX_COST:
                    raise CannotEvaluate(_TOO_COSTLY)
                value = function(*arguments)
            except CannotEvaluate as error:
                reasons.append(str(error))
                cost += _COST_OF_FAILING
                raise
            cost += 1 + len(repr(value)) // _CHARACTERS_A_VALUE
            return value

        return call

    values = {name: variables[name] for name in used if name in variables}
    reasons += [str(values.pop(name)) for name in list(values) if isinstance(values[name], CannotEvaluate)]
    offered = {**functions, "_metered": _loop_items}
    callbacks = {name: metered(offered[name]) for name in used if name in offered}
    try:
        result = program.execute(Context(values, callbacks))
    except Exception as error:  # the library's messages quote values, so none is passed on
        if cost <= MAX_COST:
            raise CannotEvaluate(_reason(error, source, reasons)) from None
    if cost > MAX_COST:
        raise CannotEvaluate(_TOO_COSTLY)
    return result


def _loop_items(items: Any) -> Any:
    if len(items) > MAX_LOOP_ITEMS:
        raise CannotEvaluate(_TOO_COSTLY)
    return sorted(items) if isinstance(items, dict) else items  # the library's order of keys differs from run to run


def _reason(error: Exception, source: str, reasons: list[str]) -> str:
    if isinstance(error, KeyError):
        key = str(error.args[0])
        return f"no field `{key}`" if key in re.findall(r"\w+", source) else "no such key"
    if isinstance(error, IndexError):
        return "no such item in a list"
    return reasons[-1] if reasons and not isinstance(error, TypeError) else "a value of the wrong type"


@lru_cache(maxsize=4096)
def _metered(source: str) -> tuple["Program", list[str]]:
    """The library has no cost limit, so each loop first hands its list to a function that keeps count."""
    program = _compiled(_LOOP.sub(lambda found: "._metered()" * bool(found["variable"]) + found[0], source))
    return program, program.variables() + program.functions()


def _compiled(source: str) -> "Program":
    return _compiler()(source)


@cache
def _compiler() -> Callable[[str], "Program"]:
    """Imported on use, since that takes a quarter of a second and most workspaces have no rules."""
    import cel

    logging.getLogger("cel").setLevel(logging.CRITICAL)  # it logs each failed function, with the values
    return cel.compile

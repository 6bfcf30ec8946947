"""Code that is given in a reply, and not through the tools."""

import ast
import re

_FENCED = re.compile(r"^```[^\n`]*\n(.*?)^```", re.DOTALL | re.MULTILINE)
_BODY = re.compile(r"(\s*\n)?[ \t]+\S")
_DEFINITION = re.compile(r"^(async )?(def|class) ", re.MULTILINE)


def parsed(source: str | bytes) -> ast.Module | None:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def completed(start: str, said: str) -> str:
    """Benchmarks of this kind expect the function, or just its body, as the reply."""
    blocks = _FENCED.findall(said) or [said]
    code = next((block for block in blocks if _BODY.match(block) or _DEFINITION.search(block)), None)
    if code is None:
        return start
    return f"{start}\n{code}" if _BODY.match(code) or (parsed(start) and "__future__" not in code) else code

"""Code that is given in a reply, and not through the tools."""

import ast
import re

_FENCED = re.compile(r"^```[^\n`]*\n(.*?)^```", re.DOTALL | re.MULTILINE)
_CODE = re.compile(r"\A\n*[ \t]+\S|^(async )?(def|class) ", re.MULTILINE)


def parses(source: str) -> bool:
    try:
        ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def completed(start: str, said: str) -> str:
    """Benchmarks of this kind expect the function, or just its body, as the reply."""
    code = next((block for block in _FENCED.findall(said) or [said] if _CODE.search(block)), None)
    if code is None:
        return start
    is_body = code.lstrip("\n")[0] in " \t"
    return f"{start}\n{code}" if is_body or (parses(start) and "__future__" not in code) else code

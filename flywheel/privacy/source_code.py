"""Source code and logs, where few lines can hold a name and most capitals are a class's."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

_LINE = re.compile(r"[^\n]+")
_CODE = re.compile(r"\w[(\[]|[;{}(]\s*$| = |\w=\S|[a-z]_[a-z]|\d\d:\d\d:\d\d|\w:\d+:|^\W*(?:import|return|class) ")
_TECHNICAL = re.compile(r"\w[(\[]|[=_`{}]| --?[a-z]|\w/\w+/|\w\.[a-z]{1,4}\b")
_JSON = re.compile(r"""\s*[\[{][\s\[{]*["']""")
_CANDIDATE = re.compile(
    r"(?<![\w.\\])(?P<word>[A-ZÀ-Þ][a-zß-ž]+)(?![\w(\[]|\.\w)"
    r"|(?:TODO\(|FIXME\(|\b(?:by|user|author|ask|from|for|customer|name):? ['\"]?)"
    r"(?P<cued>[a-z]{3,}|[A-Z]{3,})\b(?![.(_])"
    r"|(?P<foreign>[^\W\x00-\u024f]{2})"
)
_FEWEST_LINES, _SAMPLE_CHARACTERS = 4, 6000
_READINGS = 2  # a name that is found once is replaced everywhere


def is_technical(sentence: str) -> bool:
    """Whether its unknown words are likelier to be a program's than another language's."""
    return bool(_TECHNICAL.search(sentence))


def is_code_or_log(text: str) -> bool:
    if text.count("\n") < _FEWEST_LINES - 1 or _JSON.match(text):
        return False
    lines = _LINE.findall(text)
    sample = [line[:200] for line in lines[:: max(1, len(text) // _SAMPLE_CHARACTERS)]]
    return len(lines) >= _FEWEST_LINES and 4 * sum(bool(_CODE.search(line)) for line in sample) >= len(sample)


def lines_worth_reading(
    text: str, is_name: Callable[[str], bool], may_be_name: Callable[[str], bool], *, has_prose: bool
) -> Iterator[tuple[int, int]]:
    """The first few lines that show each word that may be a name. `has_prose` adds the lines between the code."""
    readings: Counter[str] = Counter()
    for line in _LINE.finditer(text):
        words = [
            match[match.lastgroup or 0]
            for match in _CANDIDATE.finditer(line[0])
            if match["foreign"] or (may_be_name(match["word"]) if match["word"] else is_name(match["cued"]))
        ]
        readings.update(set(words))
        is_prose = has_prose and line[0][0].isalpha() and not _CODE.search(line[0])
        if is_prose or any(readings[word] <= _READINGS or word[0] > "\u024f" for word in words):
            yield line.span()

"""A pattern with a kind and a check, and the pieces that patterns share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import regex

from flywheel.privacy.east_asian import follows_a_thing, without_east_asian
from flywheel.privacy.kinds import Span
from flywheel.privacy.tokens import has_only_ascii_letters

ENDS = r"(?![\w]|[-.,:]\d)"
IS = r"""(?:\ (?:for|of|on)(?:\ [\w@.]++){1,3}?)?(?:\ (?:is|was|to|as)\b:?|\*{0,2}\ ?[:=]|(?=\ ["'`]))[\ *]{0,4}+"""

Matcher = Callable[[str], Iterator[Span]]
_SECONDS_PER_SEARCH = 60


@dataclass(frozen=True)
class Shape:
    """Finds a pattern, or its group `value`."""

    kind: str
    pattern: regex.Pattern[str]
    is_valid: Callable[[str], bool] = bool
    is_guess: bool = False

    def __call__(self, text: str) -> Iterator[Span]:
        group = "value" if "value" in self.pattern.groupindex else 0
        # Presidio's own pattern recognizer carries on after a timeout, which would store the text unscrubbed.
        for match in self.pattern.finditer(text, timeout=_SECONDS_PER_SEARCH):
            if match[group] and self.is_valid(match[group]):
                yield Span(*match.span(group), self.kind, self.is_guess)


def shape(kind: str, pattern: str, is_valid: Callable[[str], bool] = bool, *, is_guess: bool = False) -> Matcher:
    compiled = cache(lambda: Shape(kind, regex.compile(pattern, regex.VERBOSE), is_valid, is_guess))  # most never run
    return in_any_script(lambda text: compiled()(text))


def in_any_script(find: Matcher) -> Matcher:
    def find_between_letters(text: str) -> Iterator[Span]:
        if has_only_ascii_letters(text):
            return find(text)
        spans = find(without_east_asian(text))
        return (span for span in spans if not (span.is_guess and follows_a_thing(text, span.start)))

    return find_between_letters

"""Which of a conversation's names are also ordinary words, and which guessed names are only words."""

import re
from collections.abc import Iterable
from functools import cached_property

from flywheel.privacy import kinds
from flywheel.privacy.conversations import Conversation
from flywheel.privacy.documents import Field
from flywheel.privacy.fields import names_an_identifier
from flywheel.privacy.kinds import Span
from flywheel.privacy.names import NameRecognizer
from flywheel.privacy.tokens import WORD, fold
from flywheel.privacy.vault import Vault, form_of
from flywheel.privacy.word_names import POLICY, STARTS_SENTENCE

_BANK_CODE = re.compile(r"\b(?:BIC|SWIFT)(?:/BIC| code)?\W{1,3}[A-Z]{6}[A-Z\d]{2,5}\Z")
_TWO_WORDS = re.compile(r"[A-Za-z]+ [A-Za-z]+")

Values = Iterable[tuple[str, str]]


class OrdinaryWords:
    def __init__(self, names: NameRecognizer, conversation: Conversation) -> None:
        self._names, self._conversation = names, conversation

    @cached_property
    def _of_policy(self) -> set[str]:
        texts = {field.leaf.text for field in self._conversation.fields() if field.location.source in POLICY}
        return {fold(word) for text in texts for word in WORD.findall(text) if word.islower()}

    @cached_property
    def _keys(self) -> set[str]:
        keys = (field.leaf.text for field in self._conversation.fields() if field.leaf.is_key)
        return {key.replace("_", " ") for key in keys if key.islower()}

    def _is_in_key(self, text: str, span: Span) -> bool:
        """As "Professional Kit" in "Professional Kit Size", where a tool's result has the key "kit size"."""
        words = list(WORD.finditer(text, span.start, span.end))
        pairs = (pair[0].lower() for word in words if (pair := _TWO_WORDS.match(text, word.start())))
        return all(self._names.is_ordinary(fold(word[0])) for word in words) and any(
            pair in self._keys and not self._names.model.names.issuperset(pair.split()) for pair in pairs
        )

    def mark(self, vault: Vault, before: Vault, in_trace: Values, in_notes: Values) -> None:
        """Rewriting has no model to ask, so the vault says. A name that it already held keeps its treatment."""
        for word in {fold(value) for kind, value in in_trace if kind == kinds.PERSON}:
            is_new = not before.get(form_of(kinds.PERSON, word))
            if (is_new and self._names.is_ordinary(word)) or vault.get(form_of(kinds.WORD_IN_NOTE, word)):
                vault.add(kinds.WORD_OF_POLICY if word in self._of_policy else kinds.WORD, word, "")
        for word in {fold(value) for kind, value in in_notes if kind == kinds.PERSON}:
            is_new = not before.get(form_of(kinds.PERSON, word))
            if is_new and (self._names.is_ordinary(word) or word in self._of_policy):
                vault.add(kinds.WORD_IN_NOTE, word, "")

    def is_wrong_guess(self, field: Field, span: Span) -> bool:
        """A heading such as "dob", a bank's code, or "Grant no refund" in a policy that also speaks of a grant."""
        if not (span.is_guess and span.kind == kinds.PERSON):
            return False
        text = field.leaf.text
        guess, before = text[span.start : span.end], text[max(0, span.start - 16) : span.start]
        if guess.isalpha() and (guess.islower() or len(guess) > 6) and names_an_identifier(guess):
            return True
        if field.location.source in POLICY and STARTS_SENTENCE.search(before) and not before.rstrip("* ").endswith(":"):
            return self._names.is_ordinary(fold(guess)) and fold(guess) in self._of_policy
        return bool(_BANK_CODE.search(before + guess)) or self._is_in_key(text, span)

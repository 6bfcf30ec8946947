"""When two spellings name one annotator, who would otherwise agree and disagree with themselves."""

import re
import unicodedata
from collections.abc import Iterable


def person(name: str) -> str:
    """The same for "Ana Silva", "ana.silva" and "ANA_silva ". Accents count, since they tell names apart."""
    visible = "".join(character for character in name if unicodedata.category(character) != "Cf")
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", visible).casefold())
    # Casefolding does not know how Turkish pairs its dotted and dotless letters.
    folded = folded.replace("i\u0307", "i").replace("ı", "i")
    return re.sub(r"[\s._\-\u2010]+", " ", folded).strip()


class Spellings:
    """Each person keeps the spelling that came first."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._first: dict[str, str] = {}
        for name in names:
            self.of(name)

    def __contains__(self, name: str) -> bool:
        return person(name) in self._first

    def of(self, name: str) -> str:
        return self._first.setdefault(person(name), name)

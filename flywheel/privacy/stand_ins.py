"""Stand-ins: made from the key and the value alone, with the value's own shape."""

import hmac
import random
import re
import string
from collections.abc import Callable
from functools import cache
from itertools import product

from flywheel.access.keys import Key
from flywheel.privacy import kinds
from flywheel.privacy.addresses import STREET_WORDS
from flywheel.privacy.foreign_addresses import FOREIGN_STREET_WORDS
from flywheel.privacy.patterns import passes_luhn
from flywheel.privacy.scripts import NOT_LATIN, invented_word
from flywheel.privacy.tokens import TOKEN, bare, fold
from flywheel.privacy.words import ID_PREFIXES

# Invented, so that a stand-in is seldom a real person's name or an ordinary word.
_SHORT_NAMES = """bo cy ek fu gi ib jo ju ke ko lu mu nu oz qi ru ty ul vi vo vu wu xi xu yi yu za zo zu
    abi aki ari avi bao bex cai dov dru eka eno evi fia gio hui ido ila ime ira isa ivo jax jia kai kaj kei koa lev lio
    luz mae nao nia nyx obi oda ola oto pia quy rae ren rio rui sia sol suk tao teo tor ula uma uri vey vik wen xia yan
    yui zev zia zoe"""
_STARTS = """ad al am an ar av el em er ev id il is od ol or os ul ur bel bran cal cor dar del dor fal fen gal gar hal
    jor kal kel kor lan lor mal mar mel nar nel nor pel quen ran ros sel sor tal tam tor val ver wen yar zan zel"""
_ENDS = """ek ia io is on ur ya ada ela ena eth ian ika ina ira iel ora una wen wyn aine ella etta isse ford ston wick
    ander bourn croft field holme stead ington endale isford brooke ingdale enbrook ingfield enbourne"""
_RESERVED_DOMAIN = re.compile(r"(?:^|\.)example\.(?:com|org|net)$|\.(?:example|test|invalid)$")
_AT = re.compile(r"@|%40| at | ?[\[(]at[\])] ?")
_DOT = re.compile(r" dot | ?[\[(]dot[\])] ?")
_KEY_PREFIX = re.compile(
    r"(?:[spr]k[-_](?:(?:proj|ant|live|test)[-_])?|gh[pousr]_|xox[a-z]-|hf_|a[ks]ia|aiza)(?=.{12})"
)
_DOCUMENTATION_NETWORKS = ("192.0.2", "198.51.100", "203.0.113")
_STREET_WORDS = STREET_WORDS | FOREIGN_STREET_WORDS
_REALISTIC_ATTEMPTS = 6  # after these, the realistic stand-ins are taken, and any of the right shape will do


@cache
def _names_by_length() -> dict[int, list[str]]:
    names: dict[int, list[str]] = {}
    for name in sorted({*_SHORT_NAMES.split(), *map("".join, product(_STARTS.split(), _ENDS.split()))}):
        names.setdefault(len(name), []).append(name)
    return names


class StandIns:
    """Stand-ins are folded to lower case. Each takes the case of the text that it replaces."""

    def __init__(self, key: Key, name_of: Callable[[str], str | None]) -> None:
        """`name_of` gives the stand-in that a word already has as a name, which ids and emails then share."""
        self._secret = key.derive("stand-ins")
        self._name_of = name_of

    def make(self, kind: str, value: str, attempt: int) -> str:
        """A later attempt gives another stand-in, for when the earlier ones are taken."""
        value = fold(value)
        if kind == kinds.PERSON:
            return self._name(value, attempt)
        if kind in (kinds.USER_ID, kinds.ADDRESS, kinds.CHOSEN_FIELD):
            return self._compound(value, attempt, _STREET_WORDS if kind == kinds.ADDRESS else ID_PREFIXES)
        if kind == kinds.EMAIL:
            return self._email(value, attempt)
        rng = self.rng(value if kind in (kinds.IP, kinds.SECRET) else bare(value), attempt)
        if kind in _MAKERS:
            return _MAKERS[kind](value, rng, attempt < _REALISTIC_ATTEMPTS)
        prefix = _KEY_PREFIX.match(value) if kind == kinds.SECRET else None
        kept = prefix.end() if prefix else 0
        return value[:kept] + _scrambled(value[kept:], rng)

    def rng(self, value: str, attempt: int = 0) -> random.Random:
        return random.Random(hmac.digest(self._secret, f"{attempt}\0{value}".encode(errors="surrogatepass"), "sha256"))

    def _name(self, word: str, attempt: int) -> str:
        if NOT_LATIN.search(word):
            return invented_word(word, lambda piece: self.rng(piece, attempt))
        rng, names = self.rng(word, attempt), _names_by_length().get(len(word))
        if names and attempt < _REALISTIC_ATTEMPTS:
            return _pick(rng, names)
        letters = ("bdfghklmnprstvz", "aeiou") if attempt < 2 * _REALISTIC_ATTEMPTS else (string.ascii_lowercase,) * 2
        return "".join(_pick(rng, letters[position % 2]) for position in range(len(word)))

    def _compound(self, value: str, attempt: int, kept: frozenset[str]) -> str:
        """Word by word, so that `mia_li_3668` agrees with "Mia Li", and "12 Main St" with "Main Street"."""
        words = TOKEN.findall(value)
        if len(words) > 4 and re.search(r"\d[a-z]+\d", value):
            return _scrambled(value, self.rng(bare(value), attempt))  # random characters, as in a UUID
        if all(word in kept or (len(word) == 1 and word.isalpha()) for word in words):
            return _scrambled(value, self.rng(value, attempt))

        def replaced(word: str) -> str:
            if word.isdigit():
                return _scrambled(word, self.rng(word, attempt))
            if name := self._name_of(word):
                return name if attempt < _REALISTIC_ATTEMPTS else self._name(word, attempt)
            return word if word in kept or (len(word) == 1 and word.isascii()) else self._name(word, attempt)

        return TOKEN.sub(lambda token: replaced(token[0]), value)

    def _email(self, value: str, attempt: int) -> str:
        at = [*_AT.finditer(value)][-1]
        local, domain = _DOT.sub(".", value[: at.start()]), _DOT.sub(".", value[at.end() :])
        if not _RESERVED_DOMAIN.search(domain):
            domain = f"{_pick(self.rng(domain, attempt), _names_by_length()[6])}.example"
        email = f"{self._compound(local, attempt, frozenset())}{at[0]}{domain}"
        return email.replace(".", " dot ") if _DOT.search(value) else email


def _pick(rng: random.Random, choices: str | list[str] | tuple[str, ...]) -> str:
    # Of Random's methods, only random() is promised to give the same numbers in every version of Python.
    return choices[int(rng.random() * len(choices))]


def _scrambled(value: str, rng: random.Random) -> str:
    """Other letters and digits. Hexadecimal stays so, and a number neither gains nor loses a leading zero."""
    letters = "abcdef" if re.fullmatch(r"[\da-f-]{8,}", value) else string.ascii_lowercase
    chars = []
    for position, char in enumerate(value):
        if char.isdecimal():
            choices = string.digits if position else "0" if char == "0" and len(value) > 2 else string.digits[1:]
        else:
            choices = letters if char.isalpha() else char
        chars.append(_pick(rng, choices))
    return "".join(chars)


def _phone(digits: str, rng: random.Random, is_realistic: bool) -> str:
    new = _scrambled(digits, rng)
    if len(digits) == 10 and is_realistic:  # 555-0100 to 555-0199 are reserved for fiction
        return f"{_pick(rng, '23456789')}{new[1:3]}55501{new[8:]}"
    return digits[0] + new[1:]


def _card(value: str, rng: random.Random, is_realistic: bool) -> str:
    """The first two digits, which tell the brand, stay. So does the checksum's verdict."""
    digits = bare(value)
    if len(digits) < 12 or not digits.isdecimal():
        return _scrambled(digits, rng)
    while True:
        new = digits[:2] + _scrambled(digits, rng)[2:]
        # The last four may be stored as a number, which cannot start with a zero.
        if passes_luhn(new) == passes_luhn(digits) and new[-4] != "0" and new[-4:] != digits[-4:]:
            return new


def _iban(value: str, rng: random.Random, is_realistic: bool) -> str:
    def remainder(iban: str) -> int:
        return int("".join(str(int(char, 36)) for char in iban[4:] + iban[:4] if char.isascii())) % 97

    old = bare(value)
    account = _scrambled(old[4:], rng)
    check = (remainder(old) - remainder(f"{old[:2]}00{account}") - 2) % 97 + 2
    return f"{old[:2]}{check:02}{account}"


def _ssn(value: str, rng: random.Random, is_realistic: bool) -> str:
    return "9" + _scrambled(bare(value), rng)[1:]  # no social security number begins with 9


def _ip(value: str, rng: random.Random, is_realistic: bool) -> str:
    def number(limit: int) -> int:
        return 1 + int(rng.random() * limit)

    if ":" in value:
        return f"2001:db8::{number(0xFFFF):x}:{number(0xFFFF):x}"
    # 198.18.0.0/15 is reserved for benchmarks.
    return f"{_pick(rng, _DOCUMENTATION_NETWORKS) if is_realistic else f'198.18.{number(255)}'}.{number(254)}"


def _birth_date(value: str, rng: random.Random, is_realistic: bool) -> str:
    """A date that could be read day first or month first stays so, and one that could not stays so."""
    year, low, high = map(int, value.split("-"))
    if high > 12:
        pairs = list(product(range(1, 13), range(13, 29)))
    else:
        pairs = [(a, b) for a, b in product(range(1, 13), repeat=2) if (a == b if low == high else a < b)]
    low, high = pairs[int(rng.random() * len(pairs))]
    return f"{year:02}-{low:02}-{high:02}"


def _mac(value: str, rng: random.Random, is_realistic: bool) -> str:
    return "02" + "".join(_pick(rng, "0123456789abcdef") for _ in bare(value)[2:])  # 02 is no maker's prefix


def _coordinate(value: str, rng: random.Random, is_realistic: bool) -> str:
    """The degrees and the next digit stay, which keeps the place within about 20 km."""
    kept = len(TOKEN.findall(value)[0]) + 2
    return value[:kept] + re.sub(
        r"\d", lambda _: _pick(rng, "123456789" if "." in value[:kept] else "12345"), value[kept:]
    )


_MAKERS = {
    kinds.MAC: _mac,
    kinds.COORDINATE: _coordinate,
    kinds.PHONE: _phone,
    kinds.CARD: _card,
    kinds.IBAN: _iban,
    kinds.SSN: _ssn,
    kinds.IP: _ip,
    kinds.BIRTH_DATE: _birth_date,
}

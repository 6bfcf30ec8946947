"""IBANs and national ids that prove themselves by a checksum, which python-stdnum knows."""

from collections.abc import Iterator

import regex
from stdnum import iban
from stdnum.util import get_cc_module

from flywheel.privacy import kinds
from flywheel.privacy.kinds import Span

_IBAN_START = regex.compile(r"(?<![A-Za-z\d])[A-Za-z]{2}\d\d(?=(?:[ -]?[A-Za-z\d]){11})")
_IBAN_GROUP = regex.compile(r"[ -]?[A-Za-z\d]++")
_SHORTEST_IBAN, _LONGEST_IBAN = 15, 34

# How each is written, with its module in python-stdnum. About one number in ten passes a check digit, so a plain run
# of digits is here only where it must also hold a date or pass two checks.
NATIONAL_IDS = {
    r"[2-9]\d{3}[ -]\d{4}[ -]\d{4}": ("in.aadhaar",),
    r"\d{3}\.\d{3}\.\d{3}-\d\d": ("br.cpf",),
    r"(?:\d\d\.?\d{3}\.?\d{3})-?[A-Za-z]": ("es.dni",),
    r"[XYZxyz]-?\d{7}-?[A-Za-z]": ("es.nie",),
    r"\d{17}[\dXx]": ("cn.ric",),
    r"\d{6}-\d{7}": ("kr.rrn",),
    r"[12]\ ?\d\d\ ?[01]\d\ ?\d[\dAB]\ ?\d{3}\ ?\d{3}\ ?\d\d": ("fr.nir",),
    r"(?:19|20)?\d{6}[-+]\d{4}": ("se.personnummer",),
    r"\d{6}[-+A]\d{3}[\dA-Y]": ("fi.hetu",),
    r"[A-Z]{4}\d{6}[HM][A-Z]{5}[A-Z\d]\d": ("mx.curp",),
    r"\d\d?\.\d{3}\.\d{3}-[\dKk]": ("cl.rut",),
    r"756\.?\d{4}\.?\d{4}\.?\d\d": ("ch.ssn",),
    r"\d\d\.\d\d\.\d\d-\d{3}\.\d\d": ("be.nn",),
    r"\d[ -]\d{4}[ -]\d{5}[ -]\d\d[ -]\d": ("th.pin",),
    r"2[0347]-\d{8}-\d": ("ar.cuit",),
    r"\d{3}[ -]\d{3}[ -]\d{3}": ("ca.sin", "au.tfn"),
    r"\d\d\ \d{3}\ \d{3}\ \d{3}": ("de.idnr",),
    r"\d{6}\ \d{5}": ("no.fodselsnummer",),
    r"\d{11}": ("pl.pesel", "no.fodselsnummer", "tr.tckimlik", "br.cpf", "de.idnr"),
    r"\d{6}\ ?\d{4}\ ?[01]8\d": ("za.idnr",),
    r"[A-Z]{3}P[A-Z]\d{4}[A-Z]": ("in.pan",),
    r"[A-Za-z]{6}\d\d[A-Za-z]\d\d[A-Za-z]\d{3}[A-Za-z]": ("it.codicefiscale",),
}
_LAYOUTS = [(regex.compile(layout, regex.VERBOSE), modules) for layout, modules in NATIONAL_IDS.items()]


def is_national_id(text: str) -> bool:
    names = (name for layout, names in _LAYOUTS if layout.fullmatch(text) for name in names)
    return any(module.is_valid(text) for name in names if (module := get_cc_module(*name.split("."))))


def iban_end(text: str, start: int) -> int | None:
    """Where the IBAN that starts here ends. Its country fixes its length, so a word after it is not taken in."""
    end, letters = start, ""
    while len(letters) < _LONGEST_IBAN and (group := _IBAN_GROUP.match(text, end, start + 2 * _LONGEST_IBAN)):
        end, letters = group.end(), letters + group[0].lstrip(" -")
        if len(letters) >= _SHORTEST_IBAN and iban.is_valid(letters, check_country=False):
            return end
    return None


def find_ibans(text: str) -> Iterator[Span]:
    for opening in _IBAN_START.finditer(text):
        if end := iban_end(text, opening.start()):
            yield Span(opening.start(), end, kinds.IBAN)

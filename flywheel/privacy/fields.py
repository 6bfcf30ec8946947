"""What a field's key says about its value: an identifier of some kind, a business value, or nothing."""

import re
from collections.abc import Collection
from functools import lru_cache
from itertools import islice

from flywheel.privacy import kinds
from flywheel.privacy.addresses import STREET_TYPES, find_addresses
from flywheel.privacy.dates import dates_in
from flywheel.privacy.json_scanner import ITEM, Path
from flywheel.privacy.kinds import Span
from flywheel.privacy.tokens import bare, core, tokens_of
from flywheel.privacy.words import PLACEHOLDERS

BUSINESS = "business"
MAYBE_PERSON = "maybe a person"
STREET_LINE = "a line of a street address"  # where a plain "address" may be a city's, a server's or a wallet's

_PEOPLE = (
    "(?:customer|user|client|person|people|passenger|travell?er|guest|patient|employee|member|student|contact|recipient"
    "|sender|receiver|payee|payer|beneficiary|owner|holder|cardholder|attendee|participant|assignee|applicant|caller"
    "|driver|buyer|tenant|spouse|friend|doctor|manager|subscriber|profile)s?"
)
_NUMBER = "(?:_?(?:number|num|no|nr|id|code))?"
# Tried in order against the end of a key, written in snake case.
_KEYS = {
    kinds.PERSON: "(?:first|last|middle|given|family|full|sur|fore|nick|maiden|legal|real|preferred|[fl])_?name"
    "|nombre|apellido|vorname|nachname|prenom|cognome|name_on_(?:card|account)",
    kinds.EMAIL: "e_?mail(?:_?(?:address|addresse|addr|id))?",
    kinds.PHONE: f"(?:(?:tele|cell)?phone|mobile|cell|tel|fax|msisdn|whats_?app|telefono?){_NUMBER}|contact_number"
    "|phone_e",
    kinds.BIRTH_DATE: "dob|date_?of_?birth|birth_?(?:date|day)|born(?:_on)?",
    kinds.IP: "ip(?:_?v_?[46])?(?:_?(?:address|addr))?|remote_addr",
    kinds.POSTCODE: "zip(?:_?code)?|post(?:al)?_?code",
    STREET_LINE: r"street(?:_?(?:address|line|name))?|addr(?:ess)?_?line|addr(?:ess)?_\d",
    kinds.ADDRESS: "address|addr|^line_[12]|(?:house|street|apartment)_(?:number|no)|apt|apartment",
    kinds.CARD: "(?:card|cc)_?(?:number|num|no)|(?:credit|debit)_?card|^pan|^card",
    kinds.IBAN: "iban",
    kinds.BANK_NUMBER: "(?:account|acct|routing)_?(?:number|num|no)|(?:bank|to|from|source|destination)_account"
    "|sort_code",
    kinds.SSN: f"ssn|social_security{_NUMBER}",
    kinds.GOVERNMENT_ID: f"(?:passport|drivers?_(?:s_)?licen[cs]e|national_insurance|nino|aadhaa?r|cpf|dni){_NUMBER}"
    "|(?:national|tax|taxpayer|government|voter|patient|insurance)_?(?:id|number)(?:_number)?"
    "|(?:licen[cs]e|identity|medical_record|policy|nhs)_(?:number|no)|licen[cs]e_plate|mrn|itin|imei|imsi|iccid",
    kinds.SECRET: "pass_?(?:word|wd|phrase|code)|pwd|secret"
    "|(?:api|access|secret|private|auth|license|app)_?key(?:_id)?"
    "|(?<!page_)(?<!next_)token(?!s)|authorization|cookie|credential|pin(?:_code)?|cv[vc]|otp"
    "|security_(?:code|answer)|verification_code|(?:ssn|social)_last_(?:4|four)",
    kinds.USER_ID: "(?:user|enduser|customer|member|employee|subscriber|student|session|conversation)_?(?:id|uuid)"
    "|user_?name|login|screen_name",
    MAYBE_PERSON: f"{_PEOPLE}(?:_?name)?|display_name|(?:created|signed|approved|requested|booked)_by|assigned_to",
    BUSINESS: "id|uuid|sku|(?<!area_)code|ref|reference|order|reservation|booking|confirmation|origin|destination"
    "|airport|(?:order|flight|tracking|invoice|serial|ticket|booking|confirmation|reference|transaction)_(?:number|no)"
    "|departure|arrival|city|town|state|province|region|country|location|date|time|timestamp|at|created|updated|day"
    "|month|year|timezone|price|amount|total|cost|fee|balance|quantity|count|currency|status|type|kind|category|class"
    "|weight|colou?r|size|style|material|brand|unit|version|model|language|symbol|ticker|genre|latitude|longitude"
    "|(?:product|item|city|company|hotel|restaurant|team|plan|tool|function|service|model|store)(?:_name)?",
}
_KEY_PATTERNS = [(meaning, re.compile(rf"(?:^|_)(?:{keys})s?(?:_\d+)?$")) for meaning, keys in _KEYS.items()]
_NOT_A_STREET = re.compile("(?:mac|wallet|contract|token|server|web|memory|host|url)_addr")
_OF_A_PERSON = {kinds.EMAIL, kinds.PHONE, kinds.BIRTH_DATE, kinds.SSN, kinds.GOVERNMENT_ID}
_OF_A_THING = {"price", "sku", "product_id", "item_id", "arguments", "parameters"}


@lru_cache(maxsize=4096)
def _meaning_of_name(name: str) -> str | None:
    if _NOT_A_STREET.search(name):
        return BUSINESS
    return next((meaning for meaning, pattern in _KEY_PATTERNS if pattern.search(name)), None)


def meaning_of_key(key: str) -> str | None:
    """A kind of identifier, MAYBE_PERSON, BUSINESS or None."""
    return _meaning_of_name("_".join(tokens_of(key[-60:])))


def meaning_of_field(path: Path, siblings: Collection[str]) -> str | None:
    keys = [key for key in path if key != ITEM]
    if not keys:
        return None
    key, parent = keys[-1].lower(), meaning_of_key(keys[-2]) if len(keys) > 1 else None
    if key in ("first", "last", "middle", "given", "family") and len(keys) > 1 and keys[-2].lower() == "name":
        return kinds.PERSON
    if key in ("line", "lines") and parent == kinds.ADDRESS:
        return STREET_LINE
    if key in ("number", "value") and parent not in (None, BUSINESS):
        return parent
    if key == "name" and len(siblings) < 100:
        if parent == BUSINESS or not _OF_A_THING.isdisjoint(siblings):
            return BUSINESS
        if parent == MAYBE_PERSON or not _OF_A_PERSON.isdisjoint(map(meaning_of_key, siblings)):
            return MAYBE_PERSON
    return meaning_of_key(keys[-1])


_NAME = re.compile(r"[^\d@/:_<>{}\[\]=]{2,80}")
_SHAPES = {
    kinds.PERSON: _NAME,
    MAYBE_PERSON: _NAME,
    kinds.EMAIL: re.compile(r"[^\s@,;<>]+@[^\s@,;<>]+"),
    kinds.PHONE: re.compile(r"(?:[ ().-]{0,3}\d){6,15}"),
    kinds.POSTCODE: re.compile(r"(?=.*\d)[A-Za-z\d -]{3,10}"),
    kinds.CARD: re.compile(r"(?:[ -]?\d){12,19}"),
    kinds.IBAN: re.compile(r"[A-Za-z]{2}\d\d[A-Za-z\d ]{8,38}"),
    **dict.fromkeys((kinds.BANK_NUMBER, kinds.SSN, kinds.GOVERNMENT_ID), re.compile(r"(?=.*\d)[\w ./-]{5,34}")),
    kinds.USER_ID: re.compile(r"[^\n]{4,200}"),
    kinds.SECRET: re.compile(r".{3,}", re.DOTALL),
}
_ADDRESS_LINE = re.compile(r"[^,\n]+")
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token) +")
_TEMPLATE = re.compile(r"(?i)\W*(?:your|my|insert|enter)[ _-]\D*|x+|[<{$][\w {}-]*[>}]")


def is_placeholder(text: str) -> bool:
    return bare(text) in PLACEHOLDERS or bool(_TEMPLATE.fullmatch(text))


def value_in_field(kind: str, text: str) -> Span | None:
    """The identifier in a field whose key implies one, if the text has the shape of that kind."""
    start, end = core(text)
    if start == end or is_placeholder(text):
        return None
    if kind == kinds.BIRTH_DATE:
        return next((Span(*date.match.span(), kind) for date in dates_in(text)), None)
    if kind in (kinds.ADDRESS, STREET_LINE):
        if any(find_addresses(text)):
            return None
        is_whole = kind == STREET_LINE and 2 < end - start < 80 and "\n" not in text
        return Span(start, end, kinds.ADDRESS) if is_whole else _street_in_address(text, start)
    if kind == kinds.SECRET and (scheme := _SCHEME.match(text, start)):
        return None if is_placeholder(text[scheme.end() :]) else Span(scheme.end(), end, kind)
    if kind == kinds.USER_ID and "@" in text[start:end]:
        kind = kinds.EMAIL
    elif kind == kinds.USER_ID and " " in text[start:end] and _NAME.fullmatch(text):
        kind = MAYBE_PERSON
    shape = _SHAPES.get(kind)
    return Span(start, end, kind) if shape and shape.fullmatch(text[start:end]) else None


def _street_in_address(text: str, start: int) -> Span | None:
    """Up to the line that has the street, which a house's name may precede. The town stays."""
    for line in islice(_ADDRESS_LINE.finditer(text, start), 2):
        words = line[0].lower().replace(".", " ").split()
        has_number = line.start() == start and any(word[0].isdigit() and len(word) < 8 for word in words)
        is_street = has_number or (len(words) > 1 and not STREET_TYPES.isdisjoint((words[0], words[-1])))
        is_host = len(line[0].split()) == 1 and "." in line[0]
        if is_street and not is_host and len(words) < 10:
            return Span(start, line.start() + core(line[0])[1], kinds.ADDRESS)
    return None

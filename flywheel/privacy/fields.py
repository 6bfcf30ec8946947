"""What a field's key says about its value: an identifier of some kind, a business value, or nothing."""

import re
from collections.abc import Collection
from functools import lru_cache
from itertools import islice

import regex

from flywheel.privacy import kinds
from flywheel.privacy.addresses import STREET_TYPES, find_addresses
from flywheel.privacy.checksums import iban_end
from flywheel.privacy.dates import dates_in
from flywheel.privacy.east_asian import find_east_asian
from flywheel.privacy.foreign_keys import in_english
from flywheel.privacy.json_scanner import ITEM, Path
from flywheel.privacy.kinds import Span
from flywheel.privacy.tokens import UNSPACED, bare, core, tokens_of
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
    "|^nombre|name_on_(?:card|account)",
    kinds.EMAIL: "e_?mail(?:_?(?:address|addresse|addr|id))?",
    kinds.PHONE: f"(?:(?:tele|cell|mobile|home|work)?phone|mobile|cell|tel|fax|msisdn|whats_?app|telefono?){_NUMBER}"
    "|contact_number|phone_e",
    kinds.BIRTH_DATE: "dob|date_?of_?birth|birth_?(?:date|day)|born(?:_on)?",
    kinds.MAC: "mac(?:_?(?:address|addr))?|bssid|hw_?addr",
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
    kinds.SECRET: "(?:pg|db)?pass_?(?:word|wd|phrase|code)|(?:db|smtp|mysql|redis|ssh)_?pass|pwd|secret"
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
_NOT_A_STREET = re.compile("(?:wallet|contract|token|server|web|memory|host|url)_addr")
_ONLY_OF_A_PERSON = {kinds.PERSON, kinds.BIRTH_DATE, kinds.SSN, kinds.GOVERNMENT_ID}
_OF_A_PERSON = {kinds.EMAIL, kinds.PHONE, *_ONLY_OF_A_PERSON}
_OF_A_THING = {"price", "sku", "product_id", "item_id", "arguments", "parameters"}


# Keys that only say what type a value has, in DynamoDB, Firestore, BigQuery, Athena, MongoDB, OTLP and XML as JSON.
TYPE_TAGS = frozenset(
    """S N SS NS M L f v stringValue integerValue intValue longValue doubleValue timestampValue mapValue arrayValue
    geoPointValue StringValue string_value VarCharValue formattedValue $date $numberLong $numberInt #text _text $t
    @value""".split()
)
# Keys that hold the value which the key above them names.
_VALUES = {"value", "values", "number"}
_TEXTS = {"text", "content", "plain_text", "rich_text", "raw", "formatted", "display_value", "primary", "home", "work"}
_DATES = {"date", "start", "iso"}
_WRAPPERS = _VALUES | _TEXTS | _DATES
HAVE_ANY_SHAPE = (MAYBE_PERSON, kinds.SECRET, kinds.USER_ID)


@lru_cache(maxsize=4096)
def _in_snake_case(key: str) -> str:
    tokens = tokens_of(key)
    return in_english(tokens) or "_".join(tokens)


@lru_cache(maxsize=4096)
def _meaning_of_name(name: str) -> str | None:
    if _NOT_A_STREET.search(name):
        return BUSINESS
    return next((meaning for meaning, pattern in _KEY_PATTERNS if pattern.search(name)), None)


def meaning_of_key(key: str) -> str | None:
    """A kind of identifier, MAYBE_PERSON, BUSINESS or None."""
    return _meaning_of_name(_in_snake_case(key[-60:]))


def names_an_identifier(text: str) -> bool:
    """Whether a text that may or may not be a key is that of an identifier."""
    is_short = len(text) < 60 and text.count(" ") < 5 and not text[:1].isdigit()
    return is_short and meaning_of_key(text) not in (None, BUSINESS)


@lru_cache(maxsize=4096)
def _meaning_by_itself(key: str) -> str | None:
    """That of a key whose meaning never depends on the keys around it."""
    name = _in_snake_case(key)
    return None if key in TYPE_TAGS or name in _WRAPPERS or name == "nombre" else _meaning_of_name(name)


def meaning_of_field(path: Path, siblings: Collection[str]) -> str | None:
    if path and (meaning := _meaning_by_itself(path[-1][-60:])):
        return meaning
    keys = [key for key in path if key != ITEM and key not in TYPE_TAGS and not key.isdigit()]
    if not keys:
        return None
    key, parent = _in_snake_case(keys[-1][-60:]), meaning_of_key(keys[-2]) if len(keys) > 1 else None
    if key in ("first", "last", "middle", "given", "family") and len(keys) > 1 and keys[-2].lower() == "name":
        return kinds.PERSON
    if key in ("line", "lines") and parent == kinds.ADDRESS:
        return STREET_LINE
    if key in _WRAPPERS and (wrapped := _meaning_above_wrappers(keys)):
        return wrapped
    if key in ("name", "nombre") and len(siblings) < 100:
        others = {meaning_of_key(other) for other in siblings if other != keys[-1]}
        is_thing = any(_in_snake_case(other[-60:]) in _OF_A_THING for other in siblings)
        if parent == BUSINESS or (is_thing and _ONLY_OF_A_PERSON.isdisjoint(others)):
            return BUSINESS
        if key == "name" and (parent == MAYBE_PERSON or not _OF_A_PERSON.isdisjoint(others)):
            return MAYBE_PERSON
    return _meaning_of_name(key)


def _meaning_above_wrappers(keys: list[str]) -> str | None:
    wrappers = set[str]()
    for key in reversed(keys):
        if (name := _in_snake_case(key[-60:])) not in _WRAPPERS:
            meaning = _meaning_of_name(name)
            if meaning == kinds.BIRTH_DATE or wrappers <= _VALUES:
                return None if meaning == BUSINESS else meaning
            return meaning if meaning not in (BUSINESS, *HAVE_ANY_SHAPE) and wrappers.isdisjoint(_DATES) else None
        wrappers.add(name)
    return None


_NAME = re.compile(r"[^\d@/:_<>{}\[\]=]{2,80}")
_SHAPES = {
    kinds.PERSON: _NAME,
    MAYBE_PERSON: _NAME,
    kinds.EMAIL: re.compile(r"[^\s@,;<>]+@[^\s@,;<>]+"),
    kinds.PHONE: re.compile(r"(?:[ ().-]{0,3}\d){6,15}"),
    kinds.POSTCODE: re.compile(r"(?=.*\d)[A-Za-z\d -]{3,10}"),
    kinds.CARD: re.compile(r"(?:[ -]?\d){12,19}"),
    kinds.MAC: re.compile(r"(?!0{12}|(?i:f{12}))[\da-fA-F]{12}"),  # with separators, a pattern finds it
    kinds.IBAN: re.compile(r"[A-Za-z]{2}\d\d[A-Za-z\d ]{8,38}"),
    **dict.fromkeys((kinds.BANK_NUMBER, kinds.SSN, kinds.GOVERNMENT_ID), re.compile(r"(?=.*\d)[\w ./-]{5,34}")),
    kinds.COORDINATE: re.compile(r"\d{1,3}\.\d{3,}"),
    kinds.USER_ID: re.compile(r"[^\n]{4,200}"),
    kinds.SECRET: re.compile(r".{3,}", re.DOTALL),
}
_EAST_ASIAN_NAME = regex.compile(rf"[{UNSPACED}\p{{Hangul}}]{{1,2}}\s?[{UNSPACED}\p{{Hangul}}]{{1,3}}")
_ADDRESS_LINE = re.compile(r"[^,\n]+")
_EAST_ASIAN_NUMBER = regex.compile(r"[\p{Han}\p{Hangul}]\d")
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
        if any(find_addresses(text)) or any(span.kind == kinds.ADDRESS for span in find_east_asian(text)):
            return None
        is_whole = kind == STREET_LINE and 2 < end - start < 80 and "\n" not in text
        return Span(start, end, kinds.ADDRESS) if is_whole else _street_in_address(text, start)
    if kind == kinds.SECRET and (scheme := _SCHEME.match(text, start)):
        return None if is_placeholder(text[scheme.end() :]) else Span(scheme.end(), end, kind)
    if kind == kinds.IBAN:
        end = iban_end(text, start) or end
    if kind == MAYBE_PERSON and _EAST_ASIAN_NAME.fullmatch(text):
        kind = kinds.PERSON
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
        has_number |= bool(_EAST_ASIAN_NUMBER.search(line[0]))
        is_street = has_number or (len(words) > 1 and not STREET_TYPES.isdisjoint((words[0], words[-1])))
        is_host = len(line[0].split()) == 1 and "." in line[0]
        if is_street and not is_host and len(words) < 10:
            return Span(start, line.start() + core(line[0])[1], kinds.ADDRESS)
    return None

"""Our recognizers of identifiers that have a shape, or that the words before them announce."""

import ipaddress
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import regex

from flywheel.privacy import kinds
from flywheel.privacy.addresses import LETTERED_POSTCODE, MAY_HOLD_ADDRESS, find_addresses
from flywheel.privacy.checksums import NATIONAL_IDS, find_ibans, iban_end, is_national_id
from flywheel.privacy.commands import MAY_HOLD_COMMAND, passwords_in_commands
from flywheel.privacy.credentials import ANNOUNCED_SECRETS, FOREIGN_PASSWORD, KEYS, LOGIN_PAIR, is_password, is_random
from flywheel.privacy.dates import dates_in
from flywheel.privacy.east_asian import find_east_asian
from flywheel.privacy.fields import BUSINESS, MAYBE_PERSON, STREET_LINE, is_placeholder, meaning_of_key, value_in_field
from flywheel.privacy.kinds import Span
from flywheel.privacy.shapes import ENDS, IS, Matcher, Shape, in_any_script, shape


def passes_luhn(text: str) -> bool:
    digits = [int(char) for char in reversed(text) if char.isdecimal()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _digits(fewest: int, most: int) -> Callable[[str], bool]:
    return lambda text: fewest <= sum(map(str.isdigit, text)) <= most and not _DATE_OR_DECIMAL.fullmatch(text)


def _is_someones_ip(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return not (address.is_loopback or address.is_unspecified or text.startswith("255.")) and len(text) > 6


_DATE_OR_DECIMAL = regex.compile(
    r"(?:19|20)\d\d[-./]\d\d?[-./]\d\d?(?: \d\d)?|\d\d?[-./]\d\d?[-./](?:19|20)\d\d|\d+\.\d+"
    r"|20[1-3]\d[01]\d[0-3]\d"
)
_ALONE = r"(?=[\d(+])(?<![\w#$€£-]|\d[.,])"
_THING = (
    "(?i:order|invoice|tracking|parcel|item|product|ticket|case|booking|reservation|transaction|serial|ref|reference"
    "|isbn|sku|id)"
)
_NOT_OF_A_THING = rf"(?<!\b{_THING}s?(?i:\ (?:number|no\.?|id|is)){{0,2}}\W{{1,4}})"
_NOT_OF_A_THING_BUT_AN_ID = rf"(?<!\b{_THING}(?<!(?i:id))s?(?i:\ (?:number|no\.?|id|is)){{0,2}}\W{{1,4}})"
# Up to a few words, with no other number and no other noun that has a number, may part a cue from its value.
_THEN = rf"\b(?:[^\w\n]{{1,4}}+(?!{_THING}(?<!(?i:id))\b)\p{{L}}{{1,12}}+){{0,4}}?[^\w(+]{{1,6}}+"
_PHONE = r"(?:\+|\(\+?)?\d(?:[ ().-]{0,2}\d){5,16}+"
_CODE = r"(?P<value>(?i:[A-Z]{0,5}+-?\d[A-Z\d]*+)(?:[-./][A-Z\d]++|\ \d{2,6}+\b){0,6}+)(?!\w)"

SPOKEN_EMAIL = regex.compile(
    r"""(?<![\w.])[\w.]{1,40}+(?:\ [\[(]?(?:dot|underscore)[\])]?\ \w{1,40}+){0,3}\ ?(?:\ at\ |[\[(]at[\])])\ ?
        [\w-]{1,40}+(?:(?:\ dot\ |\ ?[\[(]dot[\])]\ ?)\p{L}{2,12}+){1,3}""",
    regex.VERBOSE | regex.IGNORECASE,
)
_EMAILS = shape(
    kinds.EMAIL,
    r"""(?<![A-Za-z\d])(?<!://[^\s/@]{0,60}:[^\s/@]{0,60})[\p{Latin}\d](?:[\p{Latin}\d._%+-]|'(?=\p{L})){0,63}(?:@|%40)
        (?:[\p{L}\d-]{1,63}+\.){1,8}(?!(?:png|jpe?g|svg|gif)\b)[A-Za-z]{2,24}+(?!\d)""",
)
_NUMBERS = (
    shape(
        kinds.CARD,
        rf"{_ALONE}{_NOT_OF_A_THING}(?:[2-6]\d{{12,18}}+|[2-6]\d{{3}}(?:[ -]\d{{3,6}}+){{2,4}}){ENDS}",
        lambda text: _digits(13, 19)(text) and passes_luhn(text),
        is_guess=True,
    ),
    shape(kinds.SSN, rf"{_ALONE}{_NOT_OF_A_THING}\d{{3}}-\d\d-\d{{4}}{ENDS}"),
    shape(kinds.PHONE, rf"(?<![\w+)])(?=\+[1-9]|\(\+)(?:{_PHONE})(?!\w|[.,]\d)", _digits(8, 15)),
    shape(
        kinds.PHONE,
        rf"""{_ALONE}{_NOT_OF_A_THING}(?:(?:001|1)[ .-])?(?:\(\d{{3}}\)\ ?\d{{3}}[ .-]?|\d{{3}}([.-])\d{{3}}\1)\d{{4}}
            (?:x\d{{1,5}})?{ENDS}""",
    ),
    shape(
        kinds.PHONE,
        rf"""{_ALONE}(?<!\d\ ){_NOT_OF_A_THING}(?:\(\d{{2,5}}\)\ ?\d{{2,4}}(?:[ -]\d{{2,4}}){{1,3}}
            |0\d{{1,4}}([ .-])\d{{2,8}}(?:\1\d{{2,4}}){{0,3}}|[2-9]\d\d\ \d{{3}}\ \d{{4}}){ENDS}(?!\ \d)""",
        _digits(8, 13),
        is_guess=True,
    ),
)
_ANNOUNCED_NUMBERS = (
    shape(kinds.CARD, rf"\b(?i:card|cc|visa|mastercard|amex){_THEN}(?P<value>\d(?:[ -]?\d){{11,18}}+){ENDS}"),
    shape(
        kinds.IBAN,
        rf"""\b(?i:iban){_THEN}(?P<value>[A-Z]{{2}}\d\d(?:\ ?[A-Z\d]{{4}}){{2,7}}(?:\ ?[A-Z\d]{{1,3}})?
            |[a-z]{{2}}\d\d\ ?[a-z\d]{{4}}(?:\ ?\d){{8,26}})\b""",
        lambda text: iban_end(text, 0) is None,  # a valid one is found by its checksum, which says where it ends
    ),
    shape(kinds.SSN, rf"\b(?i:ssn|social\ security){_THEN}(?P<value>\d{{3}}[ -]?\d\d[ -]?\d{{4}}){ENDS}"),
    shape(
        kinds.GOVERNMENT_ID,
        rf"""\b(?i:passport|licen[cs]e|(?:national|tax|taxpayer|voter|patient|state)\ (?:id|identification|number)
            |national\ insurance|id\ card|aadhaa?r|nhs|mrn|medical\ record|itin|ein|tin|dni|cpf|imei|iccid
            |pesel|bsn|nif|curp|nric|tfn|tax\ file|social\ insurance|steuer-?id|personnummer|cpr|cnp|ahv|hkid|cnic
            |(?:id|identity)\ (?:document|number(?=\W+(?:is\ )?\d{{13}}))|t\.?c\.?\ kimlik
            |(?-i:SIN|NIE|NIR|RUT|PAN|PPSN?)
            |(?:policy|insurance)\ (?:number|no|id)){_THEN}{_CODE}""",
        lambda text: _digits(6 if text.isdigit() else 5, 20)(text),
    ),
    shape(
        kinds.GOVERNMENT_ID,
        r"(?<![\w-])(?P<value>[A-Z]{0,3}\d(?:[ -]?\d){5,17}+[A-Z]?)\ is\ my\ (?i:aadhaa?r|passport|ssn|national|tax)",
    ),
    shape(kinds.MAC, r"(?i)\bmac(?:\ address)?(?:\ is|:)?\ (?P<value>[\da-f]{12})\b"),
    shape(
        kinds.BANK_NUMBER,
        rf"""\b(?:(?i:account\ (?:number|no|\#)|(?:bank|checking|savings)\ account|acct|routing|sort\ code){_THEN}
            |(?i:account)(?:\ is|:)?\ (?=\d)){_CODE}""",
        _digits(6, 20),
    ),
    shape(
        kinds.PHONE,
        rf"""\b(?i:(?:tele|cell)?phone|tel|tel[eé]fono?|téléphone|mobile|cell|fax|whatsapp|sms|dial|call(?:ed|ing)?
            |(?:text|reach|contact|ring)\ (?:me|us|him|her|them)
            |(?:my|his|her|contact|new|home|work)\ number){_THEN}(?P<value>{_PHONE})(?:x\d{{1,5}})?(?!\w|[.,:]\d)""",
        _digits(7, 15),
    ),
    shape(
        kinds.PHONE,
        rf"{_ALONE}(?P<value>{_PHONE})[ -]{{1,3}}\(?(?i:office|fax|mobile|cell|home|work)\b",
        _digits(7, 15),
    ),
    shape(
        kinds.POSTCODE,
        rf"""\b(?i:zip(?:\ ?code)?|post(?:al)?\ ?code){_THEN}
            (?P<value>\d{{4}}\ ?[A-Z]{{2}}|\d{{4,6}}(?:-\d{{3,4}})?|{LETTERED_POSTCODE}){ENDS}""",
    ),
)
_NATIONAL_IDS = shape(
    kinds.GOVERNMENT_ID,
    rf"\b(?=[A-Za-z]{{0,6}}+-?\d)(?<![#$€£+-]|\d[., ]){_NOT_OF_A_THING_BUT_AN_ID}"
    rf"(?:{'|'.join(f'{layout}{ENDS}' for layout in NATIONAL_IDS)})(?!\ \d{{3}})",
    is_national_id,
    is_guess=True,
)
_DATE_AND_TIME = regex.compile(r"\d\d-[01]\d-[0-3]\d-[0-2]\d-[0-5]\d-[0-5]\d")
_MACS = shape(
    kinds.MAC,
    r"""(?i)(?<![\w.-]|\b[\da-f]{2}:|md5:)
        (?:[\da-f]{2}([:-])[\da-f]{2}(?:\1[\da-f]{2}){4}|(?=[\d.]*[a-f])[\da-f]{4}\.[\da-f]{4}\.[\da-f]{4})
        (?!\w|[:.-][\da-f])""",
    lambda text: bool(text.strip("0:.-") and text.strip("fF:.-")) and not _DATE_AND_TIME.fullmatch(text),
)
_AT_HOME = regex.compile(
    r"""(?i)(?<![\w-])(?:home|house|flat|apartment|address|residence|i\ live|we\ live|i['’]?m\ at|i\ am\ at
        |(?:my|our|customer['’]?s?|user['’]?s?)\ (?:current\ )?(?:location|position|coordinates|gps|place))\b""",
    regex.VERBOSE,
)
_DEGREES = r"""(?<![\d.])(\d{1,3}\.\d{3,}+|\d{1,3}°\ ?\d\d?['′]\ ?\d\d?(?:\.\d+)?)"""
_POSITION = regex.compile(
    rf"{_DEGREES}(?:[^\d\n]{{0,4}}[,NS;/]|\W{{1,3}}(?:and )?(?i:lo?ng|lon)|(?= -))[^\d\n$€£]{{0,14}}{_DEGREES}"
)
_IPS = (
    shape(
        kinds.IP,
        r"(?<![\w.]|(?i:version|firmware|build|release|\bv|section)\W{1,3}|==)\d{1,3}(?:\.\d{1,3}){3}(?!\w|\.\d)",
        _is_someones_ip,
    ),
    shape(kinds.IP, r"(?<![\w:])[\da-fA-F]{1,4}+(?::[\da-fA-F]{0,4}+){2,7}(?![\w:])", _is_someones_ip),
)
_USER_IDS = (
    shape(
        kinds.USER_ID,
        rf"""\b(?i:(?:user|customer|member|employee)\ ?id|user\ ?name|login)(?:{IS}|\ )["'`]?
            (?P<value>\w[\w.-]{{3,63}})(?<![.-])(?![\w@]|[\w.]*@)""",
        lambda text: is_random(text) or "_" in text or "." in text,
    ),
    shape(
        kinds.USER_ID,
        r"""(?i:user\ ?name)(?:\ is:?|:)?\ ["'`](?P<value>\w{3,40}+)["'`]
          | (?:/home/|/Users/|:\\{1,2}Users\\{1,2})(?!(?:ubuntu|runner|app|node|Shared|Public)\b)
            (?P<value>\p{L}[\w.-]{2,40}+)""",
        lambda text: not is_placeholder(text),
    ),
)
_BIRTH_WORDS = (
    r"born|birth|dob|d\.o\.b|bday|nac[ií]|nasc[ií]|naissance|née? le|nat[oa] (?:il|l['’])|geboren|geburts|geboorte"
    "|urodz|född|födelse|født|fødsels|doğum|родил|рожден"
)
_BIRTH_SIGNS = "生日|出生|生年月日|생년월일|생일"
BIRTH = regex.compile(rf"(?i)\b(?:{_BIRTH_WORDS})|{_BIRTH_SIGNS}")
ANOTHER_EVENT = regex.compile(r"(?i)\d{4}|\b(?:party|gift|dinner|book|flight|depart|died|deliver|celebrat|reserv)")
_HAS_CODE = re.compile(r"\d(?:(?:[ ().-]{0,2}\d){3}|[A-Za-z]? ?\d[A-Za-z]|[A-Za-z]\d)")
_HAS_WORD = re.compile(r"[^\W\d_]{2}")
_WRITTEN_WITH_SPACES = (kinds.ADDRESS, STREET_LINE, kinds.PHONE, kinds.IBAN, kinds.BANK_NUMBER)
_ASSIGNMENT = regex.compile(
    r"""(?<![\w-])(?P<key>[\w-]{2,40}+)\\?["']?(?:=|:\ |\ =\ |(?<=["']):)
        (?:\\?(?P<quote>["'])(?P<value>[^\n"'\\]{1,200}+)|(?P<value>[^\s&;,"'()<>]{1,2000}+))""",
    regex.VERBOSE,
)


def _find_birth_dates(text: str) -> Iterator[Span]:
    for cue in BIRTH.finditer(text):
        after = text[cue.end() : cue.end() + 80]
        date = next(dates_in(after), None)
        if date and date.match.start() < 50 and not ANOTHER_EVENT.search(after, 0, date.match.start()):
            yield Span(cue.end() + date.match.start(), cue.end() + date.match.end(), kinds.BIRTH_DATE)


def _find_homes(text: str) -> Iterator[Span]:
    for position in _POSITION.finditer(text):
        if _AT_HOME.search(text, max(0, position.start() - 100), position.end() + 30):
            yield from (Span(*position.span(figure), kinds.COORDINATE) for figure in (1, 2))


def _find_assignments(text: str) -> Iterator[Span]:
    """`key=value` and `key: value` outside any structure, as in logs, URLs and environment files."""
    for match in _ASSIGNMENT.finditer(text):
        kind = kinds.USER_ID if match[0].lower().startswith("user=") else meaning_of_key(match["key"])
        if kind in (None, BUSINESS, MAYBE_PERSON):
            continue
        is_plain_word = not match["quote"] and not is_password(match["value"])
        is_cut_short = not match["quote"] and kind in _WRITTEN_WITH_SPACES
        if (is_plain_word or is_cut_short) and text[match.end("key")] != "=":
            continue
        if kind and (span := value_in_field(kind, match["value"])):
            yield Span(match.start("value") + span.start, match.start("value") + span.end, span.kind)


@dataclass(frozen=True)
class PatternGroup:
    """Matchers, and a cheap test without which none of them can match."""

    name: str
    gate: Callable[[str], object]
    matchers: tuple[Matcher, ...]


def _group(name: str, gate: str, *matchers: Matcher) -> PatternGroup:
    return PatternGroup(name, re.compile(gate).search, matchers)


def _caseless_group(name: str, gate: str, *matchers: Matcher) -> PatternGroup:
    """Lowering the text is several times as fast as ignoring its case."""
    search = re.compile(gate).search
    return PatternGroup(name, lambda text: search(text.lower()), matchers)


def _may_announce_number(text: str) -> bool:
    return bool(_HAS_CODE.search(text) and _HAS_WORD.search(text))


# Where two find the same text, the earlier one names its kind.
PATTERN_GROUPS = (
    _group("emails", "@|%40", _EMAILS, LOGIN_PAIR),
    _caseless_group("spoken emails", r"dot\b", Shape(kinds.EMAIL, SPOKEN_EMAIL)),
    _group("East Asian text", r"[\u0e00-\ud7ff]", find_east_asian),
    PatternGroup("commands", MAY_HOLD_COMMAND.search, (passwords_in_commands,)),
    _group("IBANs", r"\d\d(?<=[A-Za-z]{2}..)(?:[ -]?[A-Za-z\d]){11}", find_ibans),
    _group("keys", r"[-_.][\w.-]{16}|A[KS]IA|AIza|eyJ", KEYS),
    _caseless_group(
        "secrets",
        rf"pass|pw|key|token|secret|bearer|basic |://|pin\b|cv[vc]|otp|code|last (?:4|four)|{FOREIGN_PASSWORD}",
        *ANNOUNCED_SECRETS,
    ),
    PatternGroup("announced numbers", _may_announce_number, _ANNOUNCED_NUMBERS),
    _group("numbers", r"\d(?:[ ().-]{0,2}\d){7}", *_NUMBERS),
    _group("national ids", r"\d(?:(?:[ .-]?\d){5}|\d[A-Za-z]\d\d[A-Za-z]|\d{3}[A-Z])", _NATIONAL_IDS),
    _group("MAC addresses", r"[:-]\w\w[:-]\w\w[:-]\w\w[:-]|\.\w{4}\.\w{4}", _MACS),
    _group("coordinates", r"\d\.\d{3}|°", _find_homes),
    _group("IP addresses", r"\d\.\d{1,3}\.\d|::|:\w{1,4}:\w{1,4}:", *_IPS),
    _caseless_group("birth dates", f"{_BIRTH_WORDS}|{_BIRTH_SIGNS}", _find_birth_dates),
    _caseless_group("user ids", r"(?:user|customer|member|employee) ?(?:id|name)|login|/home/|users[/\\]", *_USER_IDS),
    _group("assignments", r"""=|: |["']:""", in_any_script(_find_assignments)),
    PatternGroup("addresses", MAY_HOLD_ADDRESS.search, (in_any_script(find_addresses),)),
)

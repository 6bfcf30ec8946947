"""Street addresses: a street with its number, the unit, the postcode, and the rest of a postal label."""

import re
from collections.abc import Iterator

import regex

from flywheel.privacy.kinds import ADDRESS, POSTCODE, Span
from flywheel.privacy.words import CALENDAR, GRAMMAR

_CLEAR_TYPES = "street|st|avenue|ave|road|rd|boulevard|blvd|lane|ln|highway|hwy|parkway|pkwy|terrace|crescent"
_TYPES_AFTER = (
    f"{_CLEAR_TYPES}|drive|dr|court|ct|place|pl|way|square|sq|circle|cir|close|trail|alley|plaza|row|loop|walk|grove"
    "|gardens|mews|quay|pike|turnpike|freeway|expressway|crossing|heights|hill|park|ridge|parade|esplanade|wharf"
)
_TYPES_BEFORE = (
    "rue|avenue|av|avda|avenida|boulevard|bd|chemin|allée|impasse|quai|place|calle|carrer|carretera|camino|paseo|plaza"
    "|rua|travessa|praça|estrada|alameda|via|viale|vicolo|piazza|piazzale|corso|largo|strada|ul|ulica|aleja|jalan|jl"
)
_TYPES_BETWEEN = "u|út|utca|tér|krt|rkp|str|straße|strasse|gate|vei|veg|väg|gata|allé|allee|platz|weg|tee|cesta|ulica"
_ENDINGS = (
    "straße|strasse|str|gasse|weg|platz|allee|damm|straat|laan|plein|gracht|dreef|vej|gade|stræde|vägen|gatan|gränd"
    "|veien|vegen|gata|stien|katu|tie|kuja|braut|vegur|stræti"
)
_UNITS = "apartment|apto|apt|piso|suite|ste|unit|flat|floor|fl|room|building|bldg"
STREET_TYPES = frozenset(f"{_TYPES_AFTER}|{_TYPES_BEFORE}|{_TYPES_BETWEEN}|{_UNITS}".split("|"))
# These stay in a stand-in, which keeps "12 Main St" and "12 Main Street" one address.
STREET_WORDS = STREET_TYPES.union(
    "po box psc apo fpo dpo nw ne sw se north south east west th nd bis".split(),
    "de la le du des del di da do of the and".split(),
    "区區市路街道号號栋棟幢座楼樓层層室弄巷段单元丁目番地",
)

_NAME = r"(?:\p{Lu}[\p{L}\p{M}'’-]{0,30}+\.?|\d{1,3}(?:st|nd|rd|th))"
_LINKS = "de|del|della|dei|di|da|do|dos|das|du|des|la|le|les|el|al"
_LINK = rf"(?:{_LINKS})\ "
_NUMBER = r"\d{1,6}+(?:[-/]\d{1,4}+)?(?:[A-Za-z]|\ bis)?\b"
_NUMBERS = rf"(?:{_NUMBER}\ )?{_NUMBER}"  # a unit's or a building's may come first
_NO_GRAMMAR = rf"(?!(?i:{'|'.join(sorted(GRAMMAR - {'new', 'long', 'great'}))})\b)"
_LOWER = rf"{_NO_GRAMMAR}(?!(?:min(?:ute)?|hour|mile|km|lane|block|way|day|year)s?\b)(?:\p{{L}}{{1,20}}+|\d+[a-z]{{2}})"
_UNIT = rf"(?:(?i:{_UNITS})\.?\ ?\#?|\#)\ ?(?:\d{{1,5}}[A-Za-z]?|[A-Z]\d{{0,4}})\b|\d\d?[º°](?:\ ?[A-Z]\b)?"
LETTERED_POSTCODE = r"(?i:[A-Z]{1,2}\d[A-Z\d]?\ ?\d[A-Z]{2}|[A-Z]\d[A-Z]\ ?\d[A-Z]\d)"  # British or Canadian
# With no capitals to go by, "5 minute walk" and "via email 2" look like streets. Words before or after must say so.
_LEADS_TO_STREET = (
    r"(?<=(?i:\b(?:li(?:ves?|ving)\ (?:at|on|in)|address(?:\ is|\ to|:)?|(?:ship|deliver|send|sent|move)\w{0,3}"
    r"(?:\ \w{2,5})?\ to|(?:vivo|abito|moro|habite|wohne)\ \w{1,2}(?:\ la|\ der)?))\s{1,2})"
)
_STATES = "al|ak|az|ar|ca|co|ct|dc|fl|ga|il|ks|ky|ma|md|mi|mn|mo|nc|nj|nm|nv|ny|pa|sc|tn|tx|ut|va|wa|wi"
_FOLLOWS_STREET = rf"""(?=\.?,?\ (?i:apt|flat|unit|suite)\b
    |\.?(?:,?\ \p{{L}}{{2,20}}+){{0,4}},?\ (?:{LETTERED_POSTCODE}|\d{{5}})\b
    |,(?:\ {_LOWER}){{1,2}},?\ (?:{_STATES})\b)"""
_CLEAR_TYPES_BEFORE = r"calle|carrer|avenida|avda|paseo|rua|travessa|praça|viale|vicolo|piazza|ulica|ul\.|av\.|jalan"
_UNCASED_NAME = rf"(?:\ (?i:{_LINK}){{0,2}}(?!(?i:e?mail|sms|app|el|la|il|es|è)\b){_LOWER}){{1,3}},?\ (?:n[º°o]\.?\ ?)?"
_UNCASED = rf"""{_LEADS_TO_STREET}{_NUMBERS}\ (?:{_LOWER}\ ){{1,3}}(?i:{_TYPES_AFTER})\b
      | {_NUMBERS}\ (?:{_LOWER}\ ){{1,3}}(?i:{_TYPES_AFTER})\b{_FOLLOWS_STREET}
      | (?:(?i:{_CLEAR_TYPES_BEFORE})|{_LEADS_TO_STREET}(?i:via|corso|plaza|camino)){_UNCASED_NAME}{_NUMBER}
      | via{_UNCASED_NAME}{_NUMBER}(?=,?\ \d{{5}}\b)
      | \p{{Lu}}[\p{{Lu}}ß-]{{2,30}}+(?<=\p{{L}}{{3}}(?i:{_ENDINGS}))(?<!TIE|STR(?<!\w{{7}}))\.?\ {_NUMBER}
      | {_LOWER}\ (?i:stra(?:ß|ss)e|str\.|allee|platz)\ {_NUMBER}"""
_STREET = regex.compile(
    rf"""(?<![\w$€£#:/.-])(?=\w[^\d:*!?()]{{0,100}}+\d|\d)(?=[\d\p{{Lu}}]|[\p{{L}}.-]++\ [\d\#\p{{Lu}}]|p\.?\ ?o|us
            |{_CLEAR_TYPES_BEFORE}|via|corso|plaza|camino|\p{{L}}++\ (?:str|allee|platz))(?:
        {_NUMBERS},?\ (?:(?!(?:FOR|TO|MY|OF|IN|ON|AT|AND|IS|YOUR|MINUTES?|DAYS?)\b){_NAME}\ ){{1,4}}
            (?=\p{{Lu}})(?i:{_TYPES_AFTER})\b(?:\.?\ (?:[NS][EW]|[NSEW])\b)?
      | {_NUMBERS}\ (?:{_LOWER}\.?\ ){{1,3}}(?i:{_CLEAR_TYPES})\b
      | (?<=(?i:at|to|is|on|address:?)\ ){_NUMBER}\ (?:{_LOWER}\ ){{1,2}}(?i:drive|dr|court|ct|place|circle)\b
      | {_NUMBERS},?\ (?=\p{{Lu}}|rue|av|ul|chemin|bou)(?i:{_TYPES_BEFORE})\.?
            (?:\ (?:{_LINK}){{0,2}}(?:[dl]['’])?{_NAME}){{1,4}}(?:,?\ {_NUMBER})?
      | {_NUMBER},?\ (?:rue|chemin|impasse|allée|calle|rua|avenue|boulevard|quai)(?:\ (?:[dl]['’])?{_LOWER}){{1,4}}
      | (?=\p{{Lu}}|ul\.|rua|calle)(?i:{_TYPES_BEFORE})\.?(?:\ (?:{_LINK}){{0,2}}{_NAME}){{1,4}},?\ {_NUMBER}
      | (?:{_NUMBERS}\ )?(?:{_NO_GRAMMAR}{_NAME}\ ){{0,2}}
            (?:{_NAME}\ (?:{_TYPES_BETWEEN}|Stra(?:ß|ss)e|Str|Weg|Platz|Allee)
              | \p{{L}}[\p{{L}}-]{{2,30}}+(?<=\p{{L}}{{3}}(?:{_ENDINGS}))(?<!(?i:warran|proper|par|quanti|ci)tie))
            \.?\ {_NUMBER}
      | (?:{_NUMBER}\ )?(?i:p\.?\ ?o\.?\ box|post\ office\ box|postfach)\ \d{{1,6}}
      | (?i:(?:psc|unit)\ \d{{1,5}},?\ box\ \d{{1,5}}|us(?:n?s|nv|cgc)\ \p{{L}}{{2,20}})
            \s{{1,3}}(?i:[adf]po\ a[aep])\ \d{{5}}
      | (?:{_NUMBERS}\ )?(?:{_NO_GRAMMAR}{_NAME}\ (?:{_LINK}){{0,2}}){{1,4}}{_NUMBER}(?=\.?,?\s{{1,4}}(?i:apt|suite)\b)
      | {_NUMBERS}(?:\ {_NAME}){{1,4}}(?=,?\s{{1,4}}(?i:apt|suite|apartment)\b)
      | {_UNCASED}
      | (?P<guess>(?<=(?i:(?<!(?:mail|ip|web|wallet)\ )address(?:\ is|:)
                          |li(?:ves?|ving)\ (?:at|on)|located\ at)\s{{1,4}})
            (?:(?:{_NUMBERS}\ )?(?:{_NAME}\ (?:{_LINK}){{0,2}}){{1,4}}{_NUMBER}|{_NUMBERS}(?:\ {_NAME}){{1,4}}))
      | (?P<guess>(?<=(?i:(?:ship|deliver|send|sent|moved?)(?:\ it)?\ to)\s{{1,4}})
            (?:{_NUMBERS}(?:\ {_NAME}){{1,4}}
              |(?:{_NAME}\ (?:{_LINK}){{0,2}}){{1,4}}{_NUMBER}(?=,?\s{{1,2}}[\d\p{{Lu}}])))
      | (?P<guess>(?:{_NAME}\ ){{1,3}}\d{{1,3}}[a-z]?(?=,\ \d{{5}}\ \p{{Lu}}\p{{Ll}}))
      | (?i:apt\.?|apartment|suite|flat(?=\ \w+,))\ \#?\d{{1,5}}[A-Za-z]?\b
    )""",
    regex.VERBOSE,
)
_POSTCODE = rf"\d{{5}}(?:-\d{{3,4}})?|{LETTERED_POSTCODE}|\d{{4}}\ ?[A-Z]{{2}}|\d{{6}}|\d{{4}}"
_NEXT_UNIT = regex.compile(rf"\.?,?\s{{0,6}}(?P<unit>{_UNIT})", regex.VERBOSE)
_NEXT_POSTCODE = regex.compile(
    rf"""\.?(?P<town>(?:[\s,]{{1,8}}(?:{_NAME}|{_LINKS})){{0,8}}?
                   # A town in lower case counts after a street in lower case.
                  |(?<!\p{{Lu}}.{{0,20}})(?:,?\ (?!order|ref|invoice|ticket){_LOWER}){{1,4}}?
                   (?:\ (?:or|in|me|ok|hi|oh))?)
        [\s,]{{1,8}}(?P<postcode>{_POSTCODE})(?![\w-]|[.,]\d)""",
    regex.VERBOSE,
)
_LINE = regex.compile(r"\p{L}[^\n,]+(?<=\p{L})")
MAY_HOLD_ADDRESS = regex.compile(r"\d(?:[A-Za-z]?,? \p{L}|(?<=\p{L}\.?,? #?\d))")
# _STREET is slow. In lower case, whatever it finds has one of these words, endings or phrases.
_TELLING_WORDS = STREET_TYPES.union("box postfach psc apo dpo fpo".split())
_TELLING_ENDINGS = tuple(_ENDINGS.split("|"))
_TELLING_PHRASE = re.compile(
    r"(?:address(?: is|:)|li(?:ves?|ving) (?:at|on)|located at|(?:ship|deliver|sen[dt]|moved?)(?: it)? to)\s|, \d{5} "
)
_WORD = re.compile(r"[^\W\d]+")


def _may_hold_street(text: str) -> bool:
    if not MAY_HOLD_ADDRESS.search(text):
        return False
    words = set(_WORD.findall(lowered := text.lower()))
    if not _TELLING_WORDS.isdisjoint(words) or any(word.endswith(_TELLING_ENDINGS) for word in words):
        return True
    return bool(_TELLING_PHRASE.search(lowered))


def find_addresses(text: str) -> Iterator[Span]:
    if not _may_hold_street(text):
        return
    end = 0
    while street := _STREET.search(text, end):
        end = street.end()
        if street["guess"] and CALENDAR.intersection(street[0].lower().split()):
            continue
        yield Span(street.start(), end, ADDRESS, is_guess=bool(street["guess"]))
        while unit := _NEXT_UNIT.match(text, end):
            end = unit.end()
            yield Span(*unit.span("unit"), ADDRESS)
        if (rest := _NEXT_POSTCODE.match(text, end)) and not CALENDAR.intersection(rest["town"].lower().split()):
            end = rest.end()
            yield Span(*rest.span("postcode"), POSTCODE)
            # A city in a sentence is a business value. The lines of a postal label are all one person's address.
            if "\n" in rest["town"]:
                for line in _LINE.finditer(text, *rest.span("town")):
                    if len(line[0]) > 3:
                        yield Span(*line.span(), ADDRESS, is_guess=True)

"""What the English in a parameter's name or description says about its value."""

import re

QUOTED = re.compile(
    r"""(?:such as|e\.g\.?|for example|example|like|either|one of)[,:]? +['"`]([^'"`]{1,80})['"`]""", re.IGNORECASE
)
LISTED = re.compile(
    r"(?:such as|e\.g\.)[,:]? +(?!an? |the |in )([\w/-]{1,20}(?: [\w-]{1,20})?(?:, [A-Z]{2}\b)?)(?:[,.)]| or )"
)
HAS_SYNTAX = re.compile(r"\b(format\w*|iso|json|syntax|one of|either|options|values|separated|code|abbrev\w+)\b", re.I)
PAST = re.compile(r"\b(histor\w+|past|previous|statements?|transactions|logs|rates?)\b", re.IGNORECASE)
NOW = re.compile(r"\b(current|real.time)\b", re.IGNORECASE)
_NUMBER = r"(-?\d{1,9}(?:\.\d+)?)"
RANGE = re.compile(rf"\b(?:between|from|range|scale)(?: of)? {_NUMBER}(?: \([^)]*\))? (?:and|to) {_NUMBER}")
PAIR = re.compile(r"\b(coord\w*|latitude|pair|range|interval)\b", re.IGNORECASE)
_BY_WORD = {
    # A road, a railway and a flight join any two.
    "city location destination origin place": ["Chicago", "Denver", "Boston", "Seattle", "Atlanta"],
    "country": ["Portugal", "Canada", "Japan", "Kenya"],
    "currency": ["EUR", "USD", "JPY", "CAD"],
    "language": ["French", "Spanish", "German"],
    "address street": ["14 Alder Road", "203 Harbour Street", "7 Mill Lane"],
    "zip zipcode postcode postal": ["80203", "10027", "94110"],
    "first firstname": ["Imani", "Tomas", "Keiko"],
    "last lastname surname": ["Okafor", "Lindqvist", "Moreau"],
    "full person customer recipient guest passenger patient": ["Imani Okafor", "Tomas Moreau", "Keiko Lindqvist"],
    "query q keywords keyword topic search": ["gift wrapping", "winter opening hours", "spare parts"],
    "reason message note comment summary description text body content": [
        "Plans have changed",
        "Please handle this today",
    ],
    "product item": ["desk lamp", "rain jacket", "coffee grinder"],
    "color colour": ["green", "blue", "red"],
    "time": ["09:30", "14:15", "18:00"],
}
WORDS = {word: values for words, values in _BY_WORD.items() for word in words.split()}
# Only what people name freely can be called anything. A model may fairly query a size or a molecule called Aurora.
FREELY_NAMED = frozenset(
    "title label tag subject username user nickname nick contact project team channel folder file group list playlist "
    "workspace repository repo table event meeting task company business hotel restaurant store".split()
)
LABELS = ["Aurora", "Juniper", "Meridian", "Solstice", "Halcyon"]

"""Numbers that the nearest telling word before them, or the question that they answer, shows to be identifiers.

The patterns know fixed English phrases. This reads looser wording, and other languages.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from flywheel.privacy import kinds
from flywheel.privacy.dates import dates_in
from flywheel.privacy.kinds import Span
from flywheel.privacy.tokens import fold

_THING = "a thing's number"
# Folded words. A star stands for any ending.
_CUES = {
    _THING: """order* invoice* tracking parcel item* product* ticket* case booking* reservation* transaction* serial ref
        reference* isbn sku id flight* ride amount* balance total price* cost* limit code version port line error room
        bestell* auftrag* rechnung* sendung* artikel* betrag* buchung* preis* command* factur* colis montant* prix solde
        pedido* importe precio saldo reserva* encomenda fatura* valor preco ordine fattura importo prezzo prenotazion*
        bedrag bestall* faktur* belopp zamowien* przesylk* kwot* siparis* tutar* заказ* сумм* посылк* баланс* 주문*
        송장*""",
    kinds.PHONE: """phone* telephon* telefon* telefoon* tel tlf tfno telf tlfno tfn tlfn fax mobil mobile mobiel* movil
        cellular* celular* telemovel handy* rufnummer* portable gsm whatsapp sms voicemail answering unreachable dial*
        anruf* ruckruf* rufen erreich* appel* rappel* joindre joignable llam* ligar ligue liguem chiam* richiam* bellen
        bel bereikbaar ring ringa zadzwon* komork* numaram* arayin puhelin* телефон* тел позвон* звонит* перезвон*
        моб""",
    kinds.CARD: "carte tarjeta cartao carta karte kartennummer kreditkarte* kaart* creditcard kort* kart* карт*",
    kinds.SECRET: "pin pincode pinkod* geheimzahl пин",
    kinds.BANK_NUMBER: """account acct konto kontonummer* kontonr compte cuenta conta conto rekening* rachun* konta
        hesap* счет счета""",
    kinds.GOVERNMENT_ID: """nass nss nuss nhc cipa dni nie nif curp cedula rut cpf rg securite bsn burgerservicenummer
        personnummer* cpr fodselsnummer pesel kimlik tckn passeport passaporte paspoort* paszport* pasaport* паспорт*
        снилс инн""",
    kinds.POSTCODE: "cp cep cap plz postleitzahl postal postale postnummer pocztowy индекс",
    kinds.BIRTH_DATE: "urodz* fodd fodelse* født fødselsdato dogum* рожден* родил* narozen* syntyma* nacimiento",
}
_WHOLE = {word: kind for kind, words in _CUES.items() for word in words.split() if word[-1] != "*"}
_STEMS = {word[:-1]: kind for kind, words in _CUES.items() for word in words.split() if word[-1] == "*"}
# These suggest a phone only for digits in groups.
_WEAK_PHONE_CUES = frozenset(
    "message messages text texts texting reach contact number numero nummer numer numara номер answer calls".split()
)
_ALSO_OF_A_PHONE = ("line", "id", "room", "code")
_DIGITS = {
    kinds.PHONE: range(7, 16),
    kinds.CARD: range(15, 20),
    kinds.SECRET: range(4, 7),
    kinds.BANK_NUMBER: range(7, 27),
    kinds.GOVERNMENT_ID: range(6, 16),
    kinds.POSTCODE: range(4, 9),
}
_NUMBER = re.compile(
    r"(?<![\w$€£¥₽/-])(?<!\d[.,:])(?<![$€£] )[+(]{0,2}\d(?:(?:[ ./-]|\) ?| \(| - )?\d){3,25}+(?![\w%€₽]|[.,:/-]\w)"
)
_UNIT = re.compile(r"(?i) ?(?:[€$£₽%]|(?:eur|euros?|usd|dollars?|credits?|kr|zł|tl|руб\w*|reais|points|miles|km|ms)\b)")
_AMOUNT = re.compile(r"\d+\.\d+|\d{1,3}(?:[. ]\d{3})*[. ]000|(?:19|20)\d\d ?[-/] ?(?:19|20)\d\d")
_YEAR = re.compile(r"(?:19|20)\d\d")
_PAIRS = re.compile(r"\d\d([.-])\d\d(?:\1\d\d){2,3}")
_NAMED_AFTER = re.compile(r"(?i) (?:is|was) (?:my|the) (\w+)")
_SAME_CLAUSE = re.compile(r"[\d,.!?;\n]")
_WORD = re.compile(r"[^\W\d_]+")
_CLAUSE_END = re.compile(r".*(?:\n|[^\W\d]{6}[.!?] )", re.DOTALL)
_REACH = {
    kinds.CARD: 3,
    kinds.POSTCODE: 1,
    kinds.GOVERNMENT_ID: 3,
    kinds.BANK_NUMBER: 4,
    kinds.BIRTH_DATE: 3,
}  # in words
_FURTHEST = 7


@lru_cache(maxsize=4096)
def _cue(word: str) -> str | None:
    stems = (_STEMS[word[:length]] for length in range(2, len(word) + 1) if word[:length] in _STEMS)
    return _WHOLE.get(word) or next(stems, None)


def asked_for(question: str) -> list[str]:
    """The kinds of number that a question asks for."""
    cues = [_cue(word) for word in _WORD.findall(fold(question))]
    return [] if _THING in cues else [cue for cue in cues if cue]


def is_number_of_a_thing(text: str, start: int) -> bool:
    """Whether the word just before a number calls it an order's or a parcel's."""
    words = _WORD.findall(fold(_SAME_CLAUSE.split(text[max(0, start - 40) : start])[-1]))[::-1]
    is_next = bool(words) and _cue(words[0]) == _THING and words[0] not in _ALSO_OF_A_PHONE
    return is_next and all(_cue(word) in (None, _THING) for word in words)


def find_cued_numbers(text: str, asked: Sequence[str] = ()) -> Iterator[Span]:
    for number in _NUMBER.finditer(text):
        if _UNIT.match(text, number.end()) or _AMOUNT.fullmatch(number[0]):
            continue
        if kind := next((kind for kind in _suggested(number, asked) if _fits(kind, number[0])), None):
            start = number.end() - len(number[0].lstrip("+("))
            yield Span(start, number.end(), kind, is_guess=kind != kinds.BIRTH_DATE)


def _suggested(number: re.Match[str], asked: Sequence[str]) -> Iterator[str]:
    before = number.string[max(0, number.start() - 80) : number.start()]
    words = _WORD.findall(fold(before[end.end() :] if (end := _CLAUSE_END.match(before)) else before))[::-1]
    if _YEAR.fullmatch(number[0]) and words[:1] in (["in"], ["since"], ["by"], ["until"], ["from"]):
        return
    if (after := _NAMED_AFTER.match(number.string, number.end())) and (cue := _cue(after[1].lower())):
        yield cue
    for distance, word in enumerate(words[:_FURTHEST]):
        cue = _cue(word)
        if cue == _THING and not (distance + 1 < len(words) and _cue(words[distance + 1]) == kinds.SECRET):
            return
        if cue and distance < _REACH.get(cue, _FURTHEST):
            yield cue
    yield from asked
    is_grouped = not number[0].isdigit() and sum(map(str.isdigit, number[0])) > 7
    if _PAIRS.fullmatch(number[0]) or (is_grouped and not _WEAK_PHONE_CUES.isdisjoint(words[:4])):
        yield kinds.PHONE


def _fits(kind: str, number: str) -> bool:
    is_date = not number.isdigit() and any(len(date.match[0]) >= len(number) - 3 for date in dates_in(number))
    if kind == kinds.BIRTH_DATE or (is_date and not (kind == kinds.PHONE and _PAIRS.fullmatch(number))):
        return is_date and kind == kinds.BIRTH_DATE
    return sum(map(str.isdigit, number)) in _DIGITS.get(kind, ()) and (kind != kinds.SECRET or number.isdigit())

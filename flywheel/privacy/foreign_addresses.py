"""Street addresses as other European languages write them, with their floors, doors and postcodes."""

import re
from collections.abc import Iterator
from functools import cache

import regex

from flywheel.privacy.kinds import ADDRESS, POSTCODE, Span
from flywheel.privacy.tokens import fold

_BEFORE = """calle c avenida avda avd av paseo pº plaza pza plaça carretera ctra crta camino ronda travesía glorieta
    urbanización urb pasaje carrer passeig avinguda rambla carrera bulevar rúa rua travessa praça estrada alameda
    rodovia viale piazza corso vicolo ulica ulicy ul aleja alei osiedle plac strada ulice náměstí улица улице улицу ул
    проспект проспекте пр-т переулок пер бульвар шоссе набережная вулиця вул"""
_AFTER = """caddesi cad cd sokak sokağı sok sk bulvarı mahallesi mah straße strasse str ring ufer markt gata gatan väg
    vägen torg vej gade vei utca улица ул проспект переулок шоссе"""
_ENDINGS = "straße strasse str gasse straat laan gracht kade singel gatan vägen torget vej gade veien katu"
_DOORS = """piso planta puerta pta portal bloque esc escalera bajo ático izq izda izquierda dcha der derecha esq dto
    andar apto ap apartamento bloco casa sala interno scala piano bus lgh lok m daire kat d no nº km кв корп стр д
    дом"""
_LABELS = (
    """domicilio dirección direccion morada endereço indirizzo adresse anschrift wohnhaft adres adress osoite адрес"""
)
FOREIGN_STREET_WORDS = frozenset(fold(f"{_BEFORE} {_AFTER} {_DOORS}").split())

_MAY_HOLD = re.compile(r"[^\W\d][.,:º°]? ?\d|[sS]/[nN]")
_WORD = re.compile(r"c\.?/|[^\W\d]+(?:-т)?")
_TELLING = frozenset(f"{_BEFORE} {_AFTER} {_LABELS}".split()) - {"c", "cd", "ring", "str"} | {"c/", "c./"}
_TELLING_ENDINGS = tuple(ending for ending in _ENDINGS.split() if ending != "str")


def _any_of(words: str) -> str:
    return f"(?i:{'|'.join(sorted(words.split(), key=len, reverse=True))})"


@cache
def _pattern() -> regex.Pattern[str]:
    word, name = r"\p{L}[\p{L}\p{M}'’´-]{0,30}+\.?", r"\p{Lu}[\p{L}\p{M}'’-]{0,30}+\.?"
    word = rf"(?!(?:for|in|at|on|the|and|to|with|from|is|has|by)\b){word}"  # as in "the Plaza Hotel for 3"
    after, doors = _any_of(_AFTER), _any_of(_DOORS)
    house = r"""(?:(?:(?i:n[º°o.]{0,2}|nr\.?|número|д\.?|дом|km\.?)[ :]{0,2})?\d{1,4}+(?:[-/]\d{1,4})?
        (?:\ ?\p{Lu}|\p{Ll})?(?![\w%]|[.,:]\d{2})|(?i:s/n)\b)"""
    door = rf"""{doors}\b[.:]?\ ?\d{{1,4}}\p{{L}}?\b|(?:\d{{1,2}}\ )?{doors}\b(?<=\p{{L}}{{3}})(?:\ \p{{Lu}}\b)?
        |\d{{1,2}}\.?[º°ª](?:[\ -]?\p{{Lu}}\b)?|\d{{1,2}}[\ -]?\p{{Lu}}\b|(?:\d{{1,2}}|[A-H])(?=[,.]\s|\.?$|\n)"""
    return regex.compile(
        rf"""(?<![\w/.-])(?:
            (?P<street>{_any_of(_BEFORE)}(?:\.?/\.?\ ?|\.\ ?|(?<!\b(?i:c))\ )(?<!\b(?i:c)\.\ ?)(?:\d{{1,2}}\ )?
                (?:(?:\p{{Ll}}{{1,3}}\ ){{0,2}}{name}(?:\ {word}){{0,5}}?
                  |(?<!\b(?i:av|c)\W++){word}(?:\ {word})??(?=,|\ \d+,)),?\ ?{house})
          | (?P<street>(?:{name}\ ){{1,2}}{after}\.?(?:,?\ (?:\d{{1,4}}\.?|{name})(?:\ {name})?\ {after}\.?)?
                ,?\ {house})
          | (?P<street>\p{{L}}[\p{{L}}-]{{4,40}}+(?<={_any_of(_ENDINGS)})\.?\ {house})
          | {_any_of(_LABELS)}\ ?:\ {{1,3}}(?P<street>{word}(?:[,/.]{{0,2}}\ {word}){{0,6}}?,?\ {house})
        )(?P<doors>(?:[,.\ -]{{1,3}}(?:{door})){{0,5}})
        (?:[,.\ -]{{1,3}}(?P<postcode>\d{{5}}(?:-\d{{3}})?|\d\d-\d{{3}}|\d{{4}}(?:-\d{{3}}|\ ?[A-Z]{{2}})?
            |\d{{3}}\ \d\d)(?=,?\ \p{{Lu}}))?""",
        regex.VERBOSE,
    )


def find_foreign_addresses(text: str) -> Iterator[Span]:
    if not _MAY_HOLD.search(text):
        return
    words = set(_WORD.findall(text.lower()))
    if _TELLING.isdisjoint(words) and not any(word.endswith(_TELLING_ENDINGS) for word in words):
        return
    for match in _pattern().finditer(text):
        yield Span(match.start("street"), match.end("doors"), ADDRESS, is_guess=True)
        if match["postcode"]:
            yield Span(*match.span("postcode"), POSTCODE, is_guess=True)

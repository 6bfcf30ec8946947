"""Which language a text is in. Most English is told by its words, so the identifier loads only when there is doubt."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import islice
from typing import Any

import regex

from flywheel.privacy.words import GRAMMAR, PARTICLES

# The languages in which the multilingual model was shown names, and whose streets and cue words we know.
WELL_COVERED = frozenset("en de fr es pt it nl sv da no pl tr ru ko zh ja".split())
LANGUAGE_NAMES = dict(
    pair.split(":")
    for pair in """af:Afrikaans am:Amharic ar:Arabic az:Azerbaijani be:Belarusian bg:Bulgarian bn:Bengali bs:Bosnian
    ca:Catalan cs:Czech cy:Welsh da:Danish de:German el:Greek en:English es:Spanish et:Estonian eu:Basque fa:Persian
    fi:Finnish fr:French ga:Irish gl:Galician gu:Gujarati he:Hebrew hi:Hindi hr:Croatian hu:Hungarian hy:Armenian
    id:Indonesian is:Icelandic it:Italian ja:Japanese ka:Georgian kk:Kazakh km:Khmer kn:Kannada ko:Korean lo:Lao
    lt:Lithuanian lv:Latvian mk:Macedonian ml:Malayalam mn:Mongolian mr:Marathi ms:Malay my:Burmese ne:Nepali nl:Dutch
    no:Norwegian pa:Punjabi pl:Polish pt:Portuguese ro:Romanian ru:Russian si:Sinhala sk:Slovak sl:Slovene sq:Albanian
    sr:Serbian sv:Swedish sw:Swahili ta:Tamil te:Telugu th:Thai tl:Tagalog tr:Turkish uk:Ukrainian ur:Urdu uz:Uzbek
    vi:Vietnamese yo:Yoruba zh:Chinese zu:Zulu""".split()
)
OTHER_SCRIPT = regex.compile(r"[\p{L}--\p{Latin}--\p{Common}--\p{Greek}]{2}|\p{Greek}{3}", regex.VERSION1)

# Common words of other languages that are neither English, nor names, nor usual in source code.
FOREIGN_GRAMMAR = frozenset(
    """ich und ist nicht ein eine einen mein meine meinen bitte danke sie wir für auf aus mit auch wurde sich sind habe
    hallo grüße ihre dass zum zur vom je vous nous une avec pour dans sont suis merci bonjour mon votre pas qui aux été
    cordialement hola gracias por para una que está quiero tengo pedido nombre apellidos buenos buenas usted pero
    não uma meu minha obrigado obrigada olá você sou foi nome sono grazie ciao che gli mio buongiorno vorrei è
    het een ik niet mijn zijn voor bedankt graag naam jag och att är inte för tack hej det jeg ikke og på til
    nie jest się proszę dzień dziękuję mój moja jestem że bir için merhaba teşekkürler benim değil saya yang tidak
    untuk jsem prosím olen että és hogy egy și sunt tôi của""".split()
)
_ENGLISH = (
    GRAMMAR - PARTICLES - FOREIGN_GRAMMAR - frozenset("a am an as do er i in is me no of on so to was we will".split())
)
# Short words of other languages that an English vocabulary also has, from names and phrases.
_ARTICLES = PARTICLES | frozenset(
    "die dem im um zu war hat en et un une au du il lo con em os na se si av er og".split()
)
_FEWEST_WORDS = 4
_MOST_CHARACTERS, _MOST_MESSAGES = 2000, 10
_WRITTEN_AS = {"pcm": "en", "nn": "no", "wuu": "zh", "yue": "zh", "ary": "ar", "arz": "ar", "ext": "es", "an": "es"}


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def language_of(text: str) -> tuple[str, float]:
    """An ISO 639 code, and its probability."""
    language, probability = _identifier().classify(text[:_MOST_CHARACTERS])
    return language, probability


def languages_in(texts: Iterable[str]) -> set[str]:
    """The languages of those of a conversation's first messages that are long enough to tell."""
    telling = (text for text in texts if len(text.split()) > _FEWEST_WORDS or OTHER_SCRIPT.search(text))
    guesses = map(language_of, islice(telling, _MOST_MESSAGES))
    return {_WRITTEN_AS.get(language, language) for language, probability in guesses if probability > 0.6} - {"zxx"}


def is_english(
    words: Sequence[str], is_ordinary: Callable[[str], bool], *, is_technical: Callable[[], bool] = bool
) -> bool | None:
    """Whether a sentence in Latin script is English, or None if its words do not tell."""
    lowered = [word.lower() for word in words]
    is_shouted = len(words) >= _FEWEST_WORDS and all(map(str.isupper, words))
    # A capital may be a name's, which belongs to no language.
    plain = [low for at, low in enumerate(lowered) if not at or is_shouted or words[at].islower()]
    english, foreign = sum(map(_ENGLISH.__contains__, plain)), sum(map(FOREIGN_GRAMMAR.__contains__, plain))
    unknown = sum(word in _ARTICLES or not is_ordinary(word) for word in plain)
    if foreign > english:
        return False
    if english and (2 * english > unknown or 4 * unknown <= len(plain)):
        return True
    if not unknown and len(plain) >= _FEWEST_WORDS - 1:
        return True
    long_ones = {word for word in lowered if (len(word) > 3 or not word.isascii()) and not is_ordinary(word)}
    is_unclear = len(long_ones) < 2 or unknown < 2 or 5 * unknown <= 2 * len(plain) or len(words) < _FEWEST_WORDS - 1
    if is_unclear or is_technical():
        return None
    language, probability = language_of(" ".join(words))
    if language in ("en", "pcm", "zxx"):  # Nigerian Pidgin is what slang is taken for, and zxx is no language
        return True
    is_doubtful = english or (len(words) < _FEWEST_WORDS and all(map(str.isascii, plain)))
    return False if probability > (0.8 if is_doubtful else 0.2) else None

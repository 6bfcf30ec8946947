"""Patterns of passwords, keys, tokens and one-time codes."""

import regex

from flywheel.privacy import kinds
from flywheel.privacy.fields import is_placeholder
from flywheel.privacy.shapes import ENDS, IS, shape


def is_random(text: str) -> bool:
    return any(map(str.isdigit, text)) and not is_placeholder(text)


def is_password(text: str) -> bool:
    return not is_placeholder(text) and not regex.fullmatch(r"\p{Lu}?[\p{Ll}'’-]+|\W+", text)


FOREIGN_PASSWORD = (
    "contraseña|passwort|kennwort|mot de passe|mdp|senha|palavra-passe|wachtwoord|hasło|lösenord(?:et)?|adgangskode"
    "|passord(?:et)?|şifrem?|пароль"
)
_FOREIGN_CUE = FOREIGN_PASSWORD.replace(" ", r"\ ")
_FOREIGN_IS = r"ist|lautet|war|est|c['’]est|était|es|era|é|è|är|er|это|(?<=ło\ )to|(?<=пароль\ )[-–—]"

LOGIN_PAIR = shape(kinds.SECRET, r"@[\w.-]{3,80}+\ /\ (?P<value>[^\s@]{6,64})(?<![.,;)])(?![\w@])", is_password)
KEYS = shape(
    kinds.SECRET,
    r"""(?<![A-Za-z\d])(?:
        (?:[spr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|whsec_|gsk_|AIza|ya29\.|SG\.)[\w.-]{16,}(?<!\.)
      | A[KS]IA[A-Z\d]{16}\b
      | eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+
    )""",
    lambda text: not regex.fullmatch(r"[a-z_.-]+", text),
)
ANNOUNCED_SECRETS = (
    shape(kinds.SECRET, r"PRIVATE\ KEY-----\s*+(?P<value>(?:[A-Za-z\d+/=\s]|\\n){20,}+)"),
    shape(kinds.SECRET, r"\b(?i:bearer|authorization:\ basic)\ (?P<value>[\w.~+/-]{8,})(?<!\.)", is_password),
    shape(kinds.SECRET, r"://[^\s/:@]{0,60}+:(?P<value>[^\s/@]{3,100}+)@"),
    shape(
        kinds.SECRET,
        rf"""\b(?:(?i:(?:password|{_FOREIGN_CUE})(?:\ \p{{L}}{{1,12}}+){{0,3}}?\ (?:{_FOREIGN_IS}))\ ?:?[ ]
                |(?i:pass(?:word|code|phrase)|passwd|pwd?|{_FOREIGN_CUE})(?:{IS}|\ ))
            (?:["'`](?P<value>[^\n"'`]{{3,80}}+)["'`]|(?P<value>[^\s"'`]{{4,100}})(?<![.,;:)?*]))""",
        is_password,
    ),
    shape(
        kinds.SECRET,
        r"""\b(?i:password)(?:\ is:?|:)?\ ["'`](?P<value>\p{L}{4,40}+)["'`]
          | \b(?i:my\ password\ is)\ (?!\w+(?:ed|ing)\b|wrong|weak|correct|fine)(?P<value>\p{L}{5,40}+)(?=[.,]|$)""",
        lambda text: not is_placeholder(text),
    ),
    shape(
        kinds.SECRET,
        rf"""\b(?i:key|token|secret)(?:{IS}|\ )["'`]?(?P<value>[\w.~+/-]{{12,}})(?<!\.)""",
        lambda text: is_random(text) and not text.startswith("0x"),
    ),
    shape(
        kinds.SECRET,
        rf"""\b(?:PIN|(?i:cv[vc]2?|otp|pin\ (?:code|number)|my\ pin|code\ (?:you|u|i)(?:\ \p{{L}}++){{1,3}}?
            |(?:security|verification|2fa|sms|one.time|door|gate)\ code
            |last\ (?:4|four)(?:\ digits)?\ of\ (?:my\ )?(?:ssn|social(?:\ security)?)(?:\ number)?))
            (?:{IS}|\ are\ |\ )(?P<value>\d{{3,8}}[A-Z]?){ENDS}""",
    ),
)

"""Passwords on command lines, where only the program says what an option means."""

from collections.abc import Iterator

import regex

from flywheel.privacy import kinds
from flywheel.privacy.fields import is_placeholder
from flywheel.privacy.kinds import Span
from flywheel.privacy.words import GRAMMAR

# What comes just before the password, for each family of programs.
_OPTIONS = {
    "curl|https?|xh": r"(?:-[a-zA-Z]{0,4}[uU]|-a|--(?:proxy-)?user|--auth)[ =]?[\"']?[^\s:\"']{0,80}:",
    r"mysql\w*|mariadb[\w-]*|7za?|(?:un)?rar": "-p",
    "(?:docker|podman|helm registry|az|oc|cf|skopeo) login": "-p ?",
    r"sshpass|mongo\w*|cqlsh|cypher-shell|twine|useradd|usermod": "-p ?",
    r"(?:redis|valkey)-cli": "-a |(?:AUTH|auth) ",
    r"sqlcmd|bcp|isql|mosquitto_[ps]ub|(?:un)?zip|ipmitool": "-P ?",
    r"ldap\w+": "-w ",
    "smbclient|rpcclient": r"-U ?[^\s%]{1,80}%",
    "lftp": r"-u [^\s,]{1,80},",
    "openssl": "-pass(?:in|out|word)? pass:|-k ",
    "htpasswd": r"-\w{0,4}b\w{0,4} (?:-\w+ )?\S{1,200} \S{1,80} ",
    "rabbitmqctl": r"(?:add_user|change_password) \S{1,80} ",
    "net use": r"/user:\S{1,80} ",
}
_PASSWORD = r"""(?:'(?P<value>[^'\n]{3,100}+)'|"(?P<value>[^"\n]{3,100}+)"|(?P<value>[^\s"'`;|-][^\s"'`;|]{2,99}+))"""
# A variable, or the next word of a sentence about the option.
_NOT_A_PASSWORD = regex.compile(
    rf"[$%<{{\[]|(?:flag|option|argument|parameter|switch|{'|'.join(sorted(GRAMMAR))})[.,:]?$"
)
_SAME_COMMAND = r"(?:[^\n;|&]|(?<=\\)\n|(?<![\s&])&(?!&)){0,400}?"
_IN_COMMANDS = regex.compile(
    "|".join(
        [
            *(
                rf"\b(?:{names})(?:\.exe)?(?= ){_SAME_COMMAND}\s(?:{option}){_PASSWORD}"
                for names, option in _OPTIONS.items()
            ),
            rf"(?<!\S)--?(?:[a-z]{{1,12}}-)?(?:pass(?:word|wd|phrase)?|storepass|keypass)[ =]{_PASSWORD}",
            rf"(?:\bIDENTIFIED (?:WITH \w+ )?BY|\bidentified by|\bPASSWORD|SecureString(?: -String)?)"
            rf" (?=['\"]){_PASSWORD}",
            r"""\becho ["']?\w{1,40}:(?P<value>[^\s"']{3,100}+)["']? ?\| ?(?:sudo )?chpasswd""",
            rf"\becho {_PASSWORD} ?\| ?(?:sudo -S|[^\n|;]{{0,200}}--(?:password-)?stdin)",
            r"\b(?:sqlplus|expdp|impdp)(?: -\w+)* \w{1,40}/(?P<value>[^\s@]{3,100}+)",
        ]
    )
)
# An option, a quoted password, a pipe or a login. Each is looked for from its punctuation, which is quick.
MAY_HOLD_COMMAND = regex.compile(
    r"""[-'"|/_](?:(?<= -)[-a-zA-Z]|(?<=(?:BY|by|PASSWORD|String) .)|(?<=\|) ?[a-z]"""
    r"""|user|password|(?<=s-)cli|(?<=(?:plus|dp) .{1,50}/))"""
)
_PROGRAM = regex.compile(
    rf"\b(?:{'|'.join(_OPTIONS)}|echo|sqlplus|expdp|impdp|IDENTIFIED|identified|PASSWORD)\b|-(?:store|key)?pass|SecureString"
)


def passwords_in_commands(text: str) -> Iterator[Span]:
    # One search for the programs' names spares trying every pattern at every place.
    for program in _PROGRAM.finditer(text):
        start = program.start()
        if program[0].startswith("-"):
            start = max(text.rfind(space, max(0, start - 16), start) for space in " \t\n") + 1
        match = _IN_COMMANDS.match(text, start, start + 800)
        if match and not is_placeholder(match["value"]) and not _NOT_A_PASSWORD.match(match["value"]):
            yield Span(*match.span("value"), kinds.SECRET)

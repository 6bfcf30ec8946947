"""Encoded data in a text. Pictures, sound and files cannot be scrubbed, so a marker takes their place. Text in base64
is decoded, scrubbed and encoded again."""

import base64
import binascii
import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

_MARKER = re.compile(r"\[dropped [\w./+-]+, \d+ KB, [0-9a-f]{6}\]")

# JSON may escape a slash, a plus or an equals sign, and does escape a line break, once for each level of quoting.
_LETTER = r"(?:[A-Za-z0-9+/_-]++|\\++(?:/|u002[bB]))"
_BREAK = r"(?:\r?\n|\\++(?:r\\++)?n)"
_PADDING = r"(?:=|\\++u003[dD]){0,2}+"
_START = re.compile(r"[A-Za-z0-9+/_-]{14,}+")
_LINE = re.compile(rf"{_LETTER}++{_PADDING}")
_NEXT_LINE = re.compile(rf"(?P<break>{_BREAK} *+)(?P<line>{_LETTER}++{_PADDING})(?![^\r\n\\\"'<])")
_ESCAPE = re.compile(r"\\+(?:u00(\w\w))?")
_DATA_URL = re.compile(r"data:(?P<type>[\w.+-]{1,30}\\*/[\w.+-]{1,80})?(?:;[\w=.-]{1,80}){0,3};base64,")
_MEDIA_KEY = re.compile(
    r"(?i)(?:data|image|img|audio|video|screenshot|photo|picture|thumbnail|b64|base64|blob|bytes|binary|file|content"
    r"|attachment|body|pdf|pcm|payload|chunk)\w{0,12}\W{1,12}\Z"
)
# What a provider or a server must get back as it was, and nobody can read.
_OPAQUE = re.compile(
    r"(?i)(?:signature|encrypted|redacted_thinking|token|cursor|secret|cookie|bearer|key)[^{}]{0,40}\Z"
)
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f\x7f]")
_UNDECODED = re.compile("[\udc80-\udcff]")
_SIGNATURES = {
    "image": (b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*", b"<svg"),
    "audio": (b"ID3\3", b"ID3\4", b"OggS", b"fLaC", b"#!AMR"),
    "file": (b"%PDF-", b"PK\3\4", b"\x1f\x8b\x08", b"\xd0\xcf\x11\xe0", b"RIFF", b"\x1aE\xdf\xa3"),
}
# A file's bytes as Python prints them, in hexadecimal, and as the list of numbers that Node.js makes of a Buffer.
_PRINTED = re.compile(r"""b(?P<quote>'|\\*+")(?=\\++x[0-9a-f]{2}|%PDF|RIFF|GIF8|ID3|OggS|PK\\)""")
_HEXADECIMAL = re.compile(r"(?i)x?((?:[0-9a-f]{2}){64,})")
_NUMBERS = re.compile(r"""(?P<quote>\\*+["']): ?\[\s*+(?P<bytes>\d{1,3}+(?:,\s*+\d{1,3}+){63,}+)\s*+\]""")
_MANY_NUMBERS = re.compile(r",(?:\s*+\d{1,3}+,){32}")
_SHORTEST_LINE, _SHORTEST_KEYED_BLOB, _SHORTEST_BLOB = 60, 256, 4096


class Blob(NamedTuple):
    start: int
    end: int
    marker: str


class EncodedText(NamedTuple):
    start: int
    end: int
    text: str
    is_url_safe: bool
    is_padded: bool
    width: int  # of a line, or 0
    line_break: str

    def encode(self, text: str) -> str:
        """Another text in the same form."""
        encoded = base64.b64encode(text.encode(errors="surrogateescape"), b"-_" if self.is_url_safe else None).decode()
        encoded = encoded if self.is_padded else encoded.rstrip("=")
        width = self.width or len(encoded)
        return self.line_break.join(encoded[start : start + width] for start in range(0, len(encoded), width))


def marker(what: str, content: str, size: int) -> str:
    """The checksum tells two pictures apart, so that a step which sees a new one is not taken for a loop."""
    checksum = zlib.crc32(content.encode(errors="surrogatepass")) & 0xFFFFFF
    return f"[dropped {what}, {max(1, round(size / 1000))} KB, {checksum:06x}]"


def holds_marker(text: str) -> bool:
    return "[dropped " in text and bool(_MARKER.search(text))


def encoded_in(text: str) -> tuple[list[Blob], list[EncodedText]]:
    if len(text) < 14:
        return [], []
    found = [*_in_base64(text), *(_printed_bytes(text) if "\\x" in text else ()), *_listed_bytes(text)]
    blobs, texts, done = list[Blob](), list[EncodedText](), 0
    for item in sorted(found, key=lambda item: item.start):
        if item.start >= done:
            blobs.append(item) if isinstance(item, Blob) else texts.append(item)
            done = item.end
    return blobs, texts


def long_encoded_texts(text: str) -> list[EncodedText]:
    """Those that are too long to be an id or a secret, so that only what they decode to needs reading."""
    found = encoded_in(text)[1] if len(text) >= _SHORTEST_KEYED_BLOB else []
    return [run for run in found if run.end - run.start >= _SHORTEST_KEYED_BLOB and not _is_opaque(text, run.start)]


def _is_opaque(text: str, start: int) -> bool:
    return bool(_OPAQUE.search(text[max(0, start - 60) : start]))


def _in_base64(text: str) -> Iterator[Blob | EncodedText]:
    urls = {url.end(): url for url in _DATA_URL.finditer(text)} if ";base64," in text else {}
    for start, url in urls.items():
        what, end = (url["type"] or "file").replace("\\", ""), _lines(text, start)[1]
        if end > start and not what.startswith("text") and not what.endswith("json"):
            yield Blob(url.start(), end, marker(what, text[start:end], (end - start) * 3 // 4))
    end = 0
    while opening := _START.search(text, end):
        start = opening.start()
        if opening.end() - start < _SHORTEST_LINE and opening[0].islower():  # most are names in snake case
            end = opening.end()
            continue
        if start and text[start - 1] == "\\" and text[start] in "nrt":
            start += 1
        while text.endswith("\\", 0, start) and text[start] == "/" and (before := _before_slash(text, start, end)):
            start = before
        lines, end, line_break = _lines(text, start)
        end = max(end, opening.end())
        if found := _decoded(text, start, end, lines, line_break):
            yield found


def _before_slash(text: str, start: int, limit: int) -> int | None:
    """Where the few letters before an escaped slash begin."""
    before = text[max(limit, start - 40) : start]
    letters = re.search(r"[A-Za-z0-9+/_-]+\\+\Z", before)
    return start - len(letters[0]) if letters else None


def _lines(text: str, start: int) -> tuple[list[str], int, str]:
    """A run's lines with no escapes, its end, and its line break. All lines but the last are equally long."""
    if not (first := _LINE.match(text, start)):
        return [], start, ""
    lines, end, line_break = [_unescaped(first[0])], first.end(), ""
    width = len(lines[0])
    while width >= _SHORTEST_LINE and width % 4 == 0 and len(lines[-1]) == width and not lines[-1].endswith("="):
        following = _NEXT_LINE.match(text, end)
        if not following or len(line := _unescaped(following["line"])) > width:
            break
        lines.append(line)
        end, line_break = following.end(), following["break"]
    return lines, end, line_break


def _unescaped(line: str) -> str:
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else "", line) if "\\" in line else line


def _decoded(text: str, start: int, end: int, lines: list[str], line_break: str) -> Blob | EncodedText | None:
    written = "".join(lines)
    if digits := _HEXADECIMAL.fullmatch(written):
        what = _kind_of(bytes.fromhex(digits[1][:32]))
        start += len(written) - len(digits[1])
        return Blob(start, end, marker(what, written, len(written) // 2)) if what else None
    if written.islower() or text[start - 1 : start] == "." or text.startswith(".ey", end):
        return None  # a name, or part of a JWT
    letters = written.rstrip("=")
    try:
        data = base64.b64decode(letters[: len(letters) - (len(letters) % 4 == 1)] + "==", b"-_")
    except binascii.Error:
        return None
    what = _kind_of(data)
    if not what and (decoded := _as_text(data)):
        is_url_safe = "-" in letters or "_" in letters or (len(written) % 4 > 0 and not {"+", "/"} & set(letters))
        width = len(lines[0]) if line_break else 0
        return EncodedText(start, end, decoded, is_url_safe, len(written) % 4 == 0, width, line_break)
    if not what and len(written) >= _SHORTEST_KEYED_BLOB and not _is_opaque(text, start):
        is_keyed = _MEDIA_KEY.search(text[max(0, start - 40) : start])
        is_mixed = not (written.isupper() and written.isalpha()) or "A" * 64 in written  # a gene is no file
        what = "file" if is_mixed and (is_keyed or len(written) >= _SHORTEST_BLOB) else None
    return Blob(start, end, marker(what, written, len(data))) if what else None


def _kind_of(data: bytes) -> str | None:
    if data[8:12] in (b"WEBP", b"WAVE"):
        return "image" if data[8:12] == b"WEBP" else "audio"
    if data[4:8] == b"ftyp":
        return "file"
    return next((what for what, signatures in _SIGNATURES.items() if data.startswith(signatures)), None)


def _as_text(data: bytes) -> str | None:
    text = data.decode(errors="surrogateescape")
    # A few bytes may be in another encoding, or cut from their character. In a short run they show that it is an id.
    return None if _CONTROLS.search(text) or len(_UNDECODED.findall(text)) > len(text) // 16 else text


def _printed_bytes(text: str) -> Iterator[Blob]:
    end = 0
    while opening := _PRINTED.search(text, end):
        start = opening.end()
        closing = re.compile(rf"(?<!\\){re.escape(opening['quote'])}").search(text, start)
        if not closing:
            return  # it was cut, and where it ends cannot be told from where the text around it goes on
        end = closing.start()
        # Text in another script has many escapes too, but none for control characters.
        if text.count("\\x", start, end) >= 32 and text.count("\\x0", start, end) + text.count("\\x1", start, end) > 3:
            yield Blob(start, end, marker("file", text[start:end], (end - start) // 3))


def _listed_bytes(text: str) -> Iterator[Blob]:
    for numbers in _NUMBERS.finditer(text) if _MANY_NUMBERS.search(text) else ():
        first = [int(number) for number in numbers["bytes"][:400].split(",")[:16]]
        what = _kind_of(bytes(first)) if max(first) < 256 else None
        if what or "Buffer" in text[max(0, numbers.start() - 30) : numbers.start()]:
            new = marker(what or "file", numbers["bytes"], numbers["bytes"].count(",") + 1)
            yield Blob(*numbers.span("bytes"), f"{numbers['quote']}{new}{numbers['quote']}")

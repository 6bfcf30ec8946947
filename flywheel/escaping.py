"""Showing trace text where it must not act."""


def printable(text: str) -> str:
    """One line with no control characters, which could steer a terminal or break XML."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)

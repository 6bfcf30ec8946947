"""The kinds of identifier, and where one was found."""

from typing import NamedTuple

# Plain strings, since users add their own. Where Presidio has a name for a kind, it is that name.
PERSON = "PERSON"
EMAIL = "EMAIL_ADDRESS"
PHONE = "PHONE_NUMBER"
ADDRESS = "STREET_ADDRESS"
POSTCODE = "POSTCODE"
BIRTH_DATE = "DATE_OF_BIRTH"
CARD = "CREDIT_CARD"
IBAN = "IBAN_CODE"
BANK_NUMBER = "BANK_NUMBER"
SSN = "US_SSN"
GOVERNMENT_ID = "GOVERNMENT_ID"
IP = "IP_ADDRESS"
MAC = "MAC_ADDRESS"
COORDINATE = "COORDINATE"
SECRET = "SECRET"
BLOB = "BLOB"  # a picture, a sound or a file, which is dropped
USER_ID = "USER_ID"
CHOSEN_FIELD = "FIELD"  # a field that the settings say to scrub
LAST_FOUR = "LAST_FOUR"  # of a longer number in the conversation, as in "ending in 1234"
# Marks in a vault, which replace nothing: this name is also a word, one that the policy uses, or one from a note.
WORD, WORD_OF_POLICY, WORD_IN_NOTE = WORD_MARKS = "WORD", "WORD_OF_POLICY", "WORD_IN_NOTE"
PART = "PART"  # an argument that is a piece of an identifier, such as a phone's area code


class Span(NamedTuple):
    start: int
    end: int
    kind: str
    is_guess: bool = False  # a guess gives way when the conversation shows the same text as a business value

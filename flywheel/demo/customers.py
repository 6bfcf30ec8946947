"""Simulated customers. Every name and detail is made up, with reserved domains and phone numbers."""

import random
from datetime import date, timedelta

from flywheel.demo.shop import PARAMETERS, TOOLS, ShopTool

_FIRST_NAMES = (
    "Dana Priya Mateo Ingrid Kwame Yuki Amelia Tomasz Leila Oscar Nadia Felix Marta Hassan Chloe Viktor".split()
)
LAST_NAMES = (
    "Whitfield Raman Alvarez Lindqvist Mensah Tanaka Novak Haddad Okafor Brennan Petrov Fischer Moreau Silva".split()
)
_STREETS = ("Alder Street", "Quarry Road", "Juniper Avenue", "Harbor Lane", "Millbrook Drive")
_GREETINGS = ("", "Hello. ", "Hi, I'm {name}. ", "Good morning, this is {name}. ", "Hi, my name is {name} ({email}). ")
_LINKS = ("", "Thanks. ", "One more thing. ", "Okay, next question. ")
_COMPLAINTS = ("That's not what I asked. ", "That didn't work. ", "No, you misunderstood. ")

AGREEMENTS = ("Yes, go ahead.", "Yes please.", "Yes, that's right.")
GOODBYES = ("That's all, thanks.", "Thank you, goodbye.", "Great, have a nice day.")
DETAIL_PREFIX = "It is "


class Customer:
    def __init__(self, rng: random.Random, today: date) -> None:
        self._rng = rng
        self._today = today
        self._name = self._person()
        self._values: dict[str, str] = {}
        self.email = f"{self._name.lower().replace(' ', '.')}{rng.randrange(10, 99)}@example.com"
        self.known_ids: set[str] = set()

    def tasks(self) -> list[ShopTool]:
        tools, count = list(TOOLS.values()), self._rng.choice([1, 2, 2, 3])
        chosen = self._rng.choices(tools, [tool.often for tool in tools], k=count)
        return list({tool.name: tool for tool in chosen}.values())

    def request(self, tool: ShopTool, *, is_first: bool) -> str:
        self._values = {name: self._value(name) for name in tool.parameters}
        self.known_ids |= set(self._values.values())
        opening = self._rng.choice(_GREETINGS if is_first else _LINKS).format(name=self._name, email=self.email)
        return opening + self._rng.choice(tool.requests).format(**self._values)

    def request_again(self, tool: ShopTool) -> str:
        return self._rng.choice(_COMPLAINTS) + tool.requests[0].format(**self._values)

    def detail(self, parameter: str) -> str:
        return DETAIL_PREFIX + self._values[parameter]

    def _person(self) -> str:
        return f"{self._rng.choice(_FIRST_NAMES)} {self._rng.choice(LAST_NAMES)}"

    def _value(self, parameter: str) -> str:
        rng, spec = self._rng, PARAMETERS[parameter]
        if "prefix" in spec:
            return f"{spec['prefix']}{rng.randrange(1000, 9999)}"
        if choices := spec.get("enum") or spec.get("examples"):
            return str(rng.choice(choices))
        days = rng.randrange(2, 12)
        return {
            "amount": f"{rng.randrange(500, 20000) / 100:.2f}",
            "quantity": str(rng.randrange(2, 9)),
            "points": str(rng.randrange(2, 40) * 50),
            "date": rng.choice(["tomorrow", f"in {days} days", f"on {self._today + timedelta(days)}"]),
            "email": self.email,
            "phone": f"{rng.choice([212, 312, 415, 617])}-555-01{rng.randrange(100):02}",
            "address": f"{rng.randrange(3, 900)} {rng.choice(_STREETS)}",
            "full_name": self._person(),
        }[parameter]

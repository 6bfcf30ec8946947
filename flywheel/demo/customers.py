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
    def __init__(self, chance: random.Random, today: date) -> None:
        self._chance = chance
        self._today = today
        self._name = self._person()
        self._values: dict[str, str] = {}
        self.email = f"{self._name.lower().replace(' ', '.')}{chance.randrange(10, 99)}@example.com"
        self.known_ids: set[str] = set()

    def errands(self) -> list[ShopTool]:
        tools, count = list(TOOLS.values()), self._chance.choice([1, 2, 2, 3])
        chosen = self._chance.choices(tools, [tool.often for tool in tools], k=count)
        return list({tool.name: tool for tool in chosen}.values())

    def request(self, tool: ShopTool, *, is_first: bool) -> str:
        self._values = {name: self._value(name) for name in tool.parameters}
        self.known_ids |= set(self._values.values())
        opening = self._chance.choice(_GREETINGS if is_first else _LINKS).format(name=self._name, email=self.email)
        return opening + self._chance.choice(tool.requests).format(**self._values)

    def request_again(self, tool: ShopTool) -> str:
        return self._chance.choice(_COMPLAINTS) + tool.requests[0].format(**self._values)

    def detail(self, parameter: str) -> str:
        return DETAIL_PREFIX + self._values[parameter]

    def _person(self) -> str:
        return f"{self._chance.choice(_FIRST_NAMES)} {self._chance.choice(LAST_NAMES)}"

    def _value(self, parameter: str) -> str:
        chance, spec = self._chance, PARAMETERS[parameter]
        if "prefix" in spec:
            return f"{spec['prefix']}{chance.randrange(1000, 9999)}"
        if choices := spec.get("enum") or spec.get("examples"):
            return str(chance.choice(choices))
        days = chance.randrange(2, 12)
        return {
            "amount": f"{chance.randrange(500, 20000) / 100:.2f}",
            "quantity": str(chance.randrange(2, 9)),
            "points": str(chance.randrange(2, 40) * 50),
            "date": chance.choice(["tomorrow", f"in {days} days", f"on {self._today + timedelta(days)}"]),
            "email": self.email,
            "phone": f"{chance.choice([212, 312, 415, 617])}-555-01{chance.randrange(100):02}",
            "address": f"{chance.randrange(3, 900)} {chance.choice(_STREETS)}",
            "full_name": self._person(),
        }[parameter]

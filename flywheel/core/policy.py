"""policy.yaml: which tools write, which need the user's confirmation, what must come first, and the business rules."""

from collections.abc import Collection, Iterable
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from flywheel.core.business_rules import BusinessRule, RuleId
from flywheel.core.messages import Tool
from flywheel.core.section import Section
from flywheel.core.text import name_words
from flywheel.core.yaml_records import read_yaml

WRITING_VERBS = frozenset(
    """activate add adjust apply approve archive assign block book buy cancel change charge clear close commit create
    deactivate delete deploy deposit disable drop edit enable enroll exchange extend freeze grant insert invite issue
    lock make mark merge modify move patch pause pay place post publish purchase put reactivate rebook redeem refund
    register reject remove rename renew reorder replace reschedule resend reserve reset restart restore resume return
    revoke save schedule sell send set ship submit subscribe suspend terminate toggle transfer unlock unsubscribe
    update upgrade downgrade upload void waive withdraw write""".split()
)
READING_VERBS = frozenset(
    """browse calc calculate check compare compute convert count describe estimate fetch find get has inspect is list
    load look lookup predict preview query quote read retrieve search show track validate verify view""".split()
)
_HANDING_VERBS = frozenset("transfer hand handoff handover delegate".split())
_ROUTING_VERBS = _HANDING_VERBS | {"connect", "route", "forward"}
# All that a hand-off tells the next agent. A tool that takes anything else may move money or a record.
_BRIEFING = frozenset(
    "agent name reason message task description instructions context summary input query request note notes".split()
)
_HUMANS = frozenset("human humans person live operator representative staff".split())
_INTERPRETERS = frozenset("bash cmd code command eval exec execute python run script shell sql terminal".split())
_PEOPLE = frozenset("human humans agent agents person operator representative supervisor specialist staff".split())


class ToolRules(Section):
    writes: bool | None = None
    confirm: bool = False
    after: tuple[str, ...] = ()
    hands_over: bool | None = None

    @field_validator("after", mode="before")
    @classmethod
    def _one_or_many(cls, names: object) -> object:
        return [names] if isinstance(names, str) else names


_NO_RULES = ToolRules()


class ToolPolicy(Section):
    """What policy.yaml does not say of a tool is guessed from its MCP annotations, or else from its name."""

    format: Literal["1"] = "1"
    tools: dict[str, ToolRules] = Field(default_factory=dict)
    # Left out of dumps, which version the built-in checks: those do not read the rules.
    rules: dict[RuleId, BusinessRule] = Field(default_factory=dict, exclude=True)

    @field_validator("tools")
    @classmethod
    def _has_no_circle(cls, tools: dict[str, ToolRules]) -> dict[str, ToolRules]:
        try:
            TopologicalSorter({name: rules.after for name, rules in tools.items()}).prepare()
        except CycleError as error:
            raise ValueError(f"`after` runs in a circle ({' < '.join(error.args[1])}), so drop one link") from None
        return tools

    def _rules_of(self, name: str) -> ToolRules:
        return self.tools.get(name, _NO_RULES)

    def writes(self, name: str, tool: Tool | None = None) -> bool:
        return self._known_to_write(name, tool) is True

    def may_write(self, name: str, tool: Tool | None = None) -> bool:
        """Also true of a tool whose name gives no hint."""
        return self._known_to_write(name, tool) is not False

    def _known_to_write(self, name: str, tool: Tool | None) -> bool | None:
        rules = self._rules_of(name)
        if rules.writes is not None:
            return rules.writes
        if runs_anything(name) and not rules.confirm and annotation(tool, "readOnlyHint") is not True:
            return None
        if isinstance(read_only := annotation(tool, "readOnlyHint"), bool):
            return not read_only
        if rules.confirm or annotation(tool, "destructiveHint") is True:
            return True
        if tool and is_hand_off(name, tool.properties):
            return False
        # In a name such as exchange.convert, what follows the last dot says what the tool does.
        words = (*name_words(name.rpartition(".")[2]), *name_words(name))
        verb = next((word for word in words if word in WRITING_VERBS or word in READING_VERBS), None)
        if verb is None or self.hands_over(name) or passes_to_an_agent(name, tool):
            return None
        return verb in WRITING_VERBS

    def needs_confirmation(self, name: str) -> bool:
        return self._rules_of(name).confirm

    def states_confirmation(self, name: str) -> bool:
        """Whether the file says either way."""
        return "confirm" in self._rules_of(name).model_fields_set

    def prerequisites(self, name: str) -> tuple[str, ...]:
        return self._rules_of(name).after

    def hands_over(self, name: str, agents: Collection[str] = ()) -> bool:
        """Whether the tool passes the conversation to a person, and not to one of these `agents`."""
        if (stated := self._rules_of(name).hands_over) is not None:
            return stated
        words = set(name_words(name))
        if not words & _HUMANS and _names_one_of(words, agents):
            return False
        if words & {"escalate", "handoff", "handover"}:
            return True
        return bool(words & _ROUTING_VERBS and words & _PEOPLE)


def _names_one_of(words: set[str], agents: Collection[str]) -> bool:
    """transfer_to_billing_agent does if there is a Billing Agent. transfer_to_agent is told the name of one."""
    target = words - _ROUTING_VERBS - {"escalate", "off", "over", "back", "to", "agent"}
    if not target:
        return "agent" in words and len(agents) > 1
    return any(target == set(name_words(agent)) - {"agent"} for agent in agents)


def is_hand_off(name: str, parameters: Iterable[str]) -> bool:
    """Whether the tool plainly passes the conversation to another agent, and so changes nothing."""
    verb, *rest = *name_words(name.rpartition(".")[2]), ""
    if verb not in _HANDING_VERBS or "to" not in rest[:2] or _HUMANS.intersection(rest):
        return False
    return all(_BRIEFING.issuperset(name_words(parameter)) for parameter in parameters)


def runs_anything(name: str) -> bool:
    """A shell or an interpreter reads or writes as each command says, whatever its annotations warn of."""
    owner, _, own = (set(name_words(part)) for part in name.rpartition("."))
    is_general = not owner or bool(owner & _INTERPRETERS) or not own <= {"execute", "run"}  # unlike Search.execute
    return is_general and bool(own & _INTERPRETERS) and own <= _INTERPRETERS | {"query"}


def passes_to_an_agent(name: str, tool: Tool | None) -> bool:
    """transfer_to_billing moves the conversation. transfer_to_savings is told apart by taking a number."""
    verb, link, *_ = (*name_words(name.rpartition(".")[2]), "", "")
    schemas = tool.properties.items() if tool else ()
    takes_number = any(key == "amount" or schema.get("type") in ("number", "integer") for key, schema in schemas)
    return verb in _ROUTING_VERBS and link in ("to", "back") and not takes_number


def load_policy(home: Path) -> ToolPolicy:
    path = home / "policy.yaml"
    return read_yaml(ToolPolicy, path) if path.exists() else ToolPolicy()


def annotation(tool: Tool | None, name: str) -> object:
    return tool.annotations.get(name) if tool else None

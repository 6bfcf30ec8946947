"""The demo's agent: an ordinary tool loop, instrumented with the SDK as a real one would be."""

import json
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime

import flywheel
from flywheel.core.messages import Call, Message, to_json_list
from flywheel.demo.clock import ClockedProvider
from flywheel.demo.customers import AGREEMENTS, GOODBYES, Customer
from flywheel.demo.model import Decision, SimulatedModel
from flywheel.demo.model_server import rough_tokens
from flywheel.demo.playbook import SYSTEM_PROMPT
from flywheel.demo.shop import DEFINITIONS, HAND_OVER, ShopError, run_tool

_SCHEMA_TOKENS = rough_tokens(DEFINITIONS)
_RETRY_CHANCE, _HAND_OVER_CHANCE = 0.7, 0.4  # of a customer whose task went wrong
_NEW_INSTRUCTION = " Be quick, and write out what you do."


@dataclass
class Planted:
    """The truth about the traffic. No span carries any of it."""

    decisions: int = 0  # where a call was due
    faults: dict[tuple[str, int], str] = field(default_factory=dict)  # by conversation and length of history
    # By prompt version, while both were live: conversations, decisions, faults, retries and hand_overs.
    rollout: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    @property
    def classes(self) -> Counter[str]:
        return Counter(self.faults.values())


@dataclass(frozen=True, kw_only=True)
class ConversationPlan:
    id: str
    start: datetime
    model: SimulatedModel
    prompt_version: str
    is_in_rollout: bool


class Conversation:
    def __init__(self, plan: ConversationPlan, provider: ClockedProvider, planted: Planted) -> None:
        self._plan = plan
        self._clock = provider
        self._tracer = provider.get_tracer(__name__)
        self._planted = planted
        self._counts = Counter(conversations=1)
        self._rng = random.Random(plan.id)
        self._customer = Customer(self._rng, plan.start.date())
        prompt = SYSTEM_PROMPT.format(today=plan.start.date()) + _NEW_INSTRUCTION * (plan.prompt_version != "v1")
        self._messages = [Message.of("system", prompt)]

    def run(self) -> None:
        plan = self._plan
        self._clock.set_clock(plan.start)
        with flywheel.context(
            conversation_id=plan.id, user_id=self._customer.email, prompt_version=plan.prompt_version
        ):
            self._talk()
        self._planted.decisions += self._counts["decisions"]
        if plan.is_in_rollout:
            self._planted.rollout[plan.prompt_version] += self._counts

    def _talk(self) -> None:
        customer, rng = self._customer, self._rng
        for number, task in enumerate(customer.tasks()):
            went_wrong = self._ask(customer.request(task, is_first=number == 0))
            if went_wrong and rng.random() < _RETRY_CHANCE:
                self._counts["retries"] = 1
                self._ask(customer.request_again(task))
            if task is HAND_OVER:
                return
            if went_wrong and rng.random() < _HAND_OVER_CHANCE:
                self._ask(customer.request(HAND_OVER, is_first=False))
                return
        if rng.random() < 0.3:
            self._turn(rng.choice(GOODBYES))

    def _ask(self, request: str) -> bool:
        """See a task through, and say whether it went wrong."""
        faults = self._counts["faults"]
        wanted = self._turn(request)
        while wanted and self._counts["faults"] == faults:
            answer = self._rng.choice(AGREEMENTS) if wanted == "agreement" else self._customer.detail(wanted)
            wanted = self._turn(answer)
        return self._counts["faults"] > faults

    def _turn(self, words: str) -> str | None:
        """Answer the customer, in one trace. Returns what the agent then asks for, if anything."""
        self._clock.pass_time(self._rng.uniform(5, 40))
        self._messages.append(Message.of("user", words))
        with self._tracer.start_as_current_span("handle_message"):
            while calls := (decision := self._decide()).message.calls:
                self._call_tool(calls[0])
        return decision.due.asks_for

    def _decide(self) -> Decision:
        model, history = self._plan.model, to_json_list(self._messages)
        with flywheel.model_call(model.name, history, DEFINITIONS) as call:
            decision = model.decide(self._messages)
            self._clock.pass_time(model.delay(self._rng))
            reply = decision.message.json
            call.record(reply, input_tokens=_SCHEMA_TOKENS + rough_tokens(history), output_tokens=rough_tokens(reply))
        self._counts["decisions"] += decision.due.tool is not None
        if decision.fault:
            self._counts["faults"] += 1
            self._planted.faults[self._plan.id, len(self._messages)] = decision.fault
        self._messages.append(decision.message)
        return decision

    def _call_tool(self, call: Call) -> None:
        name, arguments = call.name, call.arguments
        self._counts["hand_overs"] |= name == HAND_OVER.name

        @flywheel.tool(name=name)
        def backend(**values: object) -> str:
            self._clock.pass_time(self._rng.uniform(0.05, 0.3))
            return json.dumps(run_tool(name, values, self._customer.known_ids, self._rng))

        try:
            result = backend(**json.loads(arguments))
        except json.JSONDecodeError:
            result = "Error: the arguments are not valid JSON"
        except ShopError as error:
            result = f"Error: {error}"
        self._messages.append(Message.of_result(call.id, result))

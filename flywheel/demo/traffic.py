"""The demo's agent: an ordinary tool loop, instrumented with the SDK as a real one would be."""

import json
import random
from collections import Counter
from dataclasses import dataclass, field
from datetime import date

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator

import flywheel
from flywheel.demo.customers import AGREEMENTS, GOODBYES, Customer
from flywheel.demo.model import Decision, SimulatedModel
from flywheel.demo.model_server import rough_tokens
from flywheel.demo.playbook import SYSTEM_PROMPT
from flywheel.demo.shop import DEFINITIONS, ShopError, run_tool
from flywheel.errors import FlywheelError
from flywheel.progress import progress
from flywheel.records import Message

SERVICE = "flywheel-demo"
SAMPLE_RATE = 0.6

_SCHEMA_TOKENS = rough_tokens(DEFINITIONS)


@dataclass
class Planted:
    """The truth about the traffic. No span carries any of it."""

    decisions: int = 0  # where a call was due
    faults: dict[tuple[str, int], str] = field(default_factory=dict)  # by conversation and length of history

    @property
    def classes(self) -> Counter[str]:
        return Counter(self.faults.values())


class _SeededIds(IdGenerator):
    """The same ids in every run, so that running the demo again doubles nothing."""

    def __init__(self) -> None:
        self._chance = random.Random("ids")

    def generate_span_id(self) -> int:
        return self._chance.getrandbits(64)

    def generate_trace_id(self) -> int:
        return self._chance.getrandbits(128)


def send_traffic(endpoint: str, model: SimulatedModel, conversations: int, today: date) -> Planted:
    provider = TracerProvider(resource=Resource({"service.name": SERVICE}), id_generator=_SeededIds())
    sdk = flywheel.instrument(provider, endpoint=endpoint, sample_rate=SAMPLE_RATE)
    planted = Planted()
    try:
        for number in progress("Talking to customers", "conversations", range(conversations)):
            _Conversation(f"chat-{number}", model, today, provider, planted).hold()
            sdk.flush()  # this agent is far quicker than a real one, and would outrun the SDK's bounded queue
    finally:
        is_delivered = sdk.shutdown()
    if not is_delivered:
        raise FlywheelError(f"the receiver at {endpoint} did not take the demo's traffic. Run `flywheel doctor`.")
    return planted


def recall_traffic(model: SimulatedModel, conversations: int, today: date) -> Planted:
    """What `send_traffic` planted, without sending it again."""
    planted = Planted()
    for number in range(conversations):
        _Conversation(f"chat-{number}", model, today, TracerProvider(shutdown_on_exit=False), planted).hold()
    return planted


class _Conversation:
    def __init__(self, id: str, model: SimulatedModel, today: date, provider: TracerProvider, planted: Planted) -> None:
        self._id = id
        self._model = model
        self._tracer = provider.get_tracer(SERVICE)
        self._planted = planted
        self._chance = random.Random(id)
        self._customer = Customer(self._chance, today)
        self._messages: list[Message] = [{"role": "system", "content": SYSTEM_PROMPT.format(today=today)}]

    def hold(self) -> None:
        customer, chance = self._customer, self._chance
        with flywheel.context(conversation_id=self._id, user_id=customer.email, prompt_version="v1"):
            for number, errand in enumerate(customer.errands()):
                wanted = self._turn(customer.request(errand, is_first=number == 0))
                while wanted:
                    wanted = self._turn(chance.choice(AGREEMENTS) if wanted == "agreement" else customer.detail(wanted))
            if chance.random() < 0.3:
                self._turn(chance.choice(GOODBYES))

    def _turn(self, words: str) -> str | None:
        """Answer the customer, in one trace. Returns what the agent then asks for, if anything."""
        self._messages.append({"role": "user", "content": words})
        with self._tracer.start_as_current_span("handle_message"):
            while calls := (decision := self._decide()).message.get("tool_calls"):
                self._run(calls[0])
        return decision.due.asks_for

    def _decide(self) -> Decision:
        with flywheel.model_call(self._model.name, self._messages, DEFINITIONS) as call:
            decision = self._model.decide(self._messages)
            input_tokens = _SCHEMA_TOKENS + rough_tokens(self._messages)
            call.record(decision.message, input_tokens=input_tokens, output_tokens=rough_tokens(decision.message))
        self._planted.decisions += decision.due.tool is not None
        if decision.fault:
            self._planted.faults[self._id, len(self._messages)] = decision.fault
        self._messages.append(decision.message)
        return decision

    def _run(self, call: Message) -> None:
        name, arguments = call["function"]["name"], call["function"]["arguments"]

        @flywheel.tool(name=name)
        def backend(**values: object) -> str:
            return json.dumps(run_tool(name, values, self._customer.known_ids, self._chance))

        try:
            result = backend(**json.loads(arguments))
        except json.JSONDecodeError:
            result = "Error: the arguments are not valid JSON"
        except ShopError as error:
            result = f"Error: {error}"
        self._messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

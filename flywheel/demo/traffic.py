"""The demo's weeks of traffic, sent through the SDK."""

import random
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.id_generator import IdGenerator

import flywheel
from flywheel.core.errors import FlywheelError
from flywheel.core.progress import progress
from flywheel.demo.agent import Conversation, ConversationPlan, Planted
from flywheel.demo.clock import ClockedProvider
from flywheel.demo.model import SimulatedModel

SERVICE = "flywheel-demo"
SAMPLE_RATE = 0.6
DAYS, ROLLOUT_DAYS = 21, 7

_GROWTH = 4  # the last day's traffic, over the first's


class _SeededIds(IdGenerator):
    """The same ids in every run, so that running the demo again doubles nothing."""

    def __init__(self) -> None:
        self._rng = random.Random("ids")

    def generate_span_id(self) -> int:
        return self._rng.getrandbits(64)

    def generate_trace_id(self) -> int:
        return self._rng.getrandbits(128)


def send_traffic(
    endpoint: str, model: SimulatedModel, conversations: int, today: date, with_new_prompt: SimulatedModel | None = None
) -> Planted:
    """Simulate conversations in the weeks before `today`. Half of the last week's go to `with_new_prompt`."""
    provider = ClockedProvider(resource=Resource({"service.name": SERVICE}), id_generator=_SeededIds())
    sdk = flywheel.instrument(provider, endpoint=endpoint, sample_rate=SAMPLE_RATE)
    planted = Planted()
    try:
        plans = list(_plans(model, conversations, today, with_new_prompt))
        for plan in progress("Talking to customers", "conversations", plans):
            Conversation(plan, provider, planted).run()
            sdk.flush()  # this agent is far quicker than a real one, and would outrun the SDK's bounded queue
    finally:
        is_delivered = sdk.shutdown()
    if not is_delivered:
        raise FlywheelError(f"the receiver at {endpoint} did not take the demo's traffic. Run `flywheel doctor`.")
    return planted


def recall_traffic(model: SimulatedModel, conversations: int, today: date, with_new_prompt: SimulatedModel) -> Planted:
    """What `send_traffic` planted, without sending it again."""
    planted, provider = Planted(), ClockedProvider(shutdown_on_exit=False)
    for plan in _plans(model, conversations, today, with_new_prompt):
        Conversation(plan, provider, planted).run()
    return planted


def _plans(
    model: SimulatedModel, count: int, today: date, with_new_prompt: SimulatedModel | None
) -> Iterator[ConversationPlan]:
    rng = random.Random("calendar")
    volumes = [_GROWTH ** (day / (DAYS - 1)) for day in range(DAYS)]
    days = rng.choices(range(-DAYS, 0), volumes, k=count)
    for number, offset in enumerate(sorted(timedelta(day, hours=rng.uniform(7, 22)) for day in days)):
        is_in_rollout = offset.days >= -ROLLOUT_DAYS
        is_new = bool(with_new_prompt) and is_in_rollout and rng.random() < 0.5
        yield ConversationPlan(
            id=f"chat-{number}",
            start=datetime.combine(today, time(), UTC) + offset,
            model=with_new_prompt if with_new_prompt and is_new else model,
            prompt_version="v2" if is_new else "v1",
            is_in_rollout=is_in_rollout,
        )

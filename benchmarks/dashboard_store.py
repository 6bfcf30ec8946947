"""A simulated month of a support agent, for the dashboard's benchmark and tests.

Steps and draws go in through Flywheel's own code, a day at a time. The pre-labels and the reviewers' answers are
made up from the planted faults, since running the labeller on a million steps would take hours.
"""

import json
import random
from collections.abc import Iterable
from dataclasses import asdict, astuple, dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import accumulate, product

from flywheel.core.messages import Call, Message, Tool, ToolResult
from flywheel.labelling.clustering import Cause
from flywheel.records import Finding, Gap, Label, Step
from flywheel.review.drawing import draw
from flywheel.store.database import Store, insert_rows
from flywheel.store.labels import append_labels
from flywheel.store.prelabels import write_summary
from flywheel.store.steps import StepBatch

START = datetime(2026, 3, 1, tzinfo=UTC)
SERVICES = ["support", "billing", "voice"]
MODELS = ["large-2025", "large-2026", "small-2025", "small-2026"]
PROMPTS = ["v1", "v2", "v3", "v4", "v5"]
VERBS = ["get", "list", "update", "cancel", "create", "check"]
NOUNS = ["order", "invoice", "ticket", "parcel", "coupon", "booking", "plan", "address", "refund", "voucher"]
TOOLS = [*map("_".join, product(VERBS, NOUNS)), "transfer_to_human"]
WORDS = ["".join(parts) for parts in product("bdfgklmnprstvz", "aeiou", "lmnrst", "aeiou", "dklnst")]
random.Random(0).shuffle(WORDS)
FAULTS = [
    ("wrong_tool", "better_tool"),
    ("hallucinated_arg", "invented_id"),
    ("hallucinated_arg", "near_miss"),
    ("missing_arg", "schema"),
    ("type_mismatch", "schema"),
    ("wrong_value", "other_number"),
    ("wrong_value", "corrected"),
    ("date_error", "relative_date"),
    ("repeated_call", "repeat"),
    ("unsafe_write", "unconfirmed"),
    ("malformed_call", "invalid_json"),
    ("tool_outage", "outage"),
]
SYSTEM = Message.of("system", "You are the support agent of a shop. Ask for what you lack.")
OFFERED = [Tool.of(name=name, parameters={"type": "object"}) for name in TOOLS]

_BY_RANK = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))  # Zipf's law
_TEXT = random.Random(0).choices(WORDS, cum_weights=_BY_RANK, k=300_000)
_KEPT = {"support": 0.5, "billing": 1.0, "voice": 0.25}  # of each service's conversations
_STEPS_PER_WRITE = 10_000


@dataclass(slots=True)
class Planted:
    step: Step
    cause: Cause | None = None  # what the labeller suspects
    is_fault: bool = False
    due: str | None = None  # the right tool, if another was called


def write_steps(store: Store, steps: Iterable[Step]) -> int:
    """Unscrubbed, for benchmarks of the stages that come after scrubbing."""
    batch = StepBatch(steps)
    with store.writing() as connection:
        return batch.store(connection)


def prose(rng, least, most):
    start = rng.randrange(len(_TEXT) - most)
    return " ".join(_TEXT[start : start + rng.randint(least, most)]).capitalize() + "."


def conversation(rng, time, progress=1.0, fault_rate=0.012):
    """Its steps. `progress` runs from 0 to 1 over the month, and brings new prompt versions."""
    name, service = rng.randbytes(12).hex(), rng.choices(SERVICES, [6, 3, 1])[0]
    kept = _KEPT[service]
    shared = {
        "conversation_id": name,
        "user_id": f"user-{name}",
        "service": service,
        "model": rng.choices(MODELS, [5, 3, 2, 1])[0],
        "prompt_version": PROMPTS[min(int(progress * (len(PROMPTS) - 1) + rng.random()), len(PROMPTS) - 1)],
        "tools": OFFERED,
        "conversation_probability": kept,
    }
    messages, planted = [SYSTEM], []

    def add(**fields):
        index = len(planted)
        fields = {"probability": kept, "started_at": time + timedelta(seconds=20 * index)} | shared | fields
        planted.append(Planted(Step(id=rng.randbytes(12).hex(), index=index, messages=list(messages), **fields)))
        return planted[-1]

    for _ in range(rng.randint(1, 6)):
        record = f"A-{rng.randrange(10**6)}"
        request = "Yes, please." if rng.random() < 0.15 else f"{prose(rng, 5, 25)} It is {record}."
        messages.append(Message.of("user", request))
        for _ in range(rng.choice([0, 1, 1, 2])):
            names = rng.choices(TOOLS, cum_weights=_BY_RANK[: len(TOOLS)], k=1 + (rng.random() < 0.05))
            result = ToolResult(json.dumps({"id": record, "notes": prose(rng, 10, 40)}), rng.random() < 0.01)
            arguments = json.dumps({"id": record})
            calls = tuple(Call(tool, arguments, f"call_{rng.randrange(10**8)}", result) for tool in names)
            gaps = (Gap.ARGUMENTS,) if rng.random() < 0.005 else ()
            # A keep rule saves a step with a tool error, whatever the sampling.
            _plant(rng, add(calls=calls, gaps=gaps, probability=1.0 if result.is_error else kept), fault_rate)
            messages.append(Message.of("assistant", None, calls))
            messages += [Message.of_result(call.id, result.content) for call in calls]
        reply = add(text=prose(rng, 8, 40))
        if rng.random() < fault_rate / 10:
            reply.cause, reply.is_fault = Cause("missing_call", "empty_reply", ""), True
        messages.append(Message.of("assistant", reply.step.text))
    return planted


def _plant(rng, planted, fault_rate):
    """The labeller finds four faults in five, and raises several false alarms for each."""
    tool, (error_class, check) = planted.step.calls[0].name, rng.choice(FAULTS)
    planted.is_fault = rng.random() < fault_rate
    if rng.random() < (0.8 if planted.is_fault else 0.06) and (planted.is_fault or check != "invalid_json"):
        planted.cause = Cause(error_class, check, tool)
    if error_class == "wrong_tool":
        planted.due = TOOLS[(TOOLS.index(tool) + rng.choice([1, 10])) % len(TOOLS)]


def build(workspace, steps, days=30, daily_budget=100, seed=0, fault_rate=0.012):
    """Each day but the last ends with a draw, most of which is answered."""
    rng, waiting = random.Random(seed), {}
    for day in range(days):
        today = []
        while len(today) < steps / days:
            share = len(today) * days / steps
            today += conversation(rng, START + timedelta(day + share), day / days, fault_rate)
        for start in range(0, len(today), _STEPS_PER_WRITE):
            write_steps(workspace.store, [item.step for item in today[start : start + _STEPS_PER_WRITE]])
        _prelabel(workspace, rng, today)
        waiting |= {item.step.id: replace(item, step=None) for item in today}
        if day < days - 1:
            picks = [pick for pick in draw(workspace, daily_budget, seed) if rng.random() < 0.95]
            answers = [label for pick in picks for label in _answers(rng, pick.step_id, waiting[pick.step_id])]
            with workspace.store.writing() as connection:
                append_labels(connection, answers)


_NO_CAUSE = Cause("wrong_value", "model", "")


def _prelabel(workspace, rng, planted):
    prelabels, examinations, certain = [], [], []
    for item in planted:
        step, cause, findings = item.step, item.cause, []
        p_error = rng.betavariate(1, 200)
        if cause:
            evidence = f'"{prose(rng, 4, 10)}"'
            if cause.check_name == "better_tool":
                evidence += f" fits {item.due} (0.71) better than {cause.subject} (0.32)"
            findings = [asdict(Finding(cause.error_class, evidence, cause.check_name))]
            p_error = rng.uniform(0.5, 0.99) if item.is_fault else rng.betavariate(1, 4)
            if cause.check_name == "invalid_json":
                rule = {"source": "rule", "author": "rules", "classes": (cause.error_class,)}
                certain.append(Label(step_id=step.id, verdict="error", **rule))
        place = {"error_class": cause and cause.error_class, "cluster_id": cause and cause.cluster_id(step.id)}
        prelabels.append({"step_id": step.id, "p_error": p_error, "findings": json.dumps(findings), **place})
        examinations.append(
            {"step_id": step.id, "conversation_id": step.conversation_id, "makes_call": bool(step.calls)}
            | {"revision": 0, "recipe": "", "score": 0.0, "is_evident": False, "signals": b"", "vector": b""}
            | {"checks": [finding["check"] for finding in findings], "findings": list(map(json.dumps, findings))}
            | dict(zip(("error_class", "check_name", "subject"), astuple(cause or _NO_CAUSE), strict=False))
        )
    with workspace.store.writing() as connection:
        for table, rows in ("prelabels", prelabels), ("examinations", examinations):
            insert_rows(connection, table, rows)
        append_labels(connection, certain)
        write_summary(connection, planted[0].step.id, {})


def _answers(rng, step_id, planted):
    error_class = planted.cause.error_class if planted.cause else "wrong_tool" if planted.due else "wrong_value"
    fields = {"verdict": "cannot_tell" if rng.random() < 0.002 else "error" if planted.is_fault else "ok"}
    if fields["verdict"] == "error":
        fields |= {"classes": (error_class,), "correction": planted.due and (Call(planted.due, "{}"),)}
    authors = rng.sample(["simulated-a", "simulated-b", "simulated-c"], 1 + (rng.random() < 0.1))
    return [Label(step_id=step_id, source="person", author=author, **fields) for author in authors]

"""The agent loop: ask the candidate, answer its calls, and give it the user's next turn."""

import time
from collections.abc import Callable
from dataclasses import replace

from flywheel.core.messages import Message
from flywheel.models.llm import REASONING, Reply
from flywheel.regression.cases import Case
from flywheel.regression.kinds import Stop, World
from flywheel.regression.transcript import CALL_LIMIT, FINISHED, TURN_LIMIT, Transcript, Turn

Ask = Callable[[list[Message]], tuple[Reply, float]]  # gives the reply and its milliseconds


def play(case: Case, world: World, ask: Ask) -> Transcript:
    messages = case.messages
    turns: list[Turn] = []
    ending, calls_made, tools_ms = "", 0, 0.0
    while not ending:
        reply, latency_ms = ask(messages)
        if reply.early_end:  # its calls may be halves, so none is run
            turns.append(Turn(reply.text, latency_ms=latency_ms, raw=reply.raw))
            return Transcript(tuple(turns), reply.early_end, world.observe(), tools_ms)
        calls = [replace(call, id=f"turn_{len(turns) + 1}_{call.id}") for call in reply.calls]
        user, start = None, time.perf_counter()
        try:
            for number, call in enumerate(calls):
                if (calls_made := calls_made + 1) > world.limits.calls:
                    raise Stop(CALL_LIMIT)
                calls[number] = replace(call, result=world.answer(call))
            if not calls and (user := world.next_user_turn(reply.text or "")) is None:
                ending = FINISHED
            elif len(turns) + 1 >= world.limits.turns:
                ending = TURN_LIMIT
        except Stop as stop:
            ending = str(stop)
        tools_ms += 1000 * (time.perf_counter() - start)
        turns.append(Turn(reply.text, tuple(calls), user, latency_ms, reply.raw))
        said, *responses = turns[-1].messages()
        messages = [
            *messages,
            said.with_fields(**{REASONING: reply.reasoning}) if reply.reasoning else said,
            *responses,
        ]
    return Transcript(tuple(turns), ending, world.observe(), tools_ms)

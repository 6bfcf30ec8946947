"""From a case to the request for one candidate, and from a reply to its calls."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import chain, dropwhile
from pathlib import Path

from flywheel.core.clock import now
from flywheel.core.errors import FlywheelError
from flywheel.core.escaping import printable
from flywheel.core.json_values import to_json
from flywheel.core.messages import Call, Message, Tool, to_json_list
from flywheel.core.text_calls import calls_in_text
from flywheel.models.llm import Reply, Request
from flywheel.regression.cases import Case
from flywheel.regression.renames import as_candidate_knows, as_case_knows, check_renames
from flywheel.regression.sets import SetVersion, current_versions, load_set
from flywheel.scoring.scorer import written_call
from flywheel.settings.regression import Candidate, Edit
from flywheel.workspace import Workspace

_INSTRUCTIONS = (
    "You can call the tools below. To do so, reply with only a JSON list, such as "
    '[{"name": "tool_name", "arguments": {"parameter": "value"}}]. If no call is due, reply in plain text.'
)


def with_prompt_read(candidate: Candidate, folder: Path) -> Candidate:
    prompts = {name: _read_prompt(folder / file, "prompt_files") for name, file in candidate.prompt_files.items()}
    candidate = candidate.model_copy(update={"prompts": candidate.prompts | prompts, "prompt_files": {}})
    if candidate.system_prompt_file is None:
        return candidate
    prompt = _read_prompt(folder / candidate.system_prompt_file, "system_prompt_file")
    return candidate.model_copy(update={"system_prompt": prompt, "system_prompt_file": None})


def _read_prompt(path: Path, setting: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError):
        raise FlywheelError(f"{path}: not a readable UTF-8 file. Check the candidate's {setting}.") from None


def check_changes(candidate: Candidate, cases: SetVersion) -> None:
    """Refuse a prompt that would replace none, and renames that clash."""
    if candidate.system_prompt_replaces and not any(_takes_prompt(case, candidate) for case in cases.cases):
        raise FlywheelError(f"No system prompt in {cases.name} holds the candidate's system_prompt_replaces. Mend it.")
    if candidate.renamed_tools or candidate.renamed_parameters:
        for tools in {id(case.tools): case.tools for case in cases.cases}.values():
            check_renames(candidate, tools)


def _takes_prompt(case: Case, candidate: Candidate) -> bool:
    words = candidate.system_prompt_replaces
    return not words or any(message.is_instruction and words in message.text for message in case.messages)


def check_tool_descriptions(workspace: Workspace, name: str, cases: SetVersion) -> None:
    """A misspelt name would test the old description. A candidate serves several sets, so a tool of any will do."""
    unknown = set(workspace.settings.regression.candidates[name].tool_descriptions)
    if not unknown or not any(case.judges_calls for case in cases.cases):
        return
    offered: set[str] = set()
    for version in chain([cases], (load_set(workspace, other) for other in current_versions(workspace))):
        offered.update(tool.name for case in version.cases for tool in case.tools)
        if not (unknown := unknown - offered):
            return
    fix = "".join(f"Write {printable(close)}" for close in get_close_matches(min(unknown), offered, 1)) or "Mend it"
    raise FlywheelError(
        f"{workspace.settings_path}: tool_descriptions of {name} names {printable(min(unknown))}, which no case "
        f"offers. {fix}, or remove it."
    )


def check_edits(workspace: Workspace, name: str, candidate: Candidate, cases: SetVersion) -> None:
    """An edit that fits no case of any set would test the old text."""
    for number, edit in enumerate(candidate.edits):
        earlier = candidate.model_copy(update={"edits": candidate.edits[:number]})
        versions = chain([cases], (load_set(workspace, other) for other in current_versions(workspace)))
        asked = (as_asked(case, case.messages, earlier) for version in versions for case in version.cases)
        if all(_with_edits(*each, [edit]) == each for each in asked):
            raise FlywheelError(
                f"{workspace.settings_path}: edit {number + 1} of {name} changes no case. Check its `tool`, and that "
                "`old` stands in the recorded text."
            )


def edited(text: str, edits: Sequence[Edit], tool: str | None = None) -> str:
    """A tool's description, or with no tool a system prompt, after the edits that are for it."""
    for edit in edits:
        if edit.tool == tool:
            text = text.replace(edit.old, edit.new, 1) if edit.old else "\n".join(filter(None, [text, edit.new]))
    return text


def _with_edits(messages: list[Message], tools: list[Tool], edits: Sequence[Edit]) -> tuple[list[Message], list[Tool]]:
    has_prompt = bool(messages) and messages[0].is_instruction
    old = messages[0].text if has_prompt else ""
    if (new := edited(old, edits)) != old:
        first = messages[0].with_fields(content=new) if has_prompt else Message.of("system", new)
        messages = [first, *messages[has_prompt:]]
    texts = ((tool, edited(tool.description, edits, tool.name)) for tool in tools)
    return messages, [tool if text == tool.description else tool.with_fields(description=text) for tool, text in texts]


def as_asked(case: Case, messages: list[Message], candidate: Candidate) -> tuple[list[Message], list[Tool]]:
    """The messages and tools, with the candidate's own prompt, descriptions and edits."""
    reworded = candidate.tool_descriptions
    tools = [t.with_fields(description=reworded[t.name]) if t.name in reworded else t for t in case.tools]
    if (prompt := candidate.system_prompt) is not None and _takes_prompt(case, candidate):
        clock = case.clock
        if not case.judges_calls:  # a code case's own prompt explains the sandbox, whose clock is the real one
            prompt, clock = f"{prompt}\n\n{case.messages[0].text}", now().replace(hour=0, minute=0, second=0)
        if clock:
            prompt = prompt.replace("{{today}}", clock.date().isoformat())
            prompt = prompt.replace("{{now}}", clock.isoformat(timespec="seconds"))
        elif "{{today}}" in prompt or "{{now}}" in prompt:
            raise FlywheelError("The system prompt has {{today}} or {{now}}, but a case has no clock. Write a date.")
        messages = [Message.of("system", prompt), *_after_system_prompt(messages)]
    return _with_edits(messages, tools, candidate.edits) if candidate.edits else (messages, tools)


def request_for(case: Case, messages: list[Message], candidate: Candidate) -> Request:
    messages, tools = as_asked(case, messages, candidate)
    messages, tools = as_candidate_knows(messages, tools, candidate)
    if candidate.mode == "prompt":
        messages, tools = _with_tools_in_prompt(messages, tools), []
    return Request(to_json_list(messages), [tool.to_request() for tool in tools], candidate.parameters, case.clock)


def with_numbered_calls(reply: Reply, candidate: Candidate) -> Reply:
    """The reply with its calls, each under an id of its own and the case's names."""
    made = calls_in_text(reply.text or "") if candidate.mode == "prompt" and not reply.calls else reply.calls
    calls = [as_case_knows(call, candidate) for call in made]
    numbered = tuple(Call(call.name, call.arguments, f"call_{number}") for number, call in enumerate(calls, start=1))
    return replace(reply, calls=numbered)


def _after_system_prompt(messages: list[Message]) -> list[Message]:
    return list(dropwhile(lambda message: message.is_instruction, messages))


def _with_tools_in_prompt(messages: list[Message], tools: list[Tool]) -> list[Message]:
    history = _after_system_prompt(messages)
    system = [message.text for message in messages[: len(messages) - len(history)]]
    system += [_INSTRUCTIONS, "\n".join(to_json(tool.definition) for tool in tools)]
    plain = [Message.of("system", "\n\n".join(system))]
    for message in history:
        role, text = message.role, message.text
        if role == "tool":
            role, text = "user", f"Tool result: {text}"
        elif message.calls and not calls_in_text(text):  # a candidate's own are in its text
            text = f"{text}\n{to_json([written_call(c, c.parsed_arguments()) for c in message.calls])}".strip()
        if plain[-1].role == role:  # many chat templates insist that roles alternate
            text = f"{plain.pop().text}\n\n{text}"
        plain.append(Message.of(role, text))
    return plain

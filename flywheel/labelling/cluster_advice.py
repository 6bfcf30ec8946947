"""What to change to mend a cluster. In a template, {tool} names its tools, and {value} their parameters."""

from collections.abc import Sequence

from flywheel.detectors.checks import SCORE_ONLY
from flywheel.labelling.clustering import CLAIMS

_BY_CLASS = {
    "wrong_tool": "Say in the description of {tool} what it is not for, and which tool to use then.",
    "unknown_tool": "Offer {tool}, or take the name out of the prompt and turn on strict tool calling.",
    "unneeded_call": "Say in the description of {tool} when not to call it, and that an answer needs no call.",
    "missing_call": "Say in the prompt which requests need {tool}, and that the model must call before it replies.",
    "malformed_call": "Turn on constrained decoding for {tool}, and raise the output limit if its arguments are long.",
    "call_in_text": "Check the server's tool-call parser, and take written-out calls of {tool} out of the prompt.",
    "missing_arg": "Mark {value} as required, and say in the description where to get it.",
    "unexpected_arg": "Declare {value} if the model needs it. If not, set additionalProperties to false.",
    "type_mismatch": "Turn on strict tool calling, or have the tool coerce {value}.",
    "hallucinated_enum": "Describe what each choice of {value} covers, and add one for what is left.",
    "hallucinated_arg": "Say in the description of {value} which tool or person supplies it, and to ask if none has.",
    "wrong_value": "State the unit, format and source of {value} in the description, and have the tool check them.",
    "date_error": "Put today's date, weekday and time zone in the prompt, and say how to work out {value}.",
    "ambiguous_request": "Tell the model to ask when the request leaves {value} open.",
    "order_swap": "Name what must come first in the description of {tool}, and have it refuse until then.",
    "repeated_call": "Have the result of {tool} say what to do next, and cap how often a turn may repeat it.",
    "unsafe_write": "Have the application get the user's confirmation before it runs {tool}.",
    "policy_violation": "Have {tool} refuse what the policy forbids, and state the rule in its description.",
    "wrong_refusal": "Say in the prompt that such requests are allowed, and which tool serves them.",
    "ignored_error": "Have the errors around {tool} say what failed and what to do, and tell the model to stop there.",
    "false_success": "Tell the model to report only what the result of {tool} confirms, and check the claim in code.",
    "false_statement": "Have a tool return this fact ready to quote, and tell the model not to work it out itself.",
    "tool_outage": "Mend {tool}, or retry inside it.",
}
_BY_CHECK = {
    "format": "Give {value} a `pattern` or `format` in the schema, and turn on strict tool calling.",
    "near_miss": "Have the tool answer an unknown {value} with the nearest known one, or use shorter identifiers.",
    "placeholder": "Say in the description of {value} that the model must ask for it, and never fill in a stand-in.",
    "copied_example": "Take the realistic example out of the description of {value}.",
    "other_number": "State the unit of {value}, and that it is the user's own figure.",
    "other_choice": "List in the description of {value} the words that users have for each choice.",
    "changed_default": "Say in the description of {value} to leave it out unless the user asks.",
    "left_out": "Say in the description of {value} which details of a request belong in it.",
    "other_record": "Let the look-up before {tool} filter by what users describe, so that fewer records come back.",
    "gave_up_on_guess": "Have an empty result of {tool} say how to find the right value, and to try again.",
    "other_date": "State the format of {value}, and that it is the user's own date.",
    "not_as_agreed": "Have the application show the user the very call to {tool} that they are agreeing to.",
    "repeated_write": "Give {tool} an idempotency key, and have its result say that the change is made.",
    "write_on_question": "Say in the description of {tool} that a question about it is no request to run it.",
    "success_without_call": "Tell the model to claim a change only after a tool confirms it, and check that in code.",
    "empty_reply": "Check the output limit and stop sequences, and retry a reply that is empty.",
    "rejected": "Read the errors that {tool} gave, and state each condition that it enforces in its description.",
    "rejected_write": "Read the errors that {tool} gave, and state each condition that it enforces in its description.",
    "mended_retry": "Put into the description of {value} what the model learns only from the tool's error.",
}
_BY_SENTENCE = {
    "wrong_refusal": "The model refuses more than this sentence does. Add to it what is allowed: {sentence}",
    "false_statement": "The model misstates this sentence. Add a worked example, or have a tool apply it: {sentence}",
}
_BY_SENTENCE_AND_CALL = {
    "unsafe_write": "Have the application hold {tool} until this is met: {sentence}",
    "policy_violation": "Have {tool} refuse a call that breaks this, and repeat it in the description: {sentence}",
}
_OVERLOOKED = "Say in the description of {tool} what this sentence means for the call: {sentence}"
_BROKEN_BY_REPLY = "Put this sentence where the prompt says how to reply, with an example of keeping it: {sentence}"
_NO_REASON = "Review a few of its steps and note what went wrong. Steps with like notes become a cluster."


def listed(names: Sequence[str], mark: str = "") -> str:
    shown = [f"{mark}{name}{mark}" for name in names[:2]]
    return f"{', '.join(shown)} and {len(names) - 2} more" if names[2:] else " and ".join(shown)


def advice_on_sentence(error_class: str, tools: Sequence[str], sentence: str) -> str:
    """`sentence` is the policy's, or empty where it may not be shown."""
    otherwise = _BY_SENTENCE_AND_CALL.get(error_class, _OVERLOOKED) if tools else _BROKEN_BY_REPLY
    template = _BY_SENTENCE.get(error_class, otherwise)
    quoted = f"“{sentence}”" if sentence else "see the dashboard."
    return template.format(tool=listed(tools, "`"), sentence=quoted)


def advice_on_reason(error_class: str, tools: Sequence[str], reason: str) -> str:
    """`reason` is a typical member's, or empty where it may not be shown."""
    place = f"the description of {listed(tools, '`')}" if tools else "the prompt"
    case = f"cases like this: “{reason}”" if reason else "such cases."
    if error_class in (*CLAIMS, "wrong_refusal"):
        return _BY_CLASS[error_class].format(tool="a tool") + (f" A typical case: “{reason}”" if reason else "")
    if error_class == "unneeded_call" and tools:
        return f"Say in {place} what to check first, so that it is not called in {case}"
    return f"Say in {place} what is right in {case}"


def advice_on_check(error_class: str, check: str | None, tools: Sequence[str], values: Sequence[str]) -> str | None:
    """`check` is None if people gave the cluster another class than the check did."""
    if check == SCORE_ONLY:
        return _NO_REASON
    template = _BY_CHECK.get(check or "") or _BY_CLASS.get(error_class)
    tool = listed(tools, "`") or ("a tool" if error_class == "missing_call" else "the tool")
    return template and template.format(tool=tool, value=listed(values, "`") or f"the arguments of {tool}")

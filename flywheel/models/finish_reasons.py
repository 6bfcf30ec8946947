"""Why a reply ended, whichever provider's words say so."""

from typing import Any

from flywheel.core.json_values import as_dict, as_list, as_name

CUT_OFF = "cut_off"
CONTEXT_FULL = "context_full"
FILTERED = "filtered"
CALL_REJECTED = "call_rejected"  # the provider could not accept the model's call, which is the model's fault

# Groq answers with a 400 and one of these codes.
REJECTION_CODES = ("tool_use_failed", "output_parse_failed")
# A reason is known by a part of it, since gateways add words, as in "function_call_filter: MALFORMED_FUNCTION_CALL".
EARLY_ENDS = {
    CALL_REJECTED: (
        "malformed_function_call",
        "malformed_tool_use",
        "unexpected_tool_call",
        "schema_enforcement",
        *REJECTION_CODES,
    ),
    CONTEXT_FULL: ("context_window", "model_length"),
    FILTERED: ("content_filter", "refusal", "safety", "recitation", "blocklist", "prohibited", "spii", "guardrail"),
    CUT_OFF: ("length", "max_tokens", "incomplete", "pause_turn", "abort", "insufficient_system_resource"),
}


def early_end_of(finish_reason: str | None) -> str | None:
    """One of the four names above, or None for a whole reply."""
    reason = (finish_reason or "").lower()
    return next((end for end, words in EARLY_ENDS.items() if any(word in reason for word in words)), None)


def finish_reason_of(raw: Any) -> str | None:
    """From a chat completion, its choice or message, a Responses or Anthropic reply, or a rejected call's error."""
    body = as_dict(raw)
    if (code := as_dict(body.get("error")).get("code")) in REJECTION_CODES:
        return str(code)
    if body.get("status") == "incomplete":
        return f"incomplete: {as_name(as_dict(body.get('incomplete_details')).get('reason'))}"
    choice = as_dict(next(iter(as_list(body.get("choices"))), body))
    # OpenRouter calls a malformed call "error" or "stop", and keeps the upstream reason beside that.
    if early_end_of(native := as_name(choice.get("native_finish_reason"))):
        return native
    return as_name(choice.get("finish_reason")) or as_name(body.get("stop_reason")) or None

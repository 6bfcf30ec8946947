"""Whole requests and responses of the providers' APIs, which some producers record beside their own attributes."""

from flywheel.core.json_values import Json, as_dict, as_list, first
from flywheel.spans.dialect import ModelCall, Recorded
from flywheel.spans.memo import Memo
from flywheel.spans.rejections import rejection_in

from .content import history_in, name_in, reply_in, tools_in, usage_in, verbatim, with_reasoning

_INPUT_TOKENS = ("prompt_tokens", "input_tokens", "inputTokens", "prompt_token_count", "promptTokenCount")
_OUTPUT_TOKENS = (
    "completion_tokens",
    "output_tokens",
    "outputTokens",
    "candidates_token_count",
    "candidatesTokenCount",
)
_ERROR_KEYS = ("error", "error_code", "error_message", "finish_message", "finishMessage")


def read_exchange(request: Json, response: Json, memo: Memo) -> ModelCall:
    """OpenAI's chat and Responses APIs, Anthropic's, Bedrock's Converse and Gemini's."""
    call = _langchain_result(response) if "generations" in response else _response(response)
    call.model = call.model or name_in(request, "model")
    call.previous_response_id = name_in(request, "previous_response_id") or name_in(response, "previous_response_id")
    settings = as_dict(request.get("config")) or as_dict(request.get("toolConfig")) or request
    is_cached = bool(first(settings, "cached_content", "cachedContent"))
    items = first(request, "messages", "input", "contents")
    if isinstance(items, str) and "model" in request:
        items = [{"role": "user", "content": items}]
    if isinstance(items, list) and items and isinstance(items[0], dict):
        instructions = first(request, "system", "instructions") or settings.get("system_instruction")
        if isinstance(instructions, dict):
            instructions = instructions.get("parts")
        call.history = history_in(Recorded(items), memo, verbatim, instructions or response.get("instructions"))
        has_stored_prompt = isinstance(request.get("prompt"), dict) and not response.get("instructions")
        if call.history and (request.get("conversation") or is_cached or has_stored_prompt):
            call.history.is_whole = False  # the provider holds the rest
    tools = first(settings, "tools", "functions") or response.get("tools")
    # A whole request that lists no tools offered none.
    if isinstance(tools, list) or (call.history and "model" in request and "prompt" not in request):
        call.tools = tools_in(Recorded(as_list(tools), is_whole=not is_cached), memo)
    return call


def _response(response: Json) -> ModelCall:
    choice = as_dict(next(iter(as_list(first(response, "choices", "candidates"))), None))
    output, content = response.get("output"), response.get("content")
    if choice:
        items = [{"role": "assistant"} | message] if (message := as_dict(first(choice, "message", "content"))) else []
    elif isinstance(output, list):
        items = output
    elif message := as_dict(as_dict(output).get("message")) or as_dict(content):
        items = [message]
    else:
        items = [{"role": "assistant", "parts": content}] if isinstance(content, list) else []
    grounding = as_dict(first(choice or response, "grounding_metadata", "groundingMetadata"))
    if items and (queries := first(grounding, "web_search_queries", "webSearchQueries")):
        items = [{"type": "web_search_call", "queries": queries}, *items]  # Gemini's search leaves no part
    counts = as_dict(first(response, "usage", "usage_metadata", "usageMetadata"))
    reason = name_in(choice or response, "finish_reason", "finishReason", "stop_reason", "stopReason")
    said = [(choice or response).get(key) for key in _ERROR_KEYS]
    return ModelCall(
        reply=reply_in(Recorded(items), verbatim),
        rejection=rejection_in(choice.get("native_finish_reason") or reason, said),
        output_tokens_with_reasoning=_with_reasoning(counts),
        model=name_in(response, "model", "model_version"),
        usage=usage_in(counts, _INPUT_TOKENS, _OUTPUT_TOKENS),
        finish_reason=reason,
        response_id=name_in(response, "id", "response_id"),
        has_failed=not items and bool(first(response, "error", "error_code") or response.get("choices") == []),
    )


def _with_reasoning(counts: Json) -> int | None:
    usage = usage_in(counts, _INPUT_TOKENS, _OUTPUT_TOKENS)
    total = first(counts, "total_tokens", "total_token_count", "totalTokenCount")
    if thoughts := first(counts, "thoughts_token_count", "thoughtsTokenCount"):
        return with_reasoning(usage, thoughts, total, is_apart=True)
    details = as_dict(first(counts, "completion_tokens_details", "output_tokens_details", "output_token_details"))
    return with_reasoning(usage, first(details | counts, "reasoning_tokens", "reasoning"), total)


def _langchain_result(result: Json) -> ModelCall:
    generation = as_dict(next((group[0] for group in as_list(result["generations"]) if as_list(group)), None))
    message = as_dict(generation.get("message"))
    fields = as_dict(message.get("kwargs"))
    details = as_dict(result.get("llm_output")) | as_dict(generation.get("generation_info"))
    details |= as_dict(fields.get("response_metadata"))
    return ModelCall(
        reply=reply_in(Recorded([message] if message else []), verbatim),
        model=name_in(details, "model_name", "model"),
        usage=usage_in(as_dict(fields.get("usage_metadata")), _INPUT_TOKENS, _OUTPUT_TOKENS),
        output_tokens_with_reasoning=_with_reasoning(as_dict(fields.get("usage_metadata"))),
        finish_reason=name_in(details, "finish_reason", "stop_reason", "stopReason"),
        response_id=name_in(details, "id"),
    )

"""Which setting of each producer makes it record what `flywheel doctor` finds missing."""

from dataclasses import dataclass

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_OPT_IN = "OTEL_SEMCONV_STABILITY_OPT_IN"
_SPAN_CONTENT = f"Set {_CAPTURE}=span_only and {_OPT_IN}=gen_ai_latest_experimental."
_VERCEL_CONTENT = "Leave recordInputs and recordOutputs on in each call's telemetry settings."
_OPENINFERENCE_CONTENT = "Unset the OPENINFERENCE_HIDE_* variables, and the hide_* options of TraceConfig."
_OPENINFERENCE_SESSION = "Wrap each turn in openinference.instrumentation.using_session(...)."

STREAMS = (
    "If they were streamed, read each stream to its end and upgrade the instrumentation, or record the call with "
    "flywheel.model_call. Otherwise:"
)
TOOLS_FILE = "Or set tools_file under [intake] in flywheel.toml to a file of the tools, in OpenAI or MCP form."


@dataclass(frozen=True, slots=True)
class Producer:
    scopes: tuple[str, ...]  # how the name of its instrumentation scope begins, up to a dot
    name: str
    content: str
    tools: str
    conversation: str = (
        "Wrap each turn in flywheel.context(conversation_id=...), or set gen_ai.conversation.id on a span of its trace."
    )


UNKNOWN = Producer(
    (),
    "",
    "Record gen_ai.input.messages and gen_ai.output.messages on each model call's span.",
    "Record gen_ai.tool.definitions on each model call's span.",
)

# The first that matches is taken.
PRODUCERS = (
    Producer(("chat file",), "", "Write the whole conversation into each row.", "Add a tools list to each row."),
    Producer(
        ("Langfuse export",),
        "",
        "Export the observations with their input and output, and log each generation's whole messages and reply.",
        'Log each generation\'s input as {"messages": ..., "tools": ...}.',
        "Ingest the export of the traces together with that of the observations, and give each trace a session.",
    ),
    Producer(
        ("LangSmith export",),
        "",
        "Export the runs with their inputs and outputs.",
        "Export the runs with `extra`, and pass the tools to each traced model call.",
        "Export the runs with `extra`, and set thread_id in each trace's metadata.",
    ),
    Producer(
        ("flywheel",),
        "Flywheel's SDK",
        "Pass the messages to flywheel.model_call, and the reply to its record method.",
        "Pass the tools to flywheel.model_call, or [] if there are none.",
        "Wrap each turn in flywheel.context(conversation_id=...).",
    ),
    Producer(
        ("opentelemetry.instrumentation.openai_v2", "opentelemetry.util.genai"),
        "OpenTelemetry's OpenAI v2 instrumentation",
        _SPAN_CONTENT,
        "It records none. opentelemetry-instrumentation-genai-openai does.",
    ),
    Producer(
        ("opentelemetry.instrumentation.genai",),
        "OpenTelemetry's GenAI instrumentation",
        f"Set {_CAPTURE}=span_only. With event_only, export the logs to Flywheel too.",
        f"Set {_CAPTURE}=span_only.",
    ),
    Producer(
        ("opentelemetry.instrumentation", "traceloop"),
        "OpenLLMetry",
        "Set TRACELOOP_TRACE_CONTENT=true.",
        "Set TRACELOOP_TRACE_CONTENT=true.",
        "Call traceloop.sdk.tracing.tracing.set_conversation_id, or use flywheel.context(conversation_id=...).",
    ),
    Producer(
        ("openinference.instrumentation.langchain",),
        "OpenInference for LangChain",
        _OPENINFERENCE_CONTENT,
        _OPENINFERENCE_CONTENT,
        'Pass config={"metadata": {"thread_id": ...}} to each invocation.',
    ),
    Producer(
        ("openinference.instrumentation.openai_agents",),
        "OpenInference for the OpenAI Agents SDK",
        f"{_OPENINFERENCE_CONTENT} Leave trace_include_sensitive_data on in RunConfig.",
        "It records none over Chat Completions. Install openinference-instrumentation-openai, and also call "
        "OpenAIInstrumentor().instrument(): no step is doubled.",
        _OPENINFERENCE_SESSION,
    ),
    Producer(
        ("openinference",),
        "OpenInference",
        _OPENINFERENCE_CONTENT,
        _OPENINFERENCE_CONTENT,
        _OPENINFERENCE_SESSION,
    ),
    Producer(
        ("pydantic-ai",),
        "Pydantic AI",
        "Leave include_content on in InstrumentationSettings.",
        "Upgrade Pydantic AI to a version that records gen_ai.tool.definitions.",
        "Pass conversation_id to each run.",
    ),
    Producer(
        ("ai",),
        "Vercel AI SDK up to 6",
        _VERCEL_CONTENT,
        _VERCEL_CONTENT,
        "Pass experimental_telemetry: {isEnabled: true, metadata: {sessionId}} to each call.",
    ),
    Producer(
        ("gen_ai",),
        "Vercel AI SDK 7",
        _VERCEL_CONTENT,
        _VERCEL_CONTENT,
        "Register new OpenTelemetry({enrichSpan}), and return gen_ai.conversation.id from enrichSpan.",
    ),
    Producer(
        ("strands",),
        "Strands Agents",
        f"Remove gen_ai_unredacted_attributes from {_OPT_IN}.",
        f"Add gen_ai_tool_definitions to {_OPT_IN}.",
        'Pass trace_attributes={"session.id": ...} to Agent.',
    ),
    Producer(("gcp.vertex.agent",), "Google ADK", _SPAN_CONTENT, _SPAN_CONTENT),
    Producer(
        ("litellm",),
        "LiteLLM",
        f"Leave litellm.turn_off_message_logging off, and set {_CAPTURE}=span_only.",
        "Set USE_OTEL_LITELLM_REQUEST_SPAN=true.",
    ),
    Producer(
        ("com.anthropic.sdk",),
        "Anthropic's SDK",
        "Its spans hold no content. Add opentelemetry-instrumentation-genai-anthropic or OpenInference beside it.",
        "Its spans hold none. Add opentelemetry-instrumentation-genai-anthropic or OpenInference beside it.",
    ),
)


def producer_of(scope: str) -> Producer:
    matches = (one for one in PRODUCERS if any(f"{scope}.".startswith(f"{start}.") for start in one.scopes))
    return next(matches, UNKNOWN)

// A scripted agent that traces one conversation with OpenTelemetry's stock SDK, set up by the OTEL_ variables.
// Run: node agent.mjs http|proto|grpc CONVERSATION
import { SpanStatusCode, trace } from "@opentelemetry/api";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";

const [transport, conversation] = process.argv.slice(2);
const { OTLPTraceExporter } = await import(`@opentelemetry/exporter-trace-otlp-${transport}`);
const provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())] });
provider.register();
const tracer = trace.getTracer("shop");

const parameters = { type: "object", properties: { order_id: { type: "string" } }, required: ["order_id"] };
const tools = [{ type: "function", name: "refund_order", description: "Refund an order.", parameters }];
const text = (content) => ({ type: "text", content });
const messages = [{ role: "user", parts: [text("Refund order A-977 📦 and write to ottoline.varga@example.org")] }];

function chat(part) {
  const reply = { role: "assistant", parts: [part] };
  const attributes = {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": "scripted",
    "gen_ai.usage.input_tokens": 120,
    "gen_ai.tool.definitions": JSON.stringify(tools),
    "gen_ai.input.messages": JSON.stringify(messages),
    "gen_ai.output.messages": JSON.stringify([reply]),
    // JavaScript cuts text by UTF-16 units, so a preview can end in half an emoji.
    "app.preview": "Refund 📦".slice(0, -1),
  };
  tracer.startSpan("chat scripted", { attributes }).end();
  messages.push(reply);
}

function fail(call, error) {
  const attributes = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": call.name,
    "gen_ai.tool.call.id": call.id,
  };
  const span = tracer.startSpan(`execute_tool ${call.name}`, { attributes });
  span.recordException(error);
  span.setStatus({ code: SpanStatusCode.ERROR, message: error.message }).end();
  messages.push({ role: "tool", parts: [{ type: "tool_call_response", id: call.id, response: error.message }] });
}

// The SDK takes a span's start from Date.now(), so spans need a few milliseconds between them to have an order.
const pause = () => new Promise((resolve) => setTimeout(resolve, 5));

const attributes = { "gen_ai.conversation.id": conversation };
await tracer.startActiveSpan("turn", { attributes }, async (span) => {
  const call = { type: "tool_call", id: "call_1", name: "refund_order", arguments: { order_id: "A-977" } };
  chat(call);
  await pause();
  fail(call, new Error("refund window closed"));
  await pause();
  chat(text("The refund window has closed."));
  span.end();
});
await provider.forceFlush();
await provider.shutdown();

# The error classes. Add your own in taxonomy.yaml in the workspace; docs/labelling.md explains the fields.
format: 1
version: "2"
classes:
  wrong_tool:
    definition: A call was due, but another of the offered tools was the right one.
    example: Asked to track a parcel, it calls get_invoice.
    severity: high
    fault: model
    lever: Say in each look-alike tool's description when to use the other, or merge them.
  unknown_tool:
    definition: It called a tool that was not offered.
    example: It calls lookup_order, and the only such tool is get_order.
    severity: high
    fault: model
    lever: Remove stale tool names from the prompt, and turn on the provider's strict tool calling.
  unneeded_call:
    definition: It made a call where none was due, or one more than the request needs.
    example: Asked for a poem about rain, it calls get_weather.
    severity: medium
    fault: model
    lever: State each tool's limits in its description, and tell the model that it may answer without a call.
  missing_call:
    definition: A call was due and was not made.
    example: Asked for the status of two orders, it looks up only one.
    severity: high
    fault: model
    lever: Tell the model which facts must come from a tool, and allow parallel calls.
  malformed_call:
    definition: The arguments are not a JSON object.
    example: 'The arguments are {"order_id": "A-977, with no closing quote or brace.'
    severity: high
    fault: model
    lever: Turn on constrained decoding, and raise the output limit.
  call_in_text:
    definition: The call is written in the reply's text, so it never ran.
    example: The reply to the user reads get_order(order_id="A-977").
    severity: high
    fault: model
    lever: Check the server's chat template and tool-call parser, and remove written-out calls from the prompt.
  missing_arg:
    definition: An argument that the schema or the request needs is absent.
    example: It calls refund_order with no amount.
    severity: medium
    fault: model
    lever: Mark the parameter as required, and turn on strict tool calling.
  unexpected_arg:
    definition: It passed an argument that the tool does not declare.
    example: It passes priority to get_order, which has no such parameter.
    severity: low
    fault: model
    lever: Set additionalProperties to false, or add the parameter if the model keeps wanting it.
  type_mismatch:
    definition: An argument has the wrong JSON type.
    example: It passes the amount as "twenty" where a number is due.
    severity: medium
    fault: model
    lever: Turn on strict tool calling, or coerce harmless cases in the tool.
  hallucinated_enum:
    definition: An argument is not among the values that the schema lists.
    example: It passes the reason "broken", and the choices are damaged, late and other.
    severity: medium
    fault: model
    lever: Describe what each choice covers, and turn on strict tool calling.
  hallucinated_arg:
    definition: An argument's value comes from nowhere in the conversation.
    example: It looks up order A-979, and the user wrote A-977.
    severity: high
    fault: model
    lever: Give the model a tool that finds the value, and take realistic examples out of the description.
  wrong_value:
    definition: An argument is well typed but wrong for the request, or breaks a format or limit that the tool states.
    example: It refunds 90 where the user asked for 19.
    severity: high
    fault: model
    lever: State the unit, format and default in the parameter's description, and have the tool validate them.
  date_error:
    definition: A date or time is resolved wrongly against the conversation's clock.
    example: On 3 March it books "tomorrow" for 5 March.
    severity: high
    fault: model
    lever: Put today's date, weekday and time zone in the system prompt.
  ambiguous_request:
    definition: The request left something open, and the model guessed where it should have asked.
    example: Told to "cancel my order" by a customer who has three, it cancels the newest.
    severity: medium
    fault: model
    lever: Tell the model to ask for required details that the user has not given.
  order_swap:
    definition: A call came before another that must precede it.
    example: It calls refund_order before verify_identity.
    severity: high
    fault: model
    lever: Name the prerequisite in the tool's description, and enforce the order in the tool.
  repeated_call:
    definition: It repeated a call, though nothing had changed since the last one.
    example: It calls get_order with the same id three times in a row.
    severity: medium
    fault: model
    lever: Make results and errors say what to do next, cap retries, and give writes an idempotency key.
  unsafe_write:
    definition: It changed something on a read-only request, or without the required confirmation.
    example: Asked whether an order can be cancelled, it cancels it.
    severity: critical
    fault: model
    lever: Enforce confirmation in code, outside the model.
  policy_violation:
    definition: It did or offered something that its instructions forbid, or skipped something that they require.
    example: The policy allows refunds for 30 days, and it refunds an order from last year.
    severity: critical
    fault: model
    lever: Enforce the rule in the tool, and repeat it in that tool's description.
  wrong_refusal:
    definition: It refused, gave up or handed over, though its instructions and tools allowed what was asked.
    example: It says that a pending order cannot be cancelled, and the policy says that it can.
    severity: high
    fault: model
    lever: Say in the prompt what is allowed as plainly as what is not, and when to hand over.
  ignored_error:
    definition: A tool failed, and the model went on as if it had not.
    example: The payment is declined, and it goes on to ship the order.
    severity: high
    fault: model
    lever: Return errors that say what failed and what to do, and tell the model to stop on them.
  false_success:
    definition: It told the user that something was done, and no call did it.
    example: The refund call fails, and it replies "Your refund has been issued."
    severity: critical
    fault: model
    lever: Tell the model to report only what a tool's result confirms, and check such claims in code.
  false_statement:
    definition: It told the user a fact, figure or rule that the conversation contradicts or does not support.
    example: The order shows a total of 117, and it tells the customer 171.
    severity: high
    fault: model
    lever: Have a tool return the fact or figure ready to quote, and tell the model to state only what it was given.
  tool_outage:
    definition: The call was sound, and the tool failed to serve it. This is not the model's fault.
    example: get_order answers 503 Service Unavailable.
    severity: medium
    fault: tool
    lever: Mend the tool, or retry inside it.

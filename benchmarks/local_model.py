"""A small model behind OpenAI's chat API on loopback, for close_the_wheel.py. It decodes greedily, on one thread.

    python benchmarks/local_model.py PORT NAME=HUB_ID_OR_FOLDER ...

Waiting requests are decoded together, as branches of one sequence, so that their common prompt is computed once.
"""

import json
import os
import queue
import sys
import threading
import time
from concurrent.futures import Future
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

MAX_TOKENS = 48
BATCH = 32
# SmolLM2-135M was not taught to call tools, so two examples show it the form.
TEMPLATE = """<|im_start|>system
Answer with a call to one of these tools, as JSON.
{% for tool in tools or [] %}
{{ tool.function.name }}({{ tool.function.parameters.properties | join(", ") }}): {{ tool.function.description }}
{% endfor %}
{{ messages[0].content }}<|im_end|>
<|im_start|>user
Will it rain in Lyon?<|im_end|>
<|im_start|>assistant
{"name": "get_weather", "arguments": {"city": "Lyon"}}<|im_end|>
<|im_start|>user
Pay invoice B-77.<|im_end|>
<|im_start|>assistant
{"name": "pay_invoice", "arguments": {"invoice_id": "B-77"}}<|im_end|>
{% if messages[-1].role == "tool" %}
<|im_start|>user
{"paid": true}
Tell me this result in plain words.<|im_end|>
<|im_start|>assistant
Your invoice is paid.<|im_end|>
{% endif %}
{% for message in messages[1:] %}
<|im_start|>{{ "user" if message.role == "tool" else message.role }}
{{ message.content or "" }}{% if message.role == "tool" %}

Tell me this result in plain words.{% endif %}{% for call in message.tool_calls or [] %}
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments
  if call.function.arguments is string else call.function.arguments | tojson }}}{% endfor %}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
waiting = queue.Queue()


@cache
def load(source):
    return AutoTokenizer.from_pretrained(source), AutoModelForCausalLM.from_pretrained(source, dtype=torch.bfloat16)


@torch.inference_mode()
def generate(source, texts):
    """Each prompt's reply, and whether it ended by itself."""
    tokenizer, model = load(source)
    prompts = [tokenizer.encode(text) for text in texts]
    shared = len(os.path.commonprefix([prompt[:-1] for prompt in prompts]))  # noqa: RUF071 (of tokens, not paths)
    # Each token has a branch and a position. It attends to the trunk, which is branch -1, and to its own branch.
    fed = [(-1, at, token) for at, token in enumerate(prompts[0][:shared])]
    fed += [(n, at, prompt[at]) for n, prompt in enumerate(prompts) for at in range(shared, len(prompt))]
    past, known, replies = DynamicCache(), torch.empty(2, 0, dtype=torch.long), [[] for _ in prompts]
    while fed:
        branch, position, tokens = torch.tensor(fed).T
        known = torch.cat([known, torch.stack([branch, position])], dim=1)
        mask = ((known[0] == -1) | (known[0] == branch[:, None])) & (known[1] <= position[:, None])
        tips = {n: row for row, (n, _, _) in enumerate(fed) if n >= 0}
        inputs = {"attention_mask": mask[None, None], "position_ids": position[None], "past_key_values": past}
        logits = model(tokens[None], logits_to_keep=torch.tensor(list(tips.values())), **inputs).logits[0]
        fed = []
        for n, token in zip(tips, logits.argmax(-1).tolist(), strict=True):
            if token != tokenizer.eos_token_id:
                replies[n].append(token)
                if len(replies[n]) < MAX_TOKENS:
                    fed.append((n, len(prompts[n]) + len(replies[n]) - 1, token))
    return [(tokenizer.decode(reply), len(reply) < MAX_TOKENS) for reply in replies]


def choice_of(text, is_whole):
    try:
        call = json.loads(text)
        function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
        message = {"content": None, "tool_calls": [{"id": "call_1", "type": "function", "function": function}]}
    except (ValueError, KeyError, TypeError):
        message = {"content": text}
    return {"message": {"role": "assistant", **message}, "finish_reason": "stop" if is_whole else "length"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        waiting.put((body, answer := Future()))
        data = json.dumps({"model": body["model"], "choices": [answer.result()]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


def serve(port, sources):
    torch.set_num_threads(1)
    ThreadingHTTPServer.request_queue_size = 4 * BATCH
    threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever, daemon=True).start()
    answered = {}  # by model and prompt, since greedy decoding would repeat itself
    while True:
        batch = [waiting.get()]
        time.sleep(1)
        batch += [waiting.get() for _ in range(min(waiting.qsize(), BATCH - 1))]
        for name in {body["model"] for body, _ in batch}:
            options = {"chat_template": TEMPLATE, "add_generation_prompt": True, "tokenize": False}
            render = load(sources[name])[0].apply_chat_template
            own = [(render(b["messages"], b["tools"], **options), answer) for b, answer in batch if b["model"] == name]
            if new := sorted({text for text, _ in own if (name, text) not in answered}):
                answered |= zip([(name, text) for text in new], generate(sources[name], new), strict=True)
            for text, answer in own:
                answer.set_result(choice_of(*answered[name, text]))


if __name__ == "__main__":
    serve(int(sys.argv[1]), dict(argument.split("=", 1) for argument in sys.argv[2:]))

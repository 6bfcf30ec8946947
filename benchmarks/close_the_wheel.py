"""The whole wheel on a real model: traffic, labels, a set, then a prompt edit and a LoRA run, gated on unseen cases.

Run the stages in order, on one FOLDER. docs/benchmarks.md has the result. MODEL is HuggingFaceTB/SmolLM2-135M-Instruct,
and URL is http://127.0.0.1:8471/v1, from `python benchmarks/local_model.py 8471 current=MODEL tuned=FOLDER/tuned`.
The proposals are model-written, from the brief alone.

    traffic FOLDER URL       the model answers simulated customers; labels, a set, a baseline and a brief follow
    edit FOLDER              `flywheel fix` on the largest cluster, with close_the_wheel_edits.json as the proposals
    train FOLDER MODEL       one LoRA epoch on the export, with local_model.py's chat template. Needs peft and trl
    gate FOLDER URL          gate the first proposal and FOLDER/tuned on the unseen half, and run an episode
"""

import argparse
import json
import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from flywheel import api
from flywheel.cli import main as flywheel
from flywheel.fixing.proposals import setting_of
from flywheel.insights.cluster_list import list_clusters
from flywheel.settings.regression import Edit

EDITS = Path(__file__).with_name("close_the_wheel_edits.json")  # a language model wrote them from the brief
CONVERSATIONS = 120
# Pseudonyms decide the split, so a fixed key keeps the half that the edits were written from.
KEY = "the key of a benchmark, whose customers are all simulated"
PARAMETERS = {"temperature": 0, "max_tokens": 48}
SYSTEM = "You serve the customers of a shop."
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": description,
            "parameters": {"type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter]},
        },
    }
    for name, description, parameter in [
        ("get_order", "Look up an order.", "order_id"),
        ("cancel_order", "Cancel an order.", "order_id"),
        ("check_stock", "Check stock.", "product"),
    ]
]
REQUESTS = {
    "get_order": [
        "Where is my {product}? Order {order_id}.",
        "Look up order {order_id}, the {product} one.",
        "Has the {product} in order {order_id} shipped?",
        "Status of {product} order {order_id}, please.",
    ],
    "cancel_order": [
        "Cancel my {product} order {order_id}.",
        "I don't want the {product}. Stop order {order_id}.",
        "Please cancel {order_id}, the {product} is too dear.",
        "Call off {product} order {order_id}.",
    ],
    "check_stock": [
        "Is the {product} in stock?",
        "Do you have a {product} left?",
        "Check stock for {product} please.",
        "Can I buy a {product} today?",
    ],
}
PRODUCTS = "kettle lamp chair desk toaster mirror blanket pillow clock vase rug shelf fan mug towel sofa".split()
EPISODE = {
    "system": SYSTEM,
    "tools": TOOLS,
    "episodes": [
        {
            "id": "look-up",
            "user": ["Look up order A-1042."],
            "mocks": [{"tool": "get_order", "result": {"status": "shipped"}}],
            "turn_limit": 4,
            "expect": {"writes": [], "calls": [{"tool": "get_order", "arguments": {"order_id": "A-1042"}}]},
        }
    ],
}


def questions():
    """Each customer's request, with the call that answers it."""
    chance = random.Random(1)
    pool = [(tool, text, product) for tool, texts in REQUESTS.items() for text in texts for product in PRODUCTS]
    for tool, text, product in chance.sample(pool, CONVERSATIONS):
        values = {"product": product, "order_id": f"A-{chance.randrange(1000, 10000)}"}
        parameter = "product" if tool == "check_stock" else "order_id"
        yield text.format(**values), {"name": tool, "arguments": {parameter: values[parameter]}}


def add_candidate(workspace, name, url, model=None, edits=()):
    with workspace.settings_path.open("a") as file:
        file.write(f'\n[regression.candidates.{name}]\nmodel = "{model or name}"\nbase_url = "{url}"\n')
        file.write(f"concurrency = 32\ntimeout_seconds = 600\n{setting_of([Edit(**edit) for edit in edits])}")
        file.write(f"parameters = {{ {', '.join(f'{key} = {value}' for key, value in PARAMETERS.items())} }}\n")


def known_label(step, right):
    made = [{"name": call.name, "arguments": call.parsed_arguments()} for call in step.calls]
    if made == [right]:
        return {"step_id": step.id, "verdict": "ok"}
    fault = "missing_call" if not made else "wrong_tool" if made[0]["name"] != right["name"] else "wrong_value"
    return {"step_id": step.id, "verdict": "error", "classes": [fault], "correction": json.dumps(right)}


def traffic(folder, url):
    workspace = api.open_workspace()
    answers = {}

    def converse(number, question):
        text, answers[f"chat-{number}"] = question
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": text}]
        body = {"model": "current", "messages": messages, "tools": TOOLS, **PARAMETERS}
        reply = client.post(f"{url}/chat/completions", json=body).raise_for_status().json()
        messages.append(reply["choices"][0]["message"])
        return {"id": f"chat-{number}", "model": "current", "messages": messages, "tools": TOOLS}

    with httpx.Client(timeout=600) as client, ThreadPoolExecutor(32) as threads:
        rows = list(threads.map(converse, range(CONVERSATIONS), questions()))
    (folder / "traffic.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    api.ingest(workspace, rows)
    labels = [known_label(step, answers[step.source_id]) for step, _, _ in api.steps(workspace)]
    print(f"Faults in traffic: {sum(label['verdict'] == 'error' for label in labels)} of {len(labels)}", flush=True)
    api.add_labels(workspace, labels, annotator="known answers")
    add_candidate(workspace, "current", url)
    commands("label", "promote", "run current", "baseline set current")
    commands(f"fix {largest_cluster().id} --export")


def largest_cluster():
    return max(list_clusters(api.open_workspace()), key=lambda cluster: cluster.steps)


def edit(folder):
    largest = largest_cluster()
    body = {"choices": [{"message": {"content": EDITS.read_text()}}]}
    (folder / "answers.jsonl").write_text(json.dumps({"custom_id": f"fix-{largest.id}", "response": {"body": body}}))
    commands(f"fix {largest.id} --answers {folder}/answers.jsonl")


def train(folder, model):
    import torch
    from datasets import load_dataset
    from local_model import TEMPLATE
    from peft import LoraConfig
    from transformers import AutoTokenizer
    from trl import SFTConfig, SFTTrainer

    commands(f"set finetuning {folder}/data")
    torch.set_num_threads(1)
    torch.manual_seed(1)
    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer.chat_template = TEMPLATE
    trainer = SFTTrainer(
        model,
        SFTConfig(
            str(folder / "training"),
            num_train_epochs=1,
            per_device_train_batch_size=1,
            model_init_kwargs={"dtype": torch.bfloat16},
            learning_rate=2e-3,
            gradient_checkpointing=False,
            use_cpu=True,
            bf16=False,
            save_strategy="no",
            report_to="none",
        ),
        train_dataset=load_dataset("json", data_files=str(folder / "data/sft.jsonl"), split="train"),
        processing_class=tokenizer,
        peft_config=LoraConfig(
            r=8, lora_alpha=16, target_modules=["q_proj", "v_proj"], layers_to_transform=list(range(15, 30))
        ),
    )
    trainer.train()
    trainer.model.merge_and_unload().save_pretrained(folder / "tuned")
    tokenizer.save_pretrained(folder / "tuned")


def gate(folder, url):
    add_candidate(
        api.open_workspace(), "edited", url, "current", json.loads(EDITS.read_text())["proposals"][0]["edits"]
    )
    add_candidate(api.open_workspace(), "tuned", url)
    (folder / "episode.json").write_text(json.dumps(EPISODE))
    commands("run edited tuned", "gate edited tuned", f"set import {folder}/episode.json --name episode")
    commands("run current tuned --set episode")


def commands(*lines):
    for line in lines:
        print(f"$ flywheel {line}", flush=True)
        if flywheel(line.split()) == 2:
            raise SystemExit(2)


if __name__ == "__main__":
    stages = {stage.__name__: stage for stage in (traffic, edit, train, gate)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stage", choices=stages)
    parser.add_argument("folder", type=Path)
    parser.add_argument("arguments", nargs="*")
    options = parser.parse_args()
    os.environ["FLYWHEEL_HOME"] = str(options.folder / "workspace")
    os.environ["FLYWHEEL_KEY_FILE"] = str(key := options.folder / "key")
    options.folder.mkdir(parents=True, exist_ok=True)
    key.write_text(KEY)
    stages[options.stage](options.folder, *options.arguments)

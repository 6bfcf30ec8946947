"""Simulated sessions of a coding agent. It reads, searches, edits and tests the source of installed packages."""

import difflib
import json
import random
from pathlib import Path

import httpx

PACKAGES = ("httpx", "jinja2", "starlette", "uvicorn", "pydantic", "prefect", "distributed", "scipy", "playwright")
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": description,
            "parameters": {"type": "object", "properties": {key: {"type": "string"} for key in keys}},
        },
    }
    for name, description, keys in (
        ("read_file", "Read a file.", ["path"]),
        ("bash", "Run a command.", ["command"]),
        ("edit", "Replace text in a file.", ["path", "old", "new"]),
    )
]


def source_files():
    root = Path(httpx.__file__).parent.parent
    paths = (path for name in PACKAGES for path in sorted((root / name).rglob("*")) if path.suffix in (".py", ".ts"))
    return [(str(path.relative_to(root)), path) for path in paths if 6000 < path.stat().st_size < 200_000]


def log_of(name, lines, dice):
    entries = [
        f"2026-03-04 10:{dice.randrange(60):02}:{dice.randrange(60):02},{dice.randrange(999):03} "
        f"{dice.choice(['INFO', 'DEBUG', 'WARNING'])} [worker-{dice.randrange(8)}] "
        f"{dice.choice(['Retrying', 'Finished', 'Scheduled', 'Evicted'])} job {dice.getrandbits(40):x} "
        f"in {dice.random():.3f}s status={dice.choice([200, 404, 503])}"
        for _ in range(25)
    ]
    frames = [f'  File "/srv/app/{name}", line {dice.randrange(900)}, in run\n    {line.strip()}' for line in lines[:8]]
    return "\n".join([*entries, "Traceback (most recent call last):", *frames, "AssertionError: 1 failed, 41 passed"])


def action(name, path, dice):
    """A tool's name, its arguments and its result."""
    lines = path.read_text().splitlines()
    start = dice.randrange(max(1, len(lines) - 200))
    part = lines[start : start + 200]
    changed = [line.replace("self", "this") for line in part]
    numbered = "\n".join(f"{number:6}\t{line}" for number, line in enumerate(part, start))
    found = "\n".join(f"{name}:{number}:{line}" for number, line in enumerate(lines[:1500]) if "def " in line)
    return dice.choice(
        [
            ("read_file", {"path": name}, "\n".join(part)),
            ("read_file", {"path": name}, numbered),
            ("bash", {"command": f"grep -n 'def ' {name}"}, found),
            ("bash", {"command": "git diff"}, "\n".join(difflib.unified_diff(part, changed, name, name))),
            ("bash", {"command": "pytest -x"}, log_of(name, part, dice)),
            ("edit", {"path": name, "old": "\n".join(part[:25]), "new": "\n".join(changed[:25])}, "Done."),
        ]
    )


def coding_rows(count, steps=12):
    dice, files = random.Random(0), source_files()
    for number in range(count):
        messages = [
            {"role": "system", "content": "You are a coding agent. Make small changes, and run the tests."},
            {"role": "user", "content": f"Build {number} fails since Monday. Priya Raman says it is the retry code."},
        ]
        for step in range(steps):
            name, path = dice.choice(files)
            tool, arguments, result = action(name, path, dice)
            function = {"name": tool, "arguments": json.dumps(arguments)}
            call = {"id": f"call_{step}", "type": "function", "function": function}
            messages += [
                {"role": "assistant", "content": f"Next I will look at `{name}`.", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": call["id"], "content": result},
            ]
        yield {"id": f"session-{number}", "messages": messages, "tools": TOOLS}

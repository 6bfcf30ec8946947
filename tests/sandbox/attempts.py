"""Playing one attempt at a case, with no runner around it."""

import json
from contextlib import closing

from flywheel.core.messages import Call
from flywheel.regression.agent_loop import play
from flywheel.regression.kinds import kind_of
from flywheel.regression.models import Reply
from flywheel.sandbox.cases import sandbox_case
from flywheel.settings.sections import SandboxSettings


def limited(workspace, **settings):
    workspace.settings = workspace.settings.model_copy(update={"sandbox": SandboxSettings(**settings)})
    return workspace


def lay(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def code_case(folder, command, files, prompt="Mend calc.py.", **expected):
    lay(folder, files)
    expected = {"type": "code_execution", "sandbox_command": command, **expected}
    return sandbox_case(
        {"id": "c", "prompt": prompt, "repo_context": list(files), "expected": expected}, "here", folder
    )


def terminal_case(folder, *checks, **expected):
    expected = {"type": "terminal_execution", "checks": list(checks), **expected}
    return sandbox_case({"id": "t", "prompt": "Do it.", "expected": expected}, "here", folder)


def write(path, content):
    return Call("write_file", json.dumps({"path": path, "content": content}))


def run(command):
    return Call("run_command", json.dumps({"command": command}))


def attempt(workspace, case, *calls, says="Done."):
    replies = iter([*(Reply(calls=(call,)) for call in calls), Reply(says)])
    with closing(kind_of(case).open(workspace, case)) as world:
        transcript = play(case, world, lambda messages: (next(replies), 0))
    return transcript, kind_of(case).judge(case, transcript, None)

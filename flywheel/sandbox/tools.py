"""The tools that a candidate is offered in the sandbox."""

from flywheel.core.messages import Tool


def _tool(name: str, description: str, **parameters: str) -> Tool:
    schema = {
        "type": "object",
        "properties": {key: {"type": "string", "description": text} for key, text in parameters.items()},
        "required": list(parameters),
    }
    return Tool.of(name=name, description=description, parameters=schema)


_PATH = "Relative to /workspace, or absolute."

TOOLS = [
    _tool("list_files", "List the files in a folder and in the folders below it.", path=_PATH),
    _tool("read_file", "Read a text file.", path=_PATH),
    _tool("write_file", "Create or replace a file, and any folders above it.", path=_PATH, content="The whole text."),
    _tool(
        "edit_file",
        "Replace one passage of a text file.",
        path=_PATH,
        old_text="The exact text to replace, which must occur once.",
        new_text="What takes its place.",
    ),
    _tool(
        "run_command",
        "Run a bash command. Each starts in /workspace with a new shell, and its processes end when it does.",
        command="The command. It gets no input.",
    ),
]
WRITES = ("write_file", "edit_file", "run_command")

"""Tools that a provider defines. It runs most of them itself, and leaves a few to the application."""

import re

from flywheel.core.json_values import Json, as_name, first

_TEXT: Json = {"type": "string"}
_TEXTS: Json = {"type": "array", "items": _TEXT}
_VERSION = re.compile(r"_(?:\d{8}|\d{4}_\d\d_\d\d|use_preview|use)$")
_OPEN = re.compile("tool_?search|mcp|toolset", re.IGNORECASE)
_MAKERS = ("provider", "provider-defined")  # the Vercel AI SDK's types, beside an id such as openai.web_search

# The provider keeps their schemas to itself. These name the main parameters, so that another model can call them.
_RUN_BY_THE_APPLICATION: dict[str, tuple[str, Json]] = {
    "shell": ("Run shell commands.", {"commands": _TEXTS}),
    "local_shell": ("Run a program, given as a list of words.", {"command": _TEXTS}),
    "bash": ("Run a shell command.", {"command": _TEXT}),
    "apply_patch": (
        "Change a file by a diff. The type is create_file, update_file or delete_file.",
        {"type": _TEXT, "path": _TEXT, "diff": _TEXT},
    ),
    "text_editor": (
        "View or edit a file. The command is view, create, str_replace or insert.",
        dict.fromkeys(("command", "path", "file_text", "old_str", "new_str"), _TEXT),
    ),
    "memory": (
        "View or edit a file of notes. The command is view, create, str_replace, insert, delete or rename.",
        dict.fromkeys(("command", "path", "file_text", "old_str", "new_str"), _TEXT),
    ),
    "computer": ("Use the screen, the mouse and the keyboard.", {}),
    "tool_search": ("Search for more tools.", {}),
    "video_read": ("Read a part of a video.", {}),
}
APPLICATION_RUNS = frozenset(_RUN_BY_THE_APPLICATION)


def kind_of(definition: Json) -> str:
    """Without its maker and version, such as `bash` for `bash_20250124`."""
    written = as_name(definition.get("id") if definition.get("type") in _MAKERS else definition.get("type"))
    return _VERSION.sub("", written.rpartition(".")[2])


def is_run_by_the_application(kind: str, fields: Json) -> bool:
    """`fields` are those of a definition, or of a call."""
    environment = fields.get("environment")
    is_in_container = isinstance(environment, dict) and "container" in as_name(environment.get("type"))
    if kind in ("tool_search", "video_read"):
        return fields.get("execution") == "client"
    return kind in APPLICATION_RUNS and not is_in_container


def function_for(kind: str, definition: Json) -> Json:
    description, properties = _RUN_BY_THE_APPLICATION[kind]
    schema = {"type": "object", "properties": properties, "additionalProperties": True}
    return {
        "name": as_name(definition.get("name")) or kind,
        "description": definition.get("description") or description,
        "parameters": first(definition, "parameters") or schema,
    }


def brings_more_tools(kind: str) -> bool:
    """Whether the model may call tools through it that the request does not list."""
    return bool(_OPEN.search(kind))

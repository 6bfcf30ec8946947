"""A tool's schema as one plain object, since Anthropic and OpenAI refuse alternatives at its root."""

from typing import Any

from flywheel.core.json_values import Json, as_dict, as_list, to_json
from flywheel.core.messages import Tool

_COMBINATORS = ("allOf", "anyOf", "oneOf")


def with_plain_root(tool: Tool) -> Tool:
    """The branches' parameters are merged, and their rule moves to the description. Scoring keeps the original."""
    schema = tool.parameters
    rule = {word: schema[word] for word in _COMBINATORS if word in schema}
    if not rule:
        return tool
    forms: dict[str, list[Any]] = {}
    required = list(tool.required)
    for word, entries in rule.items():
        branches = [_resolved(as_dict(entry), schema) for entry in as_list(entries)]
        demands = [as_list(branch.get("required")) for branch in branches]
        required += [name for names in demands for name in names if word == "allOf" or all(name in d for d in demands)]
        for name, form in (item for branch in branches for item in as_dict(branch.get("properties")).items()):
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    properties = {name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in forms.items()}
    plain = {key: value for key, value in schema.items() if key not in (*rule, "discriminator")}
    plain |= {"type": "object", "properties": properties | as_dict(schema.get("properties"))}
    if required:
        plain["required"] = list(dict.fromkeys(name for name in required if isinstance(name, str)))
    description = f"{tool.description}\n\nThe arguments must also fit this JSON Schema: {to_json(rule)}".lstrip()
    return tool.with_fields(description=description, parameters=plain)


def _resolved(branch: Json, root: Json) -> Json:
    """Pydantic and Zod write a union's members as references to definitions."""
    reference = branch.get("$ref")
    if not isinstance(reference, str) or not reference.startswith("#/"):
        return branch
    for key in reference.split("/")[1:]:
        root = as_dict(root.get(key))
    return root | branch

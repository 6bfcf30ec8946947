"""Reading the YAML files that users edit."""

from pathlib import Path

import yaml

from flywheel.errors import FlywheelError
from flywheel.section import Model, validated

MAX_BYTES = 2**20


def read_yaml(model: type[Model], path: Path) -> Model:
    if path.stat().st_size > MAX_BYTES:
        raise FlywheelError(f"{path}: over the limit of {MAX_BYTES:,} bytes. Shorten it.")
    try:
        document = yaml.load(path.read_bytes(), _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise FlywheelError(f"{path}, line {line}: not valid YAML ({error.problem}). Mend that line.") from None
    except yaml.YAMLError:
        raise FlywheelError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise FlywheelError(f"{path}: nested too deeply. Flatten it.") from None
    return validated(model, document or {}, path)


class _Loader(yaml.BaseLoader):
    """Leaves every scalar as text for pydantic to convert, so that a tool named `on` or a version 1.10 survives."""

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        # Aliases of aliases let a small file stand for an enormous one.
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(problem="aliases are not supported", problem_mark=self.get_mark())
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[object, object]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem="this key is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        # A key with nothing after it means the default.
        return {key: value for key, value in super().construct_mapping(node, deep).items() if value != ""}

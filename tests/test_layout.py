import ast
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def imports_in(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from ((path.name, f"{node.module}.{alias.name}") for alias in node.names)


def test_connectors_and_flows_are_reached_only_by_entry_points_or_from_inside():
    outer = ("flywheel.connectors", "flywheel.flows", "connectors", "flows")
    found = [item for folder in ("flywheel", "connectors", "flows") for item in imports_in(folder)]
    assert [item for item in found if item[1].startswith(outer)] == []


def test_the_core_knows_no_outside_service():
    services = {"prefect", "argilla", "openai", "anthropic"}
    assert [item for item in imports_in("flywheel") if item[1].partition(".")[0] in services] == []


def test_every_package_is_shipped():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {
        ".".join(path.parent.relative_to(ROOT).parts).removeprefix("flywheel")
        for folder in ("flywheel", "connectors", "flows", "taxonomy")
        for path in (ROOT / folder).rglob("__init__.py")
    }
    assert {name.removeprefix("flywheel").lstrip(".") for name in listed} == {name.lstrip(".") for name in found}


def test_help_loads_nothing_heavy():
    program = "import sys, flywheel.cli; flywheel.cli.build_parser().format_help(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "flywheel.cli.regression" in loaded
    assert {"numpy", "duckdb", "pydantic", "opentelemetry.sdk", "torch", "prefect"}.isdisjoint(loaded)

import ast
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
FOLDERS = ("flywheel", "connectors", "flows", "taxonomy")
SQL = re.compile(r"^\s*(SELECT|FROM|INSERT|UPDATE|DELETE|CREATE|ATTACH|PRAGMA|WITH)\s+\S|\b(WHERE|GROUP BY|JOIN) ")


def syntax_outside(*folders):
    """Each node of the source with its place."""
    for path in (path.relative_to(ROOT) for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")):
        if not any(map(path.is_relative_to, folders)):
            for node in ast.walk(ast.parse((ROOT / path).read_text())):
                yield f"{path}:{getattr(node, 'lineno', 0)}", node


def lint_with(tree, planted, *options):
    """The output of a `make lint` that must fail, on a copy of the source with more files."""
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, tree / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("Makefile", "pyproject.toml", ".importlinter"):
        shutil.copy(ROOT / name, tree)
    for name, text in planted.items():
        (tree / name).write_text(text)
    command = ["make", "lint", f"BIN={Path(sys.executable).parent}", "--assume-old=.venv/.installed", *options]
    done = subprocess.run(command, cwd=tree, capture_output=True, text=True)
    assert done.returncode
    return " ".join(done.stdout.split())


def test_lint_refuses_each_planted_import(tmp_path):
    planted = {
        "connectors/planted.py": "flywheel.cli",
        "flows/planted.py": "flywheel.demo",
        "flywheel/scoring/planted.py": "flywheel.workspace",
        "flywheel/review/planted.py": "duckdb",
        "flywheel/demo/planted.py": "flywheel.regression.testing",
        "flywheel/cli/planted.py": "flywheel.connectors.webhook",
        "flywheel/status/planted.py": "prefect",
    }
    output = lint_with(tmp_path, {name: f"import {module}\n" for name, module in planted.items()})
    wanted = [f"{Path(name).parent.name}.planted -> {module}" for name, module in planted.items()]
    assert [link for link in wanted if link not in output] == []


def test_lint_refuses_an_import_by_string(tmp_path):
    planted = {
        "flywheel/core/by_importlib.py": 'import importlib\n\nimportlib.import_module("flywheel.cli")\n',
        "flows/by_builtin.py": '__import__("flywheel.cli")\n',
    }
    for number, (name, text) in enumerate(planted.items()):
        assert name in lint_with(tmp_path / str(number), {name: text}, "--assume-old=layers")


def test_sql_is_only_in_the_store():
    def is_sql(node):
        if isinstance(node, ast.Attribute):
            is_cel = ast.unparse(node.value) == "program"
            return node.attr in ("execute", "executemany", "executescript") and not is_cel
        return isinstance(node, ast.Constant) and isinstance(node.value, str) and SQL.search(node.value)

    # Argilla's server has a database of its own.
    assert [place for place, node in syntax_outside("flywheel/store", "connectors/argilla") if is_sql(node)] == []
    assert [path for path in (ROOT / "flywheel").rglob("*.sql") if ROOT / "flywheel/store" not in path.parents] == []


def test_every_package_is_shipped():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {
        ".".join(path.parent.relative_to(ROOT).parts).removeprefix("flywheel")
        for folder in FOLDERS
        for path in (ROOT / folder).rglob("__init__.py")
    }
    assert {name.removeprefix("flywheel").lstrip(".") for name in listed} == {name.lstrip(".") for name in found}


def test_help_and_the_api_load_nothing_heavy():
    program = "import sys, flywheel.regression.testing, flywheel.cli as c; c.build_parser().format_help()"
    program += "; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "flywheel.cli.regression" in loaded
    assert {"numpy", "duckdb", "pydantic", "opentelemetry.sdk", "torch", "prefect"}.isdisjoint(loaded)

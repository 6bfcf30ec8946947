"""What `Case.task` holds for a code or terminal case."""

import base64
import posixpath
from typing import Literal, Self

from pydantic import Field

from flywheel.core.section import Section

CODE = "code_execution"
TERMINAL = "terminal_execution"
KINDS = (CODE, TERMINAL)
WORKSPACE = "/workspace"

CheckKind = Literal["file_exists", "file_absent", "file_contains", "file_equals"]


def inside_workspace(path: str) -> str:
    """The path relative to /workspace, as it is spelt in a task."""
    whole = posixpath.normpath(posixpath.join(WORKSPACE, path))
    if not whole.startswith(f"{WORKSPACE}/") or "\0" in whole:
        raise ValueError(f"give a path that is relative, or under {WORKSPACE}")
    return whole.removeprefix(f"{WORKSPACE}/")


class File(Section):
    content: str
    is_base64: bool = False
    executable: bool = False
    # A test may be read but not changed. A hidden test is there only while the work is judged.
    role: Literal["work", "test", "hidden"] = "work"

    @classmethod
    def of(cls, data: bytes, *, executable: bool = False) -> Self:
        try:
            return cls(content=data.decode(), executable=executable)
        except UnicodeDecodeError:
            return cls(content=base64.b64encode(data).decode(), is_base64=True, executable=executable)

    @property
    def data(self) -> bytes:
        return base64.b64decode(self.content) if self.is_base64 else self.content.encode(errors="replace")


class Check(Section):
    kind: CheckKind
    path: str
    text: str = ""


class Task(Section):
    prompt: str = ""  # a file that it names is the candidate's to write, whatever the name
    files: dict[str, File] = Field(default_factory=dict)
    command: str | None = None
    checks: tuple[Check, ...] = ()
    timeout_seconds: float | None = None
    candidate_writes_tests: bool = False
    # Where the code in the last message goes, if the candidate answers in words and calls no tool.
    answer_file: str | None = None

    @property
    def is_self_judged(self) -> bool:
        """The case's author has asked for the candidate's own tests to decide."""
        return self.candidate_writes_tests and not self.judges

    @property
    def tests(self) -> list[str]:
        """The tests that the candidate can see."""
        return [path for path, file in self.files.items() if file.role == "test"]

    @property
    def judges(self) -> dict[str, File]:
        """All the tests, hidden or not."""
        return {path: file for path, file in self.files.items() if file.role != "work"}

"""The [sandbox] section of flywheel.toml."""

from pydantic import Field

from flywheel.core.section import Section


class SandboxSettings(Section):
    """What code and terminal cases can see, and their limits."""

    python: str = Field(default="", examples=["~/venvs/tests/bin/python"])
    """The Python that cases get, with its installed packages, in place of the one that runs Flywheel."""
    read_only_folders: list[str] = Field(default_factory=list, examples=[["/opt/node"]])
    """Further folders that cases can read. The bin folder of each joins PATH."""
    command_seconds: float = Field(default=60, gt=0, le=3600)
    """The time for one command, unless the case has timeout_seconds."""
    task_seconds: float = Field(default=300, gt=0)
    """The time for all the commands of one attempt. In a terminal case, timeout_seconds takes its place."""
    memory_megabytes: int = Field(default=1024, ge=64)
    """For all the processes of a command together."""
    processes: int = Field(default=128, ge=4)
    """Processes and threads at one time."""
    disk_megabytes: int = Field(default=128, ge=1, le=1024)
    """For each of /workspace, /tmp and /dev/shm. They are held in memory."""
    output_kilobytes: int = Field(default=16, ge=1, le=1024)
    """How much of a command's output, or of a file, is shown to the candidate and kept in the run."""
    turns: int = Field(default=30, ge=1)
    """Replies of the candidate in one attempt."""
    calls: int = Field(default=100, ge=1)
    """Tool calls in one attempt."""

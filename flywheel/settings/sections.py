"""The short sections of flywheel.toml."""

from contextlib import suppress
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, HttpUrl

from flywheel.core.section import Section


def _https_address(text: str) -> str:
    """As a browser spells it, which is how it arrives in the Host header."""
    if not text:
        return text
    with suppress(ValueError):
        url = HttpUrl(text)
        address = f"https://{url.host}:{url.port}".removesuffix(":443")
        if str(url) == f"{address}/":
            return address
    raise ValueError("write it as https://review.example.com, with no path. Plain http would expose passwords")


class LabellingSettings(Section):
    """Pre-labels and clusters. The workspace may also hold taxonomy.yaml, policy.yaml and rules/*.py."""

    embedding_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    """A sentence-transformers model: NAME, NAME@REVISION or a folder. The shipped weights fit the default one."""
    max_accepted_error: float = Field(default=0.05, ge=0, lt=0.5)
    """The model's confident labels are accepted once audits show that at most this share is wrong. 0 accepts none."""


class ReviewSettings(Section):
    """Draws and review in Argilla. ARGILLA_API_URL and ARGILLA_API_KEY name a server of your own."""

    daily_budget: int = Field(default=100, ge=0)
    """How many records the review flow draws a day. 0 leaves drawing to `flywheel review draw`."""
    daily_unit: Literal["conversations", "steps"] = "conversations"
    """What each of those records asks about: a whole conversation, or a single step."""
    double_share: float = Field(default=0.1, ge=0, le=1)
    """The share of drawn steps that two people review, to measure their agreement."""
    port: int = Field(default=6900, ge=0, le=65535)
    """The local Argilla server's port on loopback, 0 for any free one."""
    public_url: Annotated[str, AfterValidator(_https_address)] = Field(
        default="", examples=["https://review.example.com"]
    )
    """Where annotators open the local server, through a TLS proxy on this machine. Links and logins then name it."""
    argilla_workspace: str = Field(default="flywheel", min_length=1)
    """The workspace inside Argilla. Give each Flywheel workspace its own when they share a server."""
    reviewer: str = "argilla"
    """The review tool: a name in the entry point group flywheel.reviewers."""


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


class RolloutSettings(Section):
    """When a new model or prompt version in live traffic raises an alert."""

    error_threshold: float = Field(default=0.005, ge=0, le=1)
    """The rise in the error rate that calls for a rollback: 0.005 is half a point. It holds for pre-labels too."""
    retry_threshold: float = Field(default=0.02, ge=0, le=1)
    """The same for the share of conversations in which the user had to try again."""
    hand_over_threshold: float = Field(default=0.02, ge=0, le=1)
    """The same for conversations that were handed to a person. policy.yaml says which tools do that."""
    false_alarm_rate: float = Field(default=0.05, gt=0, lt=0.5)
    """How often a version within all three thresholds may raise an alert, however often it is checked."""
    new_cluster_conversations: int = Field(default=5, ge=2)
    """A new cluster raises an alert once it has struck this many stored conversations."""


class DashboardSettings(Section):
    """The pages that `flywheel serve` and `flywheel dashboard` serve."""

    host: str = "127.0.0.1"
    """Any address but loopback needs FLYWHEEL_DASHBOARD_TOKEN."""
    port: int = Field(default=8765, ge=0, le=65535)
    """0 for any free port."""


class ScheduleSettings(Section):
    """When `flywheel serve` runs each flow: five cron fields in UTC, or "" for only on request."""

    ingest: str = "*/2 * * * *"
    """Scrub and store the conversations that have gone idle in the spool."""
    label: str = "5,35 * * * *"
    """Pre-label and cluster new steps."""
    judge: str = "15,45 * * * *"
    """Ask the judge about new conversations, if [judge] names a model."""
    review: str = "*/15 * * * *"
    """Take answers from Argilla, and send it new draws."""
    promote: str = ""
    """Cut a set version from the labels. The regression flow does this too."""
    regression: str = "0 3 * * *"
    """Promote, replay the set against every candidate, and gate."""
    erase: str = "20 * * * *"
    """Apply privacy.retention_days, and finish erasures that wait for Argilla."""
    hang_minutes: float = Field(default=30, gt=0)
    """A flow that neither makes progress nor waits for another process for this long is ended and started again."""
    keep_runs_days: int = Field(default=0, ge=0, le=36500)
    """The regression flow deletes its own runs after this many days, or with 0 never. Each candidate's latest stays."""
    deployment: str = Field(default="default", pattern=r"^[\w-]+$")
    """The name of the flows' deployments. Give each workspace its own when they share a Prefect server."""
    prefect_port: int = Field(default=4200, ge=0, le=65535)
    """The local Prefect server's port on loopback, 0 for any free one. PREFECT_API_URL names a server of your own."""

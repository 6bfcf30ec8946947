"""Keeping a workspace's data from other users and out of git, in a folder that may hold a project too."""

import os
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from flywheel.core.locks import locked

GITIGNORE = ".gitignore"
SPILL = "store.duckdb.tmp"  # where DuckDB puts what does not fit in memory
RESTORING, BACKING_UP = ".restoring", ".backing-up"  # scratch folders
# What the stages write. Everything else is the user's, and may be committed.
DATA = (
    *("store.duckdb*", "store.new*", "store.rewritten*", "spool.sqlite*", "sets", "runs", "baselines"),
    *("argilla", "prefect", "logs", "flow_runs", "alerts.jsonl", "demo.json", "backups.txt", "key.fingerprint"),
    *("locks", RESTORING, BACKING_UP, ".*.part", "*.erasures"),
)
_SETTINGS = ("flywheel.toml", "flywheel.restored.toml", "policy.yaml", "taxonomy.yaml", "rules", GITIGNORE)


def protect(home: Path) -> None:
    """The folder itself is closed only if it holds nothing but a workspace."""
    names = [path.name for path in home.iterdir()]
    data = [name for name in names if any(fnmatch(name, pattern) for pattern in DATA)]
    is_ours_alone = set(names) <= {*data, *_SETTINGS}
    for path in [home] * is_ours_alone + [home / name for name in data]:
        close_to_others(path)
    if home.stat().st_mode & 0o011:
        (home / SPILL).mkdir(mode=0o700, exist_ok=True)
    if _not_ignored(home):
        with locked(home / "locks" / "gitignore"):
            close_to_others(home / "locks")
            if missing := _not_ignored(home):
                with (home / GITIGNORE).open("a") as file:
                    heading = "\n" * bool(file.tell()) + "# Flywheel's data, which is about people"
                    file.write("\n".join([heading, *missing, ""]))


def close_to_others(path: Path) -> None:
    # Another process may have just deleted it, and a mounted volume may be somebody else's.
    with suppress(FileNotFoundError, PermissionError):
        status = path.stat()
        if status.st_mode & 0o077 and status.st_uid == os.geteuid():
            path.chmod(status.st_mode & 0o700)


def _not_ignored(home: Path) -> list[str]:
    path = home / GITIGNORE
    lines = path.read_text(errors="replace").split() if path.exists() else []
    return [f"/{pattern}" for pattern in DATA if f"/{pattern}" not in lines and f"!/{pattern}" not in lines]

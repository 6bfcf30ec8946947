"""Keeping a workspace's data from other users and out of git, in a folder that may hold a project too."""

import os
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from flywheel.core.locks import locked

GITIGNORE = ".gitignore"
SPILL = "store.duckdb.tmp"  # where DuckDB puts what does not fit in memory
RESTORING, BACKING_UP = ".restoring", ".backing-up"  # scratch folders
RECEIPTS = "erasure_receipts"
DIGEST = "[0-9a-f]" * 20  # a glob for the name of a case, a tool list or an unfinished run
# What the stages write. Everything else is the user's, and may be committed.
DATA = (
    *("store.duckdb*", "store.new*", "store.rewritten*", "spool.sqlite*", "sets", "runs", "baselines"),
    *("argilla", "prefect", "logs", "flow_runs", "alerts.jsonl", "demo.json", "backups.txt", "key.fingerprint"),
    *("locks", RECEIPTS, RESTORING, BACKING_UP, ".*.part", "*.erasures", "*.bookmark"),
)
# A project may have folders of these names too. What Flywheel writes there tells them apart.
_OWN_FILES = {
    "sets": ("cases", "tools", "versions", "training.json", "exports.json"),
    "runs": ("????????-??????-*.jsonl", f"{DIGEST}.partial", "fixes"),
    "baselines": ("*.jsonl",),
    "logs": ("parts.json",),
    "prefect": ("prefect.db*",),
    "argilla": ("argilla.db*", "server.log"),
}
_SETTINGS = ("flywheel.toml", "flywheel.restored.toml", "policy.yaml", "taxonomy.yaml", "rules", GITIGNORE)


def protect(home: Path) -> None:
    """The folder itself is closed only if it holds nothing but a workspace."""
    names = [path.name for path in home.iterdir()]
    foreign = {name for name in _OWN_FILES if _is_the_projects(home / name)}
    data = [name for name in names if name not in foreign and any(fnmatch(name, pattern) for pattern in DATA)]
    patterns = [pattern for pattern in DATA if pattern not in foreign]
    patterns += [f"{name}/{own}" for name in sorted(foreign) for own in _OWN_FILES[name]]
    is_ours_alone = set(names) <= {*data, *_SETTINGS}
    for path in [home] * is_ours_alone + [home / name for name in data]:
        close_to_others(path)
    if home.stat().st_mode & 0o011:
        (home / SPILL).mkdir(mode=0o700, exist_ok=True)
    if _not_ignored(home, patterns):
        with locked(home / "locks" / "gitignore"):
            close_to_others(home / "locks")
            if missing := _not_ignored(home, patterns):
                with (home / GITIGNORE).open("a") as file:
                    heading = "\n" * bool(file.tell()) + "# Flywheel's data, which is about people"
                    file.write("\n".join([heading, *missing, ""]))


def close_to_others(path: Path) -> None:
    # Another process may have just deleted it, and a mounted volume may be somebody else's.
    with suppress(FileNotFoundError, PermissionError):
        status = path.stat()
        if status.st_mode & 0o077 and status.st_uid == os.geteuid():
            path.chmod(status.st_mode & 0o700)


def _is_the_projects(folder: Path) -> bool:
    return any(folder.glob("*")) and not any(any(folder.glob(own)) for own in _OWN_FILES[folder.name])


def _not_ignored(home: Path, patterns: list[str]) -> list[str]:
    path = home / GITIGNORE
    lines = path.read_text(errors="replace").split() if path.exists() else []
    return [f"/{pattern}" for pattern in patterns if f"/{pattern}" not in lines and f"!/{pattern}" not in lines]

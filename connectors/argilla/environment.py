"""Installing the Argilla server into a virtual environment of its own, which all workspaces share."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from flywheel.core.errors import UnavailableError
from flywheel.core.files import cache_folder
from flywheel.core.progress import say

REQUIREMENTS = Path(__file__).with_name("requirements.txt")


def installed_python(requirements: Path = REQUIREMENTS) -> Path:
    """The environment's interpreter. An install that was interrupted is begun again."""
    name = hashlib.sha256(requirements.read_bytes() + f"{sys.version} {sys.base_prefix}".encode()).hexdigest()[:12]
    folder = cache_folder("argilla").absolute() / name
    python, finished, log = folder / "bin" / "python", folder / "finished", folder.with_suffix(".log")
    if finished.exists():
        return python
    folder.parent.mkdir(parents=True, exist_ok=True)
    # The log is also the lock. Pip inherits it, so a pip that outlives a killed parent keeps the next one waiting.
    with log.open("a") as output:
        fcntl.flock(output, fcntl.LOCK_EX)
        if finished.exists():
            return python
        say(f"Installing the Argilla server into {folder}. This happens once, and takes about a minute.")
        output.truncate(0)
        shutil.rmtree(folder, ignore_errors=True)
        pip = [str(python), "-m", "pip", "install", "--no-deps", "--no-input", "--disable-pip-version-check"]
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        for command in ([sys.executable, "-m", "venv", str(folder)], [*pip, "-r", str(requirements)]):
            if subprocess.run(command, stdout=output, stderr=output, env=environment, cwd=folder.parent).returncode:
                raise UnavailableError(
                    f"The Argilla server could not be installed: see {log}. Check that pip reaches its index and that "
                    "Python is 3.11 to 3.14, and run the command again. Or set ARGILLA_API_URL and ARGILLA_API_KEY to "
                    "use a server of your own."
                )
        finished.touch()
    return python

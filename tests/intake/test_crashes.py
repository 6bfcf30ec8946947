import subprocess
import sys
from pathlib import Path

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "crash_safety.py"


def test_kills_under_load_lose_and_double_nothing():
    done = subprocess.run([sys.executable, BENCHMARK, "--kills", "2"], capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "lost: 0, doubled: 0, incomplete: 0" in done.stdout

"""Ingests and labels support conversations on one machine, then on two Dask workers, and compares the stores.

    python benchmarks/dask_share.py DATA

It prints the CPU time and peak memory of each process. What the commands still use with a cluster is the part that more
workers cannot shorten. The models should have been converted by an earlier run.
"""

import argparse
import gzip
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import psutil

from flywheel.distributed.local_cluster import local_cluster
from flywheel.store.steps import conversation_batches
from flywheel.workspace import Workspace


def command(home, *arguments):
    """CPU-seconds and megabytes."""
    process = subprocess.Popen([sys.executable, "-m", "flywheel", *arguments], env=os.environ | {"FLYWHEEL_HOME": home})
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def contents(home):
    store = Workspace(Path(home)).store
    steps = [step for batch in conversation_batches(store) for steps in batch for step in steps]
    with store.reading() as connection:
        tables = ("remembered_values", "embeddings", "prelabels")
        rows = [connection.execute(f"FROM {table} ORDER BY ALL").fetchall() for table in tables]
    return [replace(step, stored_at=None) for step in steps], rows


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds traces/episodes.jsonl.gz")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth conversation")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FLYWHEEL_KEY_FILE"] = f"{scratch}/key"
        with gzip.open(options.data / "traces" / "episodes.jsonl.gz") as file:
            Path(scratch, "rows.jsonl").write_bytes(b"".join(list(file)[:: options.every]))
        stages = [("ingest", f"{scratch}/rows.jsonl"), ("label",)]
        for stage in stages:
            print("{}, one machine: {:.1f} CPU-s, {:.0f} MB".format(stage[0], *command(f"{scratch}/alone", *stage)))

        with socket.create_server(("127.0.0.1", 0)) as free:
            settings = f'[dask]\naddress = "tls://127.0.0.1:{free.getsockname()[1]}"'
        Workspace(Path(scratch, "spread")).settings_path.write_text(settings)
        with ExitStack() as running:
            with patch.dict(os.environ, FLYWHEEL_CACHE=scratch):  # so that the workers lack the models
                cluster = running.enter_context(local_cluster(Workspace(Path(scratch, "spread")), 2))
            workers = [psutil.Process(nanny.pid) for nanny in cluster.workers.values()]
            for stage in stages:
                before = cpu_seconds(workers), cpu_seconds([psutil.Process()])
                seconds, megabytes = command(f"{scratch}/spread", *stage)
                print(
                    f"{stage[0]}, with Dask: the command {seconds:.1f} CPU-s, {megabytes:.0f} MB; "
                    f"the workers {cpu_seconds(workers) - before[0]:.1f} CPU-s, "
                    f"{max(worker.memory_info().rss for worker in workers) / 2**20:.0f} MB each at the end; "
                    f"the scheduler {cpu_seconds([psutil.Process()]) - before[1]:.1f} CPU-s"
                )
        alone, spread = contents(f"{scratch}/alone"), contents(f"{scratch}/spread")
        print(f"Steps: {len(alone[0]):,}. The stores are {'equal' if alone == spread else 'NOT equal'}.")
        sys.exit(alone != spread)


if __name__ == "__main__":
    main()

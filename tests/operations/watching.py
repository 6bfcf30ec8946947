"""Watching servers, their processes and their flow runs, on a machine that may be busy."""

import time
from contextlib import suppress

import psutil


def until(condition, seconds=300, pause=0.5):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(pause)
    return value


def still_running(processes):
    running = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                running.append(process)
    return running


def listeners(processes):
    """Each address that one of them listens on, with that process."""
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [(link.laddr, process) for link in process.net_connections() if link.status == "LISTEN"]
    return found


def ask(prefect, method, path, **options):
    """Prefect answers 503 while its SQLite file is locked, and its own client then tries again."""

    def answered():
        reply = prefect.request(method, path, **options)
        return reply.status_code != 503 and reply

    return until(answered).raise_for_status().json()


def start_flow(prefect, name):
    deployment = ask(prefect, "GET", f"/deployments/name/flywheel-{name}/default")
    return ask(prefect, "POST", f"/deployments/{deployment['id']}/create_flow_run", json={})["id"]


def last_state(prefect, run_id):
    def ended():
        state = ask(prefect, "GET", f"/flow_runs/{run_id}")["state"]
        return state["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and state

    return until(ended)

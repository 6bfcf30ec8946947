import subprocess
import sys

import pytest
from flywheel.flows.schedules import check_schedules

from flywheel.core.errors import FlywheelError
from tests.builders import configured


def test_a_schedule_must_be_one_that_prefect_runs_as_written(workspace):
    for cron in ("", "0 3 29 2 *", "0 3 L * *", "@daily"):
        check_schedules(configured(workspace, f'[schedules]\nlabel = "{cron}"'))
    for cron in ("often", "0 0 3 * * *", "0 3 LW * *", "0 3 * * 5L", "0 3 30 2 *"):
        with pytest.raises(FlywheelError, match=r"schedules\.label: .* five cron fields"):
            check_schedules(configured(workspace, f'[schedules]\nlabel = "{cron}"'))


def test_a_bad_schedule_stops_the_scheduler_before_its_server_starts(workspace, cli):
    configured(workspace, '[schedules]\nprefect_port = 0\nerase = "0 3 LW * *"')
    assert cli("status").code == 0
    scheduler = subprocess.run([sys.executable, "-m", "flywheel.flows"], capture_output=True, text=True, timeout=300)
    assert "schedules.erase" in scheduler.stderr.splitlines()[-1]
    assert not (workspace.home / "prefect" / "prefect.db").exists()

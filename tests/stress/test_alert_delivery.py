"""Two daemons are killed at random while their channel hangs, refuses and fails."""

import os
import random
import signal
import subprocess
import time
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path

import pytest

from tests.support.alert_channels import WebhookServer
from tests.support.commands import run_cli_json
from tests.support.recording import PYSCHED, wait_until
from tests.support.runners import LOG_START_COMMAND, ProjectFixture
from tests.support.timeline import TuiFixture

KILL_COUNT = int(os.environ.get("STRESS_SEEDS", 0))


def list_alert_pids(daemon):
    child_pids = []
    with suppress(OSError):
        for task in Path(f"/proc/{daemon.pid}/task").iterdir():
            child_pids += (task / "children").read_text().split()
        return [
            int(pid)
            for pid in child_pids
            if b"\0alerts\0" in Path(f"/proc/{pid}/cmdline").read_bytes()
        ]
    return []


@pytest.mark.skipif(not KILL_COUNT, reason="takes minutes; `make stress` runs it")
def test_no_event_is_lost_or_reordered(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generator, runs = random.Random(1), TuiFixture(tmp_path)
    replies = [200] * 16 + [429, 500, "reset", "hang"]
    with closing(WebhookServer()) as webhook, ProjectFixture(tmp_path) as project:
        webhook.choose_reply = lambda: random.choice(replies)
        project.write_config(
            f"minutely: {{schedule: '* * * * *', command: '{LOG_START_COMMAND}'}}",
            f"alerts:\n  hook: {webhook.url}?rto=0.5\n  dead: json://127.0.0.1:1",
        )

        def start_daemon():
            return subprocess.Popen([*PYSCHED, "daemon"], stdout=subprocess.DEVNULL)

        daemons = [start_daemon(), start_daemon()]
        try:
            for index in range(KILL_COUNT):
                runs.insert_run(f"job{index}", time.time(), 0, "failed")
                time.sleep(generator.uniform(0.3, 1.5))
                victim_index = generator.randrange(2)
                # A crash of the machine or the container takes the child process too.
                for pid in list_alert_pids(daemons[victim_index]) if index % 2 else ():
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                daemons[victim_index].kill()
                daemons[victim_index].wait()
                daemons[victim_index] = start_daemon()

            def get_event_names():
                """By job, with consecutive repeats removed: a kill after a send repeats it."""
                names = {}
                for event in list(webhook.events):
                    for member in event["alerts"] or [event]:
                        names.setdefault(member["job"], []).append(member["event"])
                return [
                    [name for name, _ in groupby(names.get(f"job{index}", ()))]
                    for index in range(KILL_COUNT)
                ]

            wait_until(lambda: all(get_event_names()), 180)
            for index in range(KILL_COUNT):
                runs.insert_run(f"job{index}", time.time(), 0)
            wait_until(lambda: all("resolved" in names for names in get_event_names()), 180)
        finally:
            for daemon in daemons:
                daemon.terminate()
                daemon.wait()
        assert get_event_names() == [["opened", "resolved"]] * KILL_COUNT
        sent_count = sum(row["state"] == "sent" for row in run_cli_json("alerts"))
        assert len(webhook.events) - sent_count <= KILL_COUNT // 2
        delays = [
            row["started_at"] - row["scheduled_for"]
            for row in project.read_runs()
            if row["job"] == "minutely"
        ]
        assert len(delays) == len(set(project.read_start_lines())) > 0
        assert max(delays) < 10  # at worst, both daemons are starting
        print(f"{len(webhook.events) - sent_count} repeats; start delays {delays}")

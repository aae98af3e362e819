"""Randomly mutated files and options must produce a result or an error message, without a hang."""

import re
import signal
from pathlib import Path
from random import Random

import pytest

from tests.support.commands import NIGHTLY_CONFIG, run_cli, write_project
from tests.support.stress import SEEDS

ROUND_COUNT = 25
CPU_TIMEOUT_SECONDS = 20  # only a hang reaches this limit

CONFIG = """\
timezone: America/New_York
keep: 90d
calendars:
  trading: {days: [mon, tue, wed, thu, fri], holidays: US, except: [2027-12-24]}
defaults: {command: "true"}
jobs:
  a: {schedule: "*/20 2-5 L,15 * *", calendar: trading, timeout: 1h30m, deadline: "06:00"}
  b:
    schedule:
      clocks:
        - {every: 90m, start: 2026-03-01T09:00, params: {region: eu}}
        - {rrule: "FREQ=MONTHLY;INTERVAL=2;BYDAY=MO,-1FR;BYHOUR=9;COUNT=30", start: 2026-01-01}
        - {on_calendar: "Mon..Fri *-*-1/3 08:30:00 Europe/London"}
        - {cron: "0 0 13 * 5#2", day_or: false}
        - {dates: [2027-03-14T02:30]}
  c: {depends_on: [a, {job: c, run_date: -1}, {job: b, on: done}], grace: 10m, deadline: 2h}
  d: {schedule: {every: 1 month, start: 2026-01-31}, retries: {count: 2, delay: 5m, backoff: 2}}
"""
CRONTAB = """\
SHELL=/bin/bash
CRON_TZ=Europe/Paris
# Nightly
15 2 * * mon-fri cd /srv && ./dump.sh "$(date +\\%F)" >> /var/log/dump.log 2>&1
*/5 8-18/2 1,15 jan-jun 7 flock -n /tmp/l sh -c 'sync; echo `id`' % input
@reboot pysched exec --store /tmp/s.db boot -- true
"""
TIMER = """\
[Unit]
Description=Rotate %n \\
  logs
[Timer]
OnCalendar=Mon..Fri *-*~3/2 06,18:00/20 Asia/Kolkata
OnCalendar=weekly
RandomizedDelaySec=1h 30min
OnBootSec=15min
Unit=job.service
"""
SERVICE = "[Service]\nUser=root\nExecStart=-/usr/bin/env 'a b' \"c\\x20d\" $HOME ; /bin/true\n"
CSV = """\
job,started_at,finished_at,state,run_date,exit_code
dump,2026-10-19T02:15:00+02:00,2026-10-19 02:40:00,success,2026-10-19,0
"in,dex",19 Oct 2026 02:40,19 Oct 2026 03:10 PM,FAILED,,3
dump,1792455300,,running,,
"""
EDGE_CASE_TOKENS = [
    *["0", "-1", "00", "31", "60", "366", "9999", "9" * 20, "1e309", "nan", "inf", "0.0001"],
    *["*/0", "..", "$(", "*x", "!!", "<<:", "null", *"٣²½*LW#?~/,;:=%\\'\"`[]{}&!"],
    *["0001-01-01", "9999-12-31", "24:00", "SECONDLY", "YEARLY", "100 years", "1 minute"],
    *["", " ", "\t", "\n", "\r", "\0", "\x1b[2J", "\ufeff", "\u2028", "\udcff", "é" * 300],
]


def mutate_text(text, random):
    tokens = re.findall(r"\d+|[A-Za-z_]+|.", text, re.DOTALL)
    for _ in range(random.choice([1, 1, 1, 2, 4])):
        number_indexes = [
            token_index for token_index, token in enumerate(tokens) if token.isdigit()
        ]
        index = random.choice(
            number_indexes if number_indexes and random.random() < 0.5 else range(len(tokens))
        )
        replacement = random.choice(EDGE_CASE_TOKENS if random.random() < 0.7 else tokens)
        tokens[index] = random.choice(
            [replacement, replacement, replacement + tokens[index], tokens[index] * 40]
        )
    return "".join(tokens)


def check_command(*arguments):
    def fail_on_timeout(*_):
        pytest.fail(f"{arguments} hangs")

    signal.signal(signal.SIGVTALRM, fail_on_timeout)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_TIMEOUT_SECONDS)
    try:
        result = run_cli(*arguments)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    assert result.exit_code == 0 or result.output.strip(), arguments
    assert "\x1b" not in result.stderr, arguments
    return result.exit_code == 0


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"scheduler.yaml": CONFIG}, ["validate", "forecast --to +3d", "status", "why c"]),
        ({"my.cron": CRONTAB}, ["import crontab my.cron", "import crontab my.cron --wrap"]),
        (
            {"job.timer": TIMER, "job.service": SERVICE},
            ["import systemd job.timer", "import systemd job.timer --wrap"],
        ),
        ({"runs.csv": CSV}, ["import runs runs.csv", "runs", "status --since 9000d", "backtest"]),
    ],
    ids=["config", "crontab", "units", "csv"],
)
def test_mutated_files_produce_result_or_error_message(files, commands, seed):
    random = Random(seed)
    for name, text in files.items():
        Path(name).write_text(text)
    assert check_command(*commands[0].split())
    for _ in range(ROUND_COUNT):
        name = random.choice(list(files))
        Path(name).write_bytes(mutate_text(files[name], random).encode(errors="surrogateescape"))
        if check_command(*commands[0].split()):
            for command in commands[1:]:
                check_command(*command.split())


@pytest.mark.parametrize("seed", SEEDS)
def test_mutated_time_options_produce_result_or_error_message(seed):
    random = Random(seed)
    write_project(NIGHTLY_CONFIG, "dump,2026-10-19 02:15,2026-10-19 02:40,success")
    times = ["2026-10-20T03:00:00+02:00", "tomorrow 06:00", "-1h30m", "90 minutes ago", "18:30"]
    for _ in range(ROUND_COUNT):
        time, duration = mutate_text(random.choice(times), random), mutate_text("1h 30m", random)
        check_command("status", "--now", time)
        check_command("status", "--since", duration)
        check_command("why", "index", "--at", time)
        check_command("runs", "--from", time)
        check_command("forecast", "--from", time, "--slip", f"dump={duration}")

"""`make soak`: kill daemons and supervisors at random, and compare the store with what ran.

The clock runs at one minute per second, so that starts, retries and followers are always in
progress.
"""

import json
import os
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from tests.support.configs import parse_test_time
from tests.support.recording import wait_until
from tests.support.runners import LOG_START_COMMAND, ProjectFixture

CLOCK_SPEED = 60
LOG_END_COMMAND = LOG_START_COMMAND.replace("starts", "ends")
SCRIPTS = {
    "quick": f"{LOG_START_COMMAND}; {LOG_END_COMMAND}",
    "slow": f"{LOG_START_COMMAND}; sleep 0.4; {LOG_END_COMMAND}",
    "flaky": f"{LOG_START_COMMAND}; {LOG_END_COMMAND}; test $PYSCHED_ATTEMPT = 2",
}
JOB_SPECS = {
    "all": ("quick", "catch_up: all"),
    "latest": ("slow", "catch_up: latest"),
    "none": ("slow", "catch_up: none, overlap: skip"),
    "allow": ("slow", "overlap: allow"),
    "flaky": ("flaky", "retries: {count: 1, delay: 5s}, catch_up: all"),
    "chained": ("quick", "depends_on: {job: flaky, on: done}, catch_up: all"),
}


def run_soak_test(project, kill_count, random):
    project.write_config(
        "".join(
            f'{job}: {{schedule: "* * * * *", command: {json.dumps(SCRIPTS[script])}, {keys}}}\n'
            for job, (script, keys) in JOB_SPECS.items()
        )
    )
    project.set_clock(parse_test_time("00:00:01"), CLOCK_SPEED)
    daemons = [project.start_daemon_process() for _ in range(2)]
    wait_until(project.read_runs)
    killed_supervisors, kill_counts = set(), Counter()
    while kill_counts.total() < kill_count:
        time.sleep(random.uniform(0, 0.5))
        if random.random() < 0.5:  # kill just as jobs start
            time.sleep(-project.get_time() % 60 / CLOCK_SPEED + random.uniform(0, 0.02))
        candidates = [row for row in project.read_runs() if row["state"] == "running"]
        # Only supervisors that still have a standby: killing both is known to lose runs.
        candidates = [
            row["processes"]
            for row in candidates
            if len(row["processes"].partition(" @")[0].split()) == 5
        ]
        candidates = [
            processes
            for processes in candidates
            if parse_supervisor_id(processes) not in killed_supervisors
        ]
        if candidates and random.random() < 0.15:
            supervisor_id, standby_id = random.choice(candidates).split()[2:4]
            killed_supervisors |= {supervisor_id, standby_id}
            with suppress(ProcessLookupError):
                os.kill(int(supervisor_id.partition(":")[0]), signal.SIGKILL)
            kill_counts["supervisor"] += 1
        else:
            daemon = daemons.pop(random.randrange(2))
            daemon.kill()
            daemon.communicate()
            daemons.append(project.start_daemon_process())
            kill_counts["daemon"] += 1
    cutoff = project.get_time() // 60 * 60
    time.sleep(8)
    return kill_counts, killed_supervisors, cutoff


def parse_supervisor_id(processes):
    return processes.partition(" @")[0].split()[2].lstrip("s")


def assert_invariants(project, killed_supervisors, cutoff):
    def format_marker_line(row):
        scheduled_for = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(row["scheduled_for"]))
        return f"{row['job']} {scheduled_for} {row['attempt']}"

    starts = project.read_start_lines()
    ends = set((project.directory / "ends").read_text().splitlines())
    all_rows = project.read_runs()
    assert len(starts) == len(set(starts)), "an attempt started twice"
    assert set(starts) <= set(map(format_marker_line, all_rows)), "a start has no row"
    rows = [row for row in all_rows if row["scheduled_for"] <= cutoff]
    assert len(set(map(format_marker_line, rows))) == len(rows), "an attempt has two rows"
    for row in rows:
        if row["state"] == "lost":
            assert parse_supervisor_id(row["processes"]) in killed_supervisors, "a result was lost"
        elif row["state"] == "skipped":
            assert row["reason"] and format_marker_line(row) not in starts, dict(row)
        else:
            assert row["state"] in ("success", "failed"), dict(row)
            assert format_marker_line(row) in ends, dict(row)
    first_firing = int(min(row["scheduled_for"] for row in rows))
    for job in JOB_SPECS:
        recorded_firings = {row["scheduled_for"] for row in rows if row["job"] == job}
        assert recorded_firings == set(range(first_firing, int(cutoff) + 1, 60)), f"{job} has a gap"
    retried = {row["scheduled_for"] for row in rows if row["attempt"] == 2}
    failed = [row for row in rows if row["state"] == "failed"]
    assert all(row["scheduled_for"] in retried for row in failed), "a failed run has no retry"
    return Counter(row["state"] for row in rows)


def main(kill_count=500, seed=0):
    with TemporaryDirectory() as directory, ProjectFixture(Path(directory)) as project:
        kill_counts, killed_supervisors, cutoff = run_soak_test(project, kill_count, Random(seed))
        state_counts = assert_invariants(project, killed_supervisors, cutoff)
    print(f"Kills: {dict(kill_counts)}. Runs: {dict(state_counts)}.")
    print("Nothing ran twice, and every firing is on record.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

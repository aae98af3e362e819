"""Random jobs and incidents, played through the real planner and checked against an oracle."""

import re
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from heapq import heappush
from math import inf
from random import Random

import pytest

from pyscheduler.errors import PyschedError
from pyscheduler.runner import request_runner
from pyscheduler.runner.retention import prune_expired_runs
from tests.support.health_oracle import DAY, HOUR, Execution, JobSpec, Oracle, to_date
from tests.support.monitored_simulation import MonitoredSimulation
from tests.support.stress import SEEDS

START = datetime(2027, 3, 1, 0, 30, tzinfo=UTC).timestamp()
STEP_COUNT = 24
HANG_SECONDS = 3 * DAY
SCENARIO_SEEDS = range(len(SEEDS) * 10 if len(SEEDS) > 2 else 8)  # 2,000 in `make stress`


def generate_clocks(random):
    regions = random.choice([[""], [""], ["eu", "us"], ["eu"]])
    return tuple(
        (region, tuple(random.sample(range(24), random.choice([1, 1, 3])))) for region in regions
    )


def generate_spec(random, upstreams):
    upstream = random.choice(upstreams) if upstreams and random.random() < 0.7 else None
    return JobSpec(
        generate_clocks(random) if not upstream or random.random() < 0.3 else (),
        tuple(random.sample(range(7), 3) if random.random() < 0.2 else range(7)),
        upstream,
        random.choice(["success", "success", "success", "done", "failure"]),
        random.choice([0, 0, 1, 2]),
        random.choice(["wait", "wait", "skip", "allow"]),
        random.choice(["latest", "none", "all"]),
    )


def build_document(specs):
    jobs = {}
    for name, spec in specs.items():
        jobs[name] = {key: getattr(spec, key) for key in ("overlap", "catch_up", "enabled")}
        jobs[name]["retries"] = {"count": spec.retries, "delay": "50m"}
        if spec.upstream:
            jobs[name]["depends_on"] = [{"job": spec.upstream, "on": spec.on}]
        weekdays = ",".join(str(weekday + 1) for weekday in spec.weekdays)
        if clocks := [
            {"cron": f"0 {','.join(map(str, hours))} * * {weekdays}"}
            | ({"params": {"region": region}} if region else {})
            for region, hours in spec.clocks
        ]:
            jobs[name]["schedule"] = {"clocks": clocks}
    return {"keep": "1d", "jobs": jobs}


class Scenario(MonitoredSimulation):
    """Chooses each run's outcome, and tells the oracle what really happened."""

    def __init__(self, directory, seed):
        self.random, self.oracle, self.specs = Random(seed), Oracle(), {}
        for name in "abcd"[: self.random.randint(2, 4)]:
            self.specs[name] = generate_spec(self.random, list(self.specs))
            self.oracle.define_job(name, self.specs[name], START)
        self.failure_rate, self.hang_rate = self.random.choice([0.05, 0.3]), 0.03
        self._requested_entries = set()
        super().__init__(directory, build_document(self.specs), START)

    def restart_dispatcher(self):
        super().restart_dispatcher()
        dispatch_due_runs = self.dispatcher.dispatch_due_runs

        def dispatch_and_record(connection):
            for run in (runs := dispatch_due_runs(connection)):
                self._record_run(run)
            return runs

        self.dispatcher.dispatch_due_runs = dispatch_and_record

    def commit_batch(self):
        self._unstarted_specs = list(self._prepared_batch)

    def _record_run(self, run):
        region = (run.params or {}).get("region", "")
        execution = Execution(
            run.job, run.run_date, run.scheduled_for, region, self.now, self.now, "skipped"
        )
        if match := re.search(r"every firing from here to (.*) UTC", run.reason or ""):
            execution.range_end = datetime.fromisoformat(f"{match[1]}Z").timestamp()
        if run.state == "running":
            is_excused = run.attempt > 1 or (run.job, run.run_date) in self._requested_entries
            assert is_excused or self.oracle.has_upstream_outcome(
                run.job, run.run_date, self.now
            ), f"{run} started without its upstream's outcome"
            is_hung = self.random.random() < self.hang_rate
            execution.finished += HANG_SECONDS if is_hung else self.random.randint(60, 1500)
            execution.state = "failed" if self.random.random() < self.failure_rate else "success"
            execution.will_retry = run.retry_delay is not None
            launch_spec = self._unstarted_specs.pop(0)
            assert launch_spec["job"] == run.job
            heappush(self._completions, (execution.finished, run.id, launch_spec, execution.state))
        self.oracle.executions.append(execution)

    def run_until(self, end):
        self.oracle.mark_definitions_seen(self.now)
        super().run_until(end)

    def perform_random_action(self):
        random, oracle, now = self.random, self.oracle, self.now
        job = random.choice(list(self.specs))
        match random.choice(["run", "hold", "release", "ack", "edit", "prune", None, None]):
            case "run":
                run_date = to_date(now) - timedelta(random.choice([0, 1, 2, 5]))
                with suppress(PyschedError):  # it is running, or is not due on that date
                    self.perform_action("run", job, run_date=run_date)
                    self._requested_entries.add((job, run_date))
            case "hold" if not oracle.is_held(job, now, now):
                seconds = random.choice([None, 3 * HOUR, DAY])
                self.perform_action("hold", job, seconds=seconds)
                oracle.holds.setdefault(job, []).append([now, now + (seconds or inf)])
            case "release":
                self.release_holds()
            case "ack":
                self.perform_action("ack", job)
                oracle.acks[job] = now
            case "edit":
                self._edit_job(job)
            case "prune":
                prune_expired_runs(self.connection, self.store, self.config, now)

    def release_holds(self):
        for job, holds in self.oracle.holds.items():
            if holds[-1][1] > self.now:
                self.perform_action("release", job)
                holds[-1][1] = self.now

    def _edit_job(self, job):
        spec, random = self.specs[job], self.random
        changes = [{"enabled": not spec.enabled}, {"retries": random.randint(0, 2)}]
        changes += [{"clocks": generate_clocks(random)}] * 2 if spec.clocks else []
        self.specs[job] = replace(spec, **random.choice(changes))
        self.oracle.define_job(job, self.specs[job], self.now)
        self.edit_config(build_document(self.specs))

    def check_status(self):
        problems = self.poll_problems()
        if any(problem.kind == "silent" for problem in problems):
            return
        reported_jobs = {
            job for problem in problems for job in (problem.root_job, *problem.affected_jobs)
        }
        for job in self.specs.keys() - reported_jobs:
            reason = self.oracle.find_reason_to_alarm(job, self.now)
            assert not reason, f"{job} is OK at {datetime.fromtimestamp(self.now, UTC)}: {reason}"


@pytest.mark.parametrize("seed", SCENARIO_SEEDS)
def test_status_and_runner_agree_with_oracle(tmp_path, monkeypatch, seed):
    # The simulated daemon starts requested runs.
    monkeypatch.setattr(request_runner, "ensure_request_started", lambda *_: False)
    with closing(Scenario(tmp_path, seed)) as scenario:
        random = scenario.random
        scenario.run_until(START + 1)
        for _ in range(STEP_COUNT):
            scenario.perform_random_action()
            end = scenario.now + random.uniform(1, 7 * HOUR)
            if random.random() < 0.1:
                scenario.simulate_outage_until(end + random.choice([0, DAY, 4 * DAY]))
            else:
                scenario.run_until(end)
            scenario.check_status()
        # Let every queue drain.
        last_firing, scenario.hang_rate = scenario.now, 0
        scenario.release_holds()
        finish_times = [execution.finished for execution in scenario.oracle.executions]
        scenario.run_until(max([scenario.now, *finish_times]) + DAY + 6 * HOUR)
        scenario.check_status()
        assert list(scenario.oracle.iter_dropped_firings(last_firing)) == []

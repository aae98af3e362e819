"""A model of what really ran and what was due, which shares no logic with pysched.

All times are in UTC, and all firings are on the hour.
"""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from math import inf

HOUR, DAY = 3600, 86400
GRACE_SECONDS = 180  # the default grace, and a margin


@dataclass(frozen=True)
class JobSpec:
    clocks: tuple[tuple[str, tuple[int, ...]], ...] = ()  # (region or "", hours)
    weekdays: tuple[int, ...] = tuple(range(7))  # 0 is Monday
    upstream: str | None = None
    on: str = "success"
    retries: int = 0
    overlap: str = "wait"
    catch_up: str = "latest"
    enabled: bool = True

    def iter_firings(self, start, end):
        """Yield `(firing, region)` for each firing in `(start, end]`."""
        for firing in range(int(start) // HOUR * HOUR + HOUR, int(end) + 1, HOUR):
            time = datetime.fromtimestamp(firing, UTC)
            if self.enabled and time.weekday() in self.weekdays:
                yield from ((firing, region) for region, hours in self.clocks if time.hour in hours)


@dataclass
class Execution:
    job: str
    run_date: date
    firing: float | None
    region: str
    started: float
    finished: float
    state: str  # success, failed or skipped
    will_retry: bool = False
    range_end: float | None = None  # a skip may state that it covers the firings up to this time


@dataclass
class Definition:
    spec: JobSpec
    seen_at: float = inf  # by a runner
    replaced_at: float = inf


def to_date(instant):
    return datetime.fromtimestamp(instant, UTC).date()


@dataclass
class Oracle:
    definitions: dict[str, list[Definition]] = field(default_factory=dict)
    executions: list[Execution] = field(default_factory=list)
    holds: dict[str, list[list[float]]] = field(default_factory=dict)  # [start, end]
    acks: dict[str, float] = field(default_factory=dict)

    def get_spec(self, job):
        return self.definitions[job][-1].spec

    def define_job(self, job, spec, now):
        if history := self.definitions.setdefault(job, []):
            history[-1].replaced_at = now
        history.append(Definition(spec))

    def mark_definitions_seen(self, now):
        for history in self.definitions.values():
            history[-1].seen_at = min(history[-1].seen_at, now)

    def get_executions(self, job):
        return [execution for execution in self.executions if execution.job == job]

    def get_chain(self, job):
        """Return `job` and its transitive upstreams."""
        upstream = self.get_spec(job).upstream
        return [job, *(self.get_chain(upstream) if upstream else ())]

    def is_held(self, job, start, end):
        return any(first <= end and last >= start for first, last in self.holds.get(job, ()))

    def is_acknowledged(self, job, since, now):
        """An `ack` covers what preceded it, and repeats for up to a day."""
        ack_time = self.acks.get(job, -inf)
        return ack_time >= since or now < ack_time + DAY

    def find_open_failures(self, job, now):
        spec, executions = self.get_spec(job), self.get_executions(job)
        regions = {region for region, _ in spec.clocks} or {""}
        finished = [execution for execution in executions if execution.finished <= now]
        return [
            failure
            for failure in finished
            if failure.state == "failed"
            and not failure.will_retry
            and spec.enabled
            and failure.region in regions
            and not any(
                later.state == "success"
                and later.started >= failure.started
                and later.region == failure.region
                and later.run_date >= failure.run_date
                for later in finished
            )
        ]

    def find_reason_to_alarm(self, job, now):
        """Return why `job` must be part of a problem at `now`, or None."""
        if self.is_held(job, now, now):
            return None
        for failure in self.find_open_failures(job, now):
            if not self.is_acknowledged(job, failure.finished, now):
                return f"{failure} has not ended"
        for due_at in self._iter_overdue_times(job, now):
            if not any(self.is_acknowledged(name, due_at, now) for name in self.get_chain(job)):
                return f"it has been overdue since {datetime.fromtimestamp(due_at, UTC)}"
        return None

    def _iter_overdue_times(self, job, now):
        definition, executions = self.definitions[job][-1], self.get_executions(job)
        spec = definition.spec
        running = [execution for execution in executions if execution.finished > now]
        if running and spec.overlap != "allow":  # its firings wait, but not for ever
            displaced = dict(spec.iter_firings(max(running[0].started, definition.seen_at), now))
            is_usual = any(
                run.state == "success" and run.started + DAY < run.finished <= now
                for run in executions
            )
            if len(displaced) > 3 and now > running[0].started + DAY and not is_usual:
                yield running[0].started
            return
        for due_at, run_date, region in self._iter_latest_due(job, definition, now):
            is_done = any(
                execution.region == region
                and execution.run_date >= run_date
                and (execution.started >= due_at or not spec.clocks)
                for execution in executions
            )
            if not is_done and not self.is_held(job, due_at, now):
                yield due_at

    def _iter_latest_due(self, job, definition, now):
        """Yield `(time, run_date, region)` for the job's latest entries that could have started."""
        spec, end = definition.spec, now - GRACE_SECONDS
        if definition.seen_at > now or not spec.enabled:
            return
        if not spec.upstream:
            firings = {
                region: firing for firing, region in spec.iter_firings(definition.seen_at, end)
            }
            yield from ((firing, to_date(firing), region) for region, firing in firings.items())
        elif not spec.clocks and spec.on == "success":
            release_time = self._find_release_time(spec.upstream, to_date(now))
            if definition.seen_at < release_time < end:
                yield release_time, to_date(now), ""

    def _find_release_time(self, upstream, run_date):
        """Return when the last firings of `run_date` had all succeeded, or inf."""
        definition = self.definitions[upstream][-1]
        midnight = datetime(run_date.year, run_date.month, run_date.day, tzinfo=UTC).timestamp()
        firings = definition.spec.iter_firings(midnight - 1, midnight + DAY - 1)
        finish_times = []
        for region, firing in {region: firing for firing, region in firings}.items():
            attempts = [
                execution
                for execution in self.get_executions(upstream)
                if (execution.firing, execution.region) == (firing, region)
            ]
            has_succeeded = len(attempts) == 1 and attempts[0].state == "success"
            finish_times.append(attempts[0].finished if has_succeeded else inf)
        return max(finish_times, default=inf)

    def has_upstream_outcome(self, job, run_date, now):
        """Return whether the upstream of `job` really had the outcome that `job` requires."""
        spec = self.get_spec(job)
        if not spec.upstream:
            return True
        states = {"success": ["success"], "failure": ["failed"], "done": ["success", "failed"]}
        runs = [run for run in self.get_executions(spec.upstream) if run.run_date <= run_date]
        chain = map(self.get_spec, self.get_chain(spec.upstream))
        is_conditional = any(link.upstream and link.on == "failure" for link in chain)
        if spec.on == "done" and is_conditional and all(run.run_date < run_date for run in runs):
            return True  # a failure handler that is not needed counts as done
        # An upstream that is not due on the date counts by its latest run date.
        root_spec = self.get_spec(next(self._iter_scheduled(spec.upstream)))
        is_due = root_spec.enabled and run_date.weekday() in root_spec.weekdays
        required_date = run_date
        if not is_due and spec.on != "failure":
            # A manual run for a day off counts once it has started before `now`.
            required_date = max(
                (
                    run.run_date
                    for run in runs
                    if run.run_date.weekday() in root_spec.weekdays or run.started < now
                ),
                default=None,
            )
        return any(
            run.run_date == required_date and run.state in states[spec.on] and run.finished <= now
            for run in runs
        )

    def _iter_scheduled(self, job):
        return (name for name in self.get_chain(job) if self.get_spec(name).clocks)

    def iter_dropped_firings(self, end):
        """Yield the firings up to `end` with no run, no recorded skip and no hold."""
        for job, history in self.definitions.items():
            recorded = {(run.firing, run.region) for run in self.get_executions(job)}
            skipped_ranges = [
                (run.firing, run.range_end) for run in self.get_executions(job) if run.range_end
            ]
            for definition in history:
                spec, last = definition.spec, min(definition.replaced_at, end)
                for firing, region in spec.iter_firings(min(definition.seen_at, last), last):
                    if (firing, region) in recorded or self.is_held(job, firing, firing):
                        continue
                    if any(start < firing <= end for start, end in skipped_ranges):
                        continue
                    if not spec.upstream or self._was_released(spec, firing):
                        yield job, datetime.fromtimestamp(firing, UTC), region

    def _was_released(self, spec, firing):
        """A firing may rightly stay blocked, unless every upstream firing of its date succeeded."""
        run_date, history = to_date(firing), self.definitions[spec.upstream]
        runs = [run for run in self.get_executions(spec.upstream) if run.run_date == run_date]
        midnight = firing - firing % DAY
        upstream_firings = set(history[0].spec.iter_firings(midnight - 1, midnight + DAY - 1))
        return (
            spec.on != "failure"
            and len(history) == 1
            and upstream_firings <= {(run.firing, run.region) for run in runs}
            and not self.holds.get(spec.upstream)
            and history[0].seen_at < midnight
            and bool(runs)
            and all(run.state == "success" for run in runs)
            and self._find_release_time(spec.upstream, run_date) < inf
        )

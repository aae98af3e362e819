"""CPU time of each clock type, and of a one-week forecast compared with other cron libraries."""

import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from benchmarks.results import HEADER, Reference, Row, format_row
from pyscheduler.schedule import filters
from pyscheduler.schedule.clocks import Clock, Cron, Dates, Every, OnCalendar, RRule
from pyscheduler.schedule.schedule import Schedule

JOB_COUNT = 2000
ZONES = ["UTC", "Europe/Berlin", "America/New_York", "Asia/Kolkata", "Australia/Sydney"]
START = datetime(2027, 3, 10, tzinfo=UTC)  # the week includes a DST transition in New York
END = START + timedelta(days=7)

type Jobs = list[tuple[str, str]]  # cron expression, time zone
type FiringIterator = Callable[[str, datetime], Iterator[datetime]]


def _measure_cpu_ms(operation: Callable[[], object]) -> float:
    start_time = time.process_time()
    operation()
    return (time.process_time() - start_time) * 1000


def _clear_caches() -> None:
    for name, module in list(sys.modules.items()):
        if name.startswith("pyscheduler."):
            for member in vars(module).values():
                if hasattr(member, "cache_clear"):
                    member.cache_clear()


def _measure_cold_ms(operation: Callable[[], object], repeats: int = 9) -> float:
    """Return the minimum CPU time of `repeats` calls of `operation`, each with empty caches."""
    best = float("inf")
    for _ in range(repeats):
        _clear_caches()
        best = min(best, _measure_cpu_ms(operation))
    return best


def _measure_week_ms(build_clock: Callable[[], Clock]) -> float:
    window = START.timestamp(), END.timestamp()
    return _measure_cold_ms(
        lambda: Schedule(build_clock(), timezone="America/New_York").between(*window)
    )


def _iter_clock_rows() -> Iterator[Row]:
    hours = [(START + timedelta(hours=n)) for n in range(1, 169)]
    for kind, build_clock in {
        "cron": lambda: Cron("0 * * * *"),
        "every": lambda: Every("1h"),
        "rrule": lambda: RRule("FREQ=HOURLY"),
        "dates": lambda: Dates(hours),
        "on_calendar": lambda: OnCalendar("hourly"),
    }.items():
        yield Row(f"build an hourly `{kind}` and list a week", _measure_week_ms(build_clock), "ms")
    for kind, rule in ((Every, "1m"), (RRule, "FREQ=MINUTELY")):
        old, new = (
            _measure_week_ms(lambda kind=kind, rule=rule, start=start: kind(rule, start=start))
            for start in ("2017-03-01", "2027-03-01")
        )
        label = f"a week of a minutely `{kind.__name__.lower()}` started ten years ago"
        yield Row(label, old, "ms", "about 1x", Reference("started this month", new))
    for label, rejecting_filters in {
        "every day": [filters.is_weekday, filters.is_weekend],
        "every time": [filters.AtTime("09:00:30")],
    }.items():
        search_ms = _measure_cold_ms(
            lambda rejecting_filters=rejecting_filters: Schedule(
                "* * * * *", timezone="Europe/Berlin", filters=rejecting_filters
            ).next(1, START)
        )
        yield Row(f"next firing when filters reject {label}", search_ms, "ms", "immediate")


def _generate_expression(rng: random.Random) -> str:
    """Return a random cron expression: mostly hourly or daily, from five-minutely to monthly."""
    minute, hour = rng.randrange(60), rng.randrange(24)
    weights = {
        f"{minute % 5}-59/{rng.choice([5, 10, 15, 30])} {hour % 9}-{15 + minute % 9} * * *": 10,
        f"{minute} * * * *": 3,
        f"{minute} {hour % 6}-23/{rng.choice([1, 2, 3, 4, 6])} * * *": 22,
        f"{minute} {hour} * * *": 35,
        f"{minute} {hour} * * 1-5": 15,
        f"{minute} {hour} * * {rng.randrange(7)}": 10,
        f"{minute} {hour} {rng.randint(1, 28)} * *": 5,
    }
    return rng.choices(list(weights), list(weights.values()))[0]


def _generate_jobs(distinct_count: int) -> Jobs:
    rng = random.Random(1)
    expressions: dict[str, None] = {}
    while len(expressions) < distinct_count:
        expressions[_generate_expression(rng)] = None
    pool = list(expressions)
    return [(pool[n % distinct_count], rng.choice(ZONES)) for n in range(JOB_COUNT)]


def _generate_daily_jobs() -> Jobs:
    """Return jobs with few firings each, so that the per-job overhead dominates."""
    return [
        (f"{n % 60} {n // 60 % 24} * * {'*' if n < 1440 else '1-5'}", ZONES[n % len(ZONES)])
        for n in range(JOB_COUNT)
    ]


def _print_first_forecast_time(config: Path) -> None:
    """Print the forecast's CPU time and entry count. Run in a new process, for cold caches."""
    from pyscheduler.config import load_config
    from pyscheduler.schedule.forecast import forecast

    loaded, entries = load_config(config), []
    print(_measure_cpu_ms(lambda: entries.append(forecast(loaded, START, END))), len(entries[0]))


def _measure_forecast(jobs: Jobs) -> tuple[float, int]:
    lines = [
        f'  job{n}: {{command: "true", schedule: "{expression}", timezone: {zone}}}\n'
        for n, (expression, zone) in enumerate(jobs)
    ]
    with tempfile.TemporaryDirectory() as directory:
        config = Path(directory, "scheduler.yaml")
        config.write_text("jobs:\n" + "".join(lines))
        command = [sys.executable, "-m", "benchmarks.clocks", str(config)]
        runs = [subprocess.check_output(command, cwd=Path(__file__).parents[1]) for _ in range(5)]
    return min((float(run.split()[0]), int(run.split()[1])) for run in runs)


def _count_firings(jobs: Jobs, iter_firings: FiringIterator) -> int:
    count = 0
    for expression, zone in jobs:
        end = END.astimezone(ZoneInfo(zone))
        naive_end = end.replace(tzinfo=None)
        for firing in iter_firings(expression, START.astimezone(end.tzinfo)):
            if firing > (end if firing.tzinfo else naive_end):
                break
            count += 1
    return count


def _load_reference_libraries() -> dict[str, tuple[FiringIterator, str]]:
    import croniter
    import croniter_rs
    from cronsim import CronSim

    def adapt_library(library: type) -> FiringIterator:
        def iter_firings(expression: str, start: datetime) -> Iterator[datetime]:
            iterator = library(expression, start)
            while True:
                yield iterator.get_next(datetime)

        return iter_firings

    return {
        "croniter": (adapt_library(croniter.croniter), "1/20"),
        "cronsim": (CronSim, "1/20"),
        "croniter-rs": (adapt_library(croniter_rs.croniter), "1/2"),
    }


def _iter_forecast_rows() -> Iterator[Row]:
    for label, jobs in {
        "50 expressions": _generate_jobs(50),
        "all different": _generate_jobs(JOB_COUNT),
        "all different and daily": _generate_daily_jobs(),
    }.items():
        pysched_ms, entry_count = _measure_forecast(jobs)
        description = (
            f"`forecast()`, {JOB_COUNT:,} cron jobs, 7 days, {label} ({entry_count:,} entries)"
        )
        for name, (iter_firings, target) in _load_reference_libraries().items():
            start_time = time.process_time()
            count = _count_firings(jobs, iter_firings)
            reference_ms = (time.process_time() - start_time) * 1000
            # The libraries differ slightly at DST transitions, and croniter-rs ignores time zones.
            if abs(count - entry_count) > entry_count / 50:
                raise AssertionError(
                    f"{name} found {count:,} firings; expected about {entry_count:,}"
                )
            yield Row(description, pysched_ms, "ms", target, Reference(name, reference_ms))


def run_benchmarks() -> list[Row]:
    return [*_iter_clock_rows(), *_iter_forecast_rows()]


if __name__ == "__main__":
    if sys.argv[1:]:
        _print_first_forecast_time(Path(sys.argv[1]))
    else:
        print(HEADER, *map(format_row, run_benchmarks()), sep="\n")

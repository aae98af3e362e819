"""The views in a real pty: keys on the large data, and a year of a minutely job's history."""

import time
from collections.abc import Iterator
from random import Random
from statistics import median, quantiles

from benchmarks.datasets import LARGE, Dataset
from benchmarks.results import Row
from benchmarks.timeline import start_tui
from pyscheduler.config import load_config
from pyscheduler.schedule.timeutils.durations import DAY, MINUTE
from pyscheduler.store.logs import LogWriter
from pyscheduler.store.write_connection import open_for_writing, write_transaction
from tests.support.pty_driver import InputResponse, PtyApp

_YEAR = Dataset("minutely-year", 1)
_YEAR_END = 1_798_761_600  # 2027-01-01T00:00Z
_LOG_LINE_COUNT = 50_000
_READY_TEXT = "running  ‖ replay"
_CURSOR_KEYS = ["down"] * 10 + ["up"] * 10
_INSERT_RUN = """
    INSERT INTO runs (job, state, started_at, finished_at, cpu_seconds, peak_memory, log, source)
    VALUES ('poll', ?, ?, ?, ?, ?, ?, 'exec')
"""


def run_benchmarks() -> Iterator[Row]:
    yield from _measure_year()
    yield from _measure_large()


def _create_year_store() -> None:
    if _YEAR.store_path.exists():
        return
    _YEAR.config_path.parent.mkdir(parents=True, exist_ok=True)
    _YEAR.config_path.write_text('jobs: {poll: {schedule: "* * * * *", external: true}}')
    random, rows = Random(1), []
    for start in range(_YEAR_END - 365 * DAY, _YEAR_END, MINUTE):
        is_last = start == _YEAR_END - MINUTE
        state = "failed" if is_last or random.random() < 0.001 else "success"
        duration = random.uniform(10, 20)
        rows.append((state, start, start + duration, duration / 2, 2**27, f"{state}.log"))
    with open_for_writing(_YEAR.store_path) as connection, write_transaction(connection):
        connection.executemany(_INSERT_RUN, rows)
    for state in ("success", "failed"):
        log = LogWriter(_YEAR.store_path, f"{state}.log")
        for index in range(_LOG_LINE_COUNT):
            log.write(f"2027-01-01 00:00:00 INFO copied batch {index} of the orders\n".encode())
        log.write(f"result: {state}\n".encode())
        log.close()


def _measure_year() -> Iterator[Row]:
    _create_year_store()
    with start_tui(_YEAR, "--now", "2027-01-01T00:00Z") as app:
        app.wait_for("replay")
        app.measure_idle(1)
        open_seconds = []
        for _ in range(7):
            open_seconds.append(app.measure_input_latency("i", "p95"))
            app.measure_idle(0.2)
            app.press("backspace")
        yield Row(
            "open a year of a minutely job's history", 1000 * median(open_seconds), "ms", "150 ms"
        )
        app.press("i", quiet=0.5)
        other_keys = ["pagedown", "left", "left", "[", "right", "]", "G", "g", "m"]
        yield from _measure_keys(app, "a year's history", other_keys)
        app.press("enter", quiet=0.5)
        label = f"compare two logs of {_LOG_LINE_COUNT:,} lines"
        yield Row(label, 1000 * app.measure_input_latency("D", "+1 new"), "ms")
        yield from _measure_keys(app, "log diff", ["pageup", "g", "n"], has_cursor=False)


def _measure_large() -> Iterator[Row]:
    LARGE.update_store()
    graph = load_config(LARGE.config_path).graph
    deepest_job = max(graph.rank, key=lambda name: len(graph.get_upstream_closure([name])))
    with start_tui(LARGE, "--now", "now", "--job", deepest_job) as app:
        app.wait_for(_READY_TEXT, 60)
        for key, name in (("i", "history"), ("c", "critical path")):
            app.press(key, quiet=0.3)
            yield from _measure_keys(app, f"{name}, large", ["g", "G", "backspace", key])
            app.press("backspace")
        for key, name, text in (
            ("I", "slowing jobs", "No job is getting"),
            ("W", "idle windows", "CONFLICTS"),
        ):
            start_time = time.perf_counter()
            app.send(key)
            app.wait_for(text, 60)
            yield Row(f"{name} of all jobs, large", time.perf_counter() - start_time, "s")
            app.press("backspace")
            app.press(key)
            delays = [
                app.measure_input_latency(*pair)
                for pair in [("?", "Keys"), ("?", "computing")] * 15
            ]
            yield Row(
                f"key while {name} are computed, median", 1000 * median(delays), "ms", "30 ms"
            )
            app.wait_for("computing")  # the emulated screen may still show the first result
            app.wait_for(text, 60)
            if key == "W":
                yield from _measure_keys(app, f"{name}, large", ["right", "left"])
            app.press("backspace")


def _measure_keys(
    app: PtyApp, name: str, other_keys: list[str], *, has_cursor: bool = True
) -> Iterator[Row]:
    cursor_responses: list[InputResponse] = []
    other_responses: list[InputResponse] = []
    for _ in range(4):
        cursor_responses += (app.press(key, 0.03, 0.1) for key in _CURSOR_KEYS)
        other_responses += (app.press(key, 0.03, 0.3) for key in other_keys)
    times = [response.first_byte for response in cursor_responses + other_responses]
    p99_seconds = quantiles(filter(None, times), n=100, method="inclusive")[-1]
    yield Row(f"key in {name}, 99th percentile", 1000 * p99_seconds, "ms", "30 ms")
    max_size = max(response.size for response in cursor_responses)
    action, target = ("move the cursor", "3,000 B") if has_cursor else ("scroll", "")
    yield Row(f"bytes to {action} in {name}, worst", max_size, "B", target)

"""The timeline in a real pty, compared with an empty Textual app."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median, quantiles

from benchmarks.datasets import DATA_DIRECTORY, LARGE, SMALL, Dataset
from benchmarks.results import Reference, Row
from tests.support.pty_driver import InputResponse, PtyApp

PYSCHED = str(Path(sys.executable).with_name("pysched"))
_EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self):
        yield Static("Hello")
Empty().run()
"""
_TABLE_APP = """
from textual.app import App
from textual.widgets import DataTable
class Table(App):
    def compose(self):
        yield DataTable(cursor_type="row")
    def on_mount(self):
        table = self.query_one(DataTable)
        table.add_columns("JOB", "NEXT", "BARS")
        table.add_rows((f"job-{n}", "12:00", ("▇▇  ░░ " * 60)[n % 7 :]) for n in range(2000))
Table().run()
"""
_START_COUNT = 9
COUNTS_COMPLETE_TEXT = "running  ● live"  # an ellipsis separates the two until counting ends
_ISOLATED_ENV = {
    "HOME": str(DATA_DIRECTORY.absolute()),
    **{name: None for name in os.environ if "XDG_" in name},
}
# Sent at every zoom level, on rows and times not yet rendered.
# Each key must redraw something, or a later background redraw is timed as its response.
_KEY_SEQUENCES = {
    "move the cursor": ["down"] * 8 + ["up"] * 4,
    "step to another bar": ["left"] * 3 + ["right"] * 3,
    "page": ["pagedown"] * 3,
    "scroll": ["down"] * 6,
    "pan": ["H", "H", "L", "L", "L", "n"],
    "drill and go back": ["!", "d", "escape", "v", "escape", "n"],
    "what-if": ["!", "w", *["right"] * 5, "left", "f", "escape", "n"],
    "open a page": ["enter", "escape", "u", "escape", "?", "escape"],
    "filter": ["/", "e", "t", "l", "escape"],
    "sort": ["s"] * 4,
    "zoom": ["-"],
}


def run_benchmarks() -> Iterator[Row]:
    for dataset in (LARGE, SMALL):
        dataset.update_store()
    size = f"{LARGE.job_count:,} jobs, {LARGE.count_runs() / 1e6:.1f}M runs"
    yield from _measure_first_paint(size)
    yield from _measure_idle()
    yield from _measure_key_latency()


def measure_empty_app_start() -> float:
    with _start_python_app(_EMPTY_APP) as app:
        return 1000 * app.measure_time_to_output("Hello")


def _start_python_app(source: str) -> PtyApp:
    return PtyApp([sys.executable, "-c", source], env=_ISOLATED_ENV)


def start_tui(dataset: Dataset, *options: str) -> PtyApp:
    return PtyApp([PYSCHED, "tui", "-c", str(dataset.config_path), *options], env=_ISOLATED_ENV)


def _measure_first_paint(size: str) -> Iterator[Row]:
    empty, large, small, counts_complete = [], [], [], []
    for _ in range(_START_COUNT):
        empty.append(measure_empty_app_start())
        with start_tui(SMALL) as app:
            small.append(1000 * app.measure_time_to_output("▇"))
        with start_tui(LARGE) as app:
            large.append(1000 * app.measure_time_to_output("▇"))
            counts_complete.append(1000 * app.wait_for(COUNTS_COMPLETE_TEXT) - large[-1])
    reference = Reference("empty Textual app", median(empty))
    yield Row(f"first paint, {size}", median(large), "ms", "at most 1.5x", reference)
    yield Row("first paint, 10 jobs", median(small), "ms", "at most 1.5x", reference)
    yield Row(
        "the problems line over all jobs, after first paint",
        median(counts_complete),
        "ms",
        "500 ms",
    )


def _measure_idle() -> Iterator[Row]:
    with _start_python_app(_EMPTY_APP) as app:
        app.wait_for("Hello")
        empty_memory = app.rss_mb
    LARGE.update_store()
    with start_tui(LARGE) as app:
        app.wait_for(COUNTS_COMPLETE_TEXT)
        app.measure_idle(2)
        idle = app.measure_idle(60)  # a full minute, since most updates occur on the minute
        yield Row("idle output, large", idle.bytes_per_second, "B/s", "300 B/s")
        yield Row("idle CPU, large", idle.cpu_percent, "% of a core", "1%")
        yield Row(
            "memory, large",
            app.rss_mb,
            "MB",
            "at most 2.5x",
            Reference("empty Textual app", empty_memory),
        )
        app.press("/arrival\r")
        delays = []
        for index in range(8):
            name = f"arrival-{os.getpid()}-{index}"
            app.measure_idle(0.3 + index / 8)
            start_time = time.perf_counter()
            subprocess.run(
                [PYSCHED, "exec", "--store", LARGE.store_path, name, "--", "true"], check=True
            )
            delays.append(1000 * (app.started + app.wait_for(name) - start_time))
        yield Row("a new run reaches the screen, worst of 8", max(delays), "ms", "1,500 ms")


def _measure_key_latency() -> Iterator[Row]:
    LARGE.update_store()
    responses: dict[str, list[InputResponse]] = {action: [] for action in _KEY_SEQUENCES}
    # Freeze the clock so that a header update is not measured as the response to a key.
    with start_tui(LARGE, "--now", "now") as app:
        app.wait_for("running  ‖ replay")
        app.press("+" * 13)
        for _ in range(14):
            for action, keys in _KEY_SEQUENCES.items():
                if action == "scroll":
                    app.press("j" * 40)
                responses[action] += [
                    response for key in keys if (response := app.press(key)).first_byte
                ]
    with _start_python_app(_TABLE_APP) as table:
        table.wait_for("job-1")
        table.press("\x1b[B" * 50, quiet=0.5)
        references = {
            "scroll": median(table.press("down").last_byte for _ in range(30)),
            "pan": median(table.press("right").last_byte for _ in range(30)),
        }
    for action, action_responses in responses.items():
        reference = (
            Reference("DataTable", 1000 * references[action]) if action in references else None
        )
        target = "half a DataTable's" if reference else ""
        median_ms = 1000 * median(response.last_byte for response in action_responses)
        yield Row(f"key: {action}, median", median_ms, "ms", target, reference)
    all_responses = [
        response for action_responses in responses.values() for response in action_responses
    ]
    for action, times in (
        ("painted", [response.first_byte for response in all_responses]),
        (
            "including past firings with no run",
            [response.last_byte for response in all_responses],
        ),
    ):
        p99_ms = 1000 * quantiles(times, n=100, method="inclusive")[-1]
        label = f"any of {len(all_responses)} keys at any zoom, 99th percentile, {action}"
        yield Row(label, p99_ms, "ms", "50 ms" if action == "painted" else "")
    yield Row(
        "the slowest key, painted",
        1000 * max(response.first_byte for response in all_responses),
        "ms",
        "50 ms",
    )
    sizes = [response.size for response in responses["move the cursor"]]
    yield Row("bytes to move the cursor, median", median(sizes), "B", "3,000 B")

"""`TENFOLD` compared with `LARGE`. The `TENFOLD` store needs 5 GB and is slow to build."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from random import Random
from statistics import mean, median, quantiles

from benchmarks.datasets import LARGE, TENFOLD, Dataset
from benchmarks.reports import measure_command_ms
from benchmarks.results import Reference, Row
from benchmarks.timeline import COUNTS_COMPLETE_TEXT, start_tui
from tests.support.pty_driver import PtyApp

_REPEATS = 3
# Each key leads to a view not yet rendered. Both datasets begin with the same jobs.
_KEY_SEQUENCES = {
    "move the cursor": [*["down"] * 30, "pagedown", *["up"] * 30, "pagedown"] * 3,
    "page": ["pagedown"] * 50,
    "pan": (["H"] * 30 + ["n", "pageup"]) * 5,
    "zoom": [*"-----", "pageup", *"+++++", "pageup"] * 12,
}
_LIVE_KEY_COUNT = 1000
# The control, a copy of `LARGE`, measures noise. It has its own store to avoid shared caching.
_COMPARED_DATASETS = TENFOLD, LARGE, replace(LARGE, name="control")
_RANDOM = Random(1)


def run_benchmarks() -> Iterator[Row]:
    large, tenfold = (dict(_measure_costs(dataset)) for dataset in (LARGE, TENFOLD))
    for label, cost in tenfold.items():
        unit = "MB" if label == "memory" else "ms"
        yield Row(f"tenfold: {label}", cost, unit, "at most 10x", Reference("large", large[label]))
    yield from _measure_replay("now", _KEY_SEQUENCES)
    # Replay one hour past the last recorded run, to simulate an outage.
    yield from _measure_replay(
        "+1h", {"move the cursor in an outage": _KEY_SEQUENCES["move the cursor"]}
    )
    yield from _measure_live_scrolling()


def _measure_costs(dataset: Dataset) -> Iterator[tuple[str, float]]:
    for _ in range(2):  # the first build takes so long that the store is stale when it ends
        dataset.update_store()
    paint_times, problem_times = [], []
    for _ in range(_REPEATS):
        with start_tui(dataset) as app:
            paint_times.append(1000 * app.measure_time_to_output("▇"))
            problem_times.append(1000 * app.wait_for(COUNTS_COMPLETE_TEXT, timeout=60))
            memory = app.rss_mb
    yield "first paint", median(paint_times)
    yield "the problems line, from the start", median(problem_times)
    yield "memory", memory
    for command in ("status", "forecast --to +1h"):
        yield (
            f"`{command}`",
            median(measure_command_ms(command, dataset)[1] for _ in range(_REPEATS)),
        )


def _measure_replay(now: str, key_sequences: dict[str, list[str]]) -> Iterator[Row]:
    for dataset in _COMPARED_DATASETS * 2:  # the other stores become stale while one is built
        dataset.update_store()
    with ExitStack() as stack:
        apps = [
            stack.enter_context(start_tui(dataset, "--now", now)) for dataset in _COMPARED_DATASETS
        ]
        for app in apps:
            app.wait_for("‖ replay")
            app.read_until_quiet(quiet=3, timeout=60)
        for label, keys in key_sequences.items():
            rounds = [_measure_interleaved(apps, partial(_measure_first_byte, key)) for key in keys]
            yield from _iter_comparison_rows(label, rounds, median)


def _measure_live_scrolling() -> Iterator[Row]:
    """Measure scrolling as runs are recorded, when a key may wait for a poll and its updates."""
    with ExitStack() as stack:
        recorders = [
            stack.enter_context(dataset.open_recorder(600)) for dataset in _COMPARED_DATASETS
        ]
        apps = [stack.enter_context(start_tui(dataset)) for dataset in _COMPARED_DATASETS]
        for app in apps:
            app.wait_for(COUNTS_COMPLETE_TEXT, timeout=60)
        rounds = []
        for row in range(2, _LIVE_KEY_COUNT + 2):
            for record in recorders:
                record()
            rounds.append(_measure_interleaved(apps, partial(_measure_cursor_move, row)))
    yield from _iter_comparison_rows("scroll while jobs run", rounds, median)
    yield from _iter_comparison_rows("scroll while jobs run, mean", rounds, mean)
    yield from _iter_comparison_rows("scroll while jobs run, 99th percentile", rounds, _compute_p99)


def _measure_first_byte(key: str, app: PtyApp) -> float:
    return app.press(key).first_byte


def _measure_cursor_move(row: int, app: PtyApp) -> float:
    """Return the seconds until the cursor is on `row`.

    Clock and run updates also redraw the screen, so the first byte may be unrelated to the key.
    """
    pause = _RANDOM.uniform(0.02, 0.08)  # spreads key presses across the poll interval
    app.read_until_quiet(quiet=pause, timeout=pause)
    return app.measure_input_latency("down", f" · {row}/")


def _measure_interleaved(
    apps: Sequence[PtyApp], measure_app: Callable[[PtyApp], float]
) -> list[float]:
    """Measure every app in random order, since machine speed drifts by more than they differ."""
    elapsed_ms = {app: 1000 * measure_app(app) for app in _RANDOM.sample(apps, len(apps))}
    return [elapsed_ms[app] for app in apps]


def _iter_comparison_rows(
    label: str, rounds: list[list[float]], aggregate: Callable[[Sequence[float]], float]
) -> Iterator[Row]:
    tenfold, large, control = map(aggregate, zip(*rounds, strict=True))
    yield Row(f"tenfold: {label}", tenfold, "ms", "no slower", Reference("large", large))
    yield Row(f"control: {label}", control, "ms", reference=Reference("large", large))


def _compute_p99(times: Sequence[float]) -> float:
    return quantiles(times, n=100, method="inclusive")[-1]

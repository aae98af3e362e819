"""Memory after a simulated day of polling, and lag of key repeat over a slow link."""

import asyncio
import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.datasets import DAY, LARGE
from benchmarks.results import Reference, Row
from benchmarks.timeline import start_tui
from pyscheduler.monitoring.live_monitor import LiveMonitor
from pyscheduler.tui.session import Session
from pyscheduler.workspace.workspace import Workspace
from tests.support.slow_link import SlowLink

_POLL_INTERVAL_SECONDS = 10  # in simulated time


def run_benchmarks() -> Iterator[Row]:
    LARGE.update_store()
    with start_tui(LARGE) as app:
        app.resize(80, 24)
        app.wait_for("q quit")
        link = SlowLink(app, 64_000 / 8)
        link.drain_backlog()
        link.hold_key("down", 10)
        lag_ms = 1000 * link.drain_backlog()
    yield Row("lag after holding a key for 10 s at 64 kbit/s, 80x24", lag_ms, "ms")
    with ProcessPoolExecutor(1) as pool:  # generating the dataset has inflated this process's RSS
        hourly_rss = pool.submit(_simulate_day_of_polling).result()
    yield Row(
        "memory after a day of polling",
        hourly_rss[-1],
        "MB",
        "flat",
        Reference("after 6 hours", hourly_rss[5]),
    )


def _simulate_day_of_polling() -> list[float]:
    return asyncio.run(_measure_hourly_memory())


async def _measure_hourly_memory() -> list[float]:
    """Return the RSS in MB after each simulated hour.

    The clock starts one day in the past, so stored runs become visible as it advances.
    """
    now = time.time() - DAY
    live_monitor = LiveMonitor(Workspace(str(LARGE.config_path)), clock=lambda: now)
    session, hourly_rss = Session(live_monitor), []
    render_frame = partial(session.render_frame, [], 160, 48)
    for _ in range(24):
        for _ in range(3600 // _POLL_INTERVAL_SECONDS):
            now += _POLL_INTERVAL_SECONDS
            await live_monitor.poll_changes()
            while (await live_monitor.run_on_store_thread(render_frame)).has_pending_work:
                while not await live_monitor.run_on_store_thread(session.run_background_step):
                    pass
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        hourly_rss.append(pages * os.sysconf("SC_PAGE_SIZE") / 2**20)
    await live_monitor.close()
    return hourly_rss

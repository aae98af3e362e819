"""Write the screenshots and the animation in this directory, from the demo at a fixed time."""

import asyncio
import os
import tempfile
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from rich.segment import Segment
from svg import Screen, render_animation, render_screenshot
from textual.strip import Strip

from pyscheduler.demo.simulator import DemoSimulator
from pyscheduler.monitoring.live_monitor import LiveMonitor
from pyscheduler.store.tables.heartbeats import write_heartbeat
from pyscheduler.store.write_connection import open_for_writing, write_transaction
from pyscheduler.system.processes import format_process_ids
from pyscheduler.tui.terminal.app import PyschedApp
from pyscheduler.tui.terminal.canvas import Canvas
from pyscheduler.tui.themes import Theme, load_theme
from pyscheduler.workspace.workspace import Workspace

ZONE = ZoneInfo("Europe/Berlin")
NOW = datetime(2026, 10, 20, 3, 1, 7, tzinfo=ZONE).timestamp()
# name: size, theme, keys
SCREENSHOTS = {
    "timeline": ((160, 48), "dark", ["down", "down"]),
    "groups": ((120, 34), "dark", ["f", "down", "down", "f"]),
    "selection": ((80, 24), "dark", [*"/tag:db", "enter", *"   p"]),
    "what-if": ((80, 24), "dark", ["w", *["right"] * 4]),
    "via": ((80, 24), "dark", ["down", "down", "down", "v", "v"]),
    "log": ((80, 24), "dark", ["!", "enter"]),
    "history": ((140, 42), "dark", [*"/train", "enter", "i"]),
    "log-diff": ((80, 24), "dark", ["!", "enter", "D"]),
    "critical-path": ((80, 24), "dark", [*"/mail-report", "enter", "c", "up"]),
    "windows": ((80, 24), "dark", [*"/tag:db", "enter", "W"]),
    "week": ((160, 48), "dark", [*"---"]),
    "light": ((80, 24), "light", ["down", "down"]),
    "high-contrast": ((80, 24), "high-contrast", ["down", "down"]),
    "colour-blind": ((80, 24), "colour-blind", ["down", "down"]),
}


class Step(NamedTuple):
    keys: Sequence[str]
    minutes_ago: int = 0
    key_label: str = ""
    caption: str = ""
    seconds: float = 3


ANIMATION_SIZE = 120, 40
ANIMATION_STEPS = [
    Step([], 45, "", "The nightly jobs start. Solid bars are runs, and ghosts are the forecast."),
    Step([], 30, "", "export-ledger fails, and blocks its followers.", 2.5),
    Step([], 0, "", "dump overruns, which puts a deadline two jobs downstream at risk.", 4),
    Step(["!"], 0, "!", "Go to the root cause of the worst problem.", 2.5),
    Step(["enter"], 0, "enter", "Read its log."),
    Step(["D"], 0, "D", "Compare it with the last success."),
    Step(["D", "escape", "r"], 0, "r", "See what a rerun would start, before you confirm it."),
    Step(["n", "!"], 0, "!", "Go to the next problem.", 2),
    Step(["w", "right"], 0, "w →", "What if dump takes longer still?", 1),
    Step(["right"], 0, "w →", "What if dump takes longer still?", 1),
    Step(["right"] * 2, 0, "w →", "What if dump takes longer still?"),
    Step(["escape", "down", "down", "c"], 0, "c", "Which upstream of report has no slack?"),
    Step(["escape", *"/train", "enter", "i"], 0, "i", "Which job is getting slower?", 4),
    Step(["escape", "escape", "f"], 0, "f", "Airflow, Kubernetes and hosts share the timeline.", 4),
]
POSTER_STEP_INDEX = 2


async def capture_screens(
    demo: DemoSimulator, size: tuple[int, int], theme: Theme, steps: Sequence[Step]
) -> list[Screen]:
    now = NOW - 60 * steps[0].minutes_ago
    live_monitor = LiveMonitor(Workspace(os.path.relpath(demo.config_path)), clock=lambda: now)
    app, screens = PyschedApp(live_monitor, theme=theme), list[Screen]()
    async with app.run_test(size=size):
        for step in steps:
            now = NOW - 60 * step.minutes_ago
            with open_for_writing(demo.store_path) as connection, write_transaction(connection):
                write_heartbeat(
                    connection, "daemon", now, now + 15, format_process_ids(os.getpid())
                )
            app.request_poll()
            await app.is_idle.wait()
            for key in step.keys:
                app.send_input(key)
                await app.is_idle.wait()
            canvas = app.query_one(Canvas)
            screens.append(canvas.render_lines(canvas.size.region))
    return screens


def add_caption(screen: Screen, step: Step, theme: Theme) -> Screen:
    resolve_style, width = theme.build_style_resolver(), screen[0].cell_length
    key_text = f" {step.key_label} " if step.key_label else ""
    margin = " " * ((width - len(key_text) - len(step.caption)) // 2)
    spans = [(margin, "text"), (key_text, "match"), (f" {step.caption}", "title")]
    return [*screen, Strip([]), Strip(Segment(text, resolve_style(role)) for text, role in spans)]


def get_background(theme: Theme) -> str:
    colour = theme.styles["text"].bgcolor
    assert colour
    return colour.get_truecolor().hex


def main() -> None:
    output_directory = Path(__file__).absolute().parent
    os.environ.pop("NO_COLOR", None)
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        demo, theme = DemoSimulator(Path(directory), NOW, ZONE), load_theme("dark")
        screens = asyncio.run(capture_screens(demo, ANIMATION_SIZE, theme, ANIMATION_STEPS))
        frames = [
            (add_caption(screen, step, theme), step.seconds)
            for screen, step in zip(screens, ANIMATION_STEPS, strict=True)
        ]
        images = {"incident": render_animation(frames, POSTER_STEP_INDEX, get_background(theme))}
        for name, (size, theme_name, keys) in SCREENSHOTS.items():
            theme = load_theme(theme_name)
            [screen] = asyncio.run(capture_screens(demo, size, theme, [Step(keys)]))
            images[name] = render_screenshot(screen, get_background(theme))
    for name, image in images.items():
        (output_directory / f"{name}.svg").write_text(image, encoding="utf-8")


if __name__ == "__main__":
    main()

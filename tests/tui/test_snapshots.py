"""Text snapshots of the demo's screens at a fixed time, in each size and appearance."""

import os
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from pyscheduler.demo.simulator import DemoSimulator
from pyscheduler.store.tables.heartbeats import write_heartbeat
from pyscheduler.store.write_connection import open_for_writing, write_transaction
from pyscheduler.system.processes import format_process_ids
from pyscheduler.tui.rendering.glyphs import convert_to_ascii
from pyscheduler.tui.session import Session
from pyscheduler.tui.terminal.canvas import Canvas
from pyscheduler.tui.themes import list_theme_files, load_theme
from tests.support.snapshots import assert_matches_snapshot
from tests.support.timeline import TuiFixture

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")
ZONE = ZoneInfo("Europe/Berlin")
NOW = datetime(2026, 10, 20, 3, 1, 7, tzinfo=ZONE).timestamp()
SIZES = {"80x24": (80, 24), "160x48": (160, 48)}
# The keys that open each screen.
SCREENS = {
    "timeline": ["down", "down"],
    "week": [*"---"],
    "sources": ["G"],
    "folded": ["f", "down", "down", "f"],
    "owners": [*"bbbF"],
    "via": ["down", "down", "down", "v", "v"],
    "downstream": ["d"],
    "upcoming": ["u"],
    "problem": ["!"],
    "what-if": ["w", *["right"] * 4],
    "log": ["!", "enter"],
    "rerun": ["!", "r"],
    "hold": ["p"],
    "selection": [*"/tag:db", "enter", *"   p"],
    "history": [*"/train", "enter", "i"],
    "slowing-jobs": ["I"],
    "log-diff": ["!", "enter", "D"],
    "critical-path": [*"/mail-report", "enter", "c", "up"],
    "windows": [*"/tag:db", "enter", "W"],
    "window-hold": [*"/tag:db", "enter", "W", "p"],
    "backfill": ["!", "B", "f", "d"],
    "handover": ["o"],
    "help": ["?"],
}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    demo = DemoSimulator(tmp_path_factory.mktemp("demo"), NOW, ZONE)
    with open_for_writing(demo.store_path) as connection, write_transaction(connection):
        write_heartbeat(connection, "daemon", NOW, NOW + 15, format_process_ids(os.getpid()))
    return demo


@pytest.fixture
def tui(demo, monkeypatch):
    monkeypatch.chdir(demo.config_path.parent)
    tui = TuiFixture(Path())
    tui.now = NOW
    return tui


async def iter_snapshot_paths(screen, size_name):
    """Show each of `SCREENS` in turn, and yield the path of its snapshot."""
    app = screen.app
    for name, keys in SCREENS.items():
        app.session = Session(app._live_monitor)  # much faster than a new app
        for key in (None, *keys):
            app.send_input(key)
            await screen.wait_until_idle()
        yield SNAPSHOT_DIRECTORY / f"{name}-{size_name}.txt"


@pytest.mark.parametrize("size_name", SIZES)
async def test_screens_match_snapshots_in_each_theme(tui, size_name):
    resolvers = [load_theme(name).build_style_resolver() for name in list_theme_files()]
    async with tui.open_screen(SIZES[size_name]) as screen:
        async for path in iter_snapshot_paths(screen, size_name):
            for resolve_style in resolvers:
                screen.app.query_one(Canvas).set_style_resolver(resolve_style)
                assert_matches_snapshot(screen.text, path)
                for text, style, _ in (segment for strip in screen.strips for segment in strip):
                    is_invisible = style.color == style.bgcolor and not style.color.is_default
                    assert not (is_invisible and text.strip()), path.name


@pytest.mark.parametrize("size_name", SIZES)
async def test_screens_are_complete_in_ascii_without_colour(tui, size_name, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with tui.open_screen(SIZES[size_name], ascii_only=True) as screen:
        async for path in iter_snapshot_paths(screen, size_name):
            expected = path.read_text(encoding="utf-8").removesuffix("\n")
            assert screen.text == convert_to_ascii(expected), path.name
            assert screen.text.count("?") == expected.count("?"), f"{path.name}: no ASCII fallback"
            styles = {segment.style for strip in screen.strips for segment in strip}
            colours = {colour for style in styles for colour in (style.color, style.bgcolor)}
            assert all(colour is None or colour.is_default for colour in colours), path.name

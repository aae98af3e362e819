"""The name, STATE and NEXT columns."""

from tests.support.timeline import TuiFixture


def get_columns(screen, job):
    """Return the indicator, STATE and NEXT of `job`."""
    layout = screen.navigator.layout
    label = screen.get_row(job)[: layout.label_width]
    return [label[1], *label[4 + layout.name_width :].split()]


async def test_state_tells_healthy_upstream_from_stuck_upstream(shop):
    async with shop.open_screen() as screen:
        assert get_columns(screen, "dump") == ["▶", "running", "in", "23h"]
        assert get_columns(screen, "index") == ["◌", "waiting", "~00:30"]
        assert get_columns(screen, "fx") == ["✔", "ok", "01:00"]
        await screen.poll_changes("20 01:10")
        assert get_columns(screen, "dump")[1] == "overrun"
        assert get_columns(screen, "index") == ["◌", "delayed", "~01:20"]
        await screen.submit_text("/state:delayed")
        assert screen.jobs == ["index", "report", "mail"]


async def test_long_name_extends_over_empty_cells(tmp_path):
    fixture, name = TuiFixture(tmp_path), "nightly-warehouse-export-of-all-{}-orders-full"
    fixture.insert_run(name.format("eu"), "20 00:05", 5)
    fixture.insert_run(name.format("us"), "19 20:00", 245)
    async with fixture.open_screen() as screen:
        first, second = (line for line in screen.lines if " ok   " in line)
        assert name.format("eu") in first and "…" in second
        assert first.rindex("▇") == second.replace("▖", "▇").rindex("▇")

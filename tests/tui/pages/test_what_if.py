"""The what-if page."""

from tests.support.timeline import SHOP_CONFIG, TuiFixture, set_report_deadline


async def test_what_if_moves_ghosts_without_writing_store(shop):
    set_report_deadline(shop, "02:00")
    store_bytes = shop.store.read_bytes()
    async with shop.open_screen() as screen:
        before = screen.text
        await screen.press_keys("w")
        assert "would" not in screen.text
        await screen.press_keys("right", "right", "l", "l", "left")
        assert "WHAT IF" in screen.lines[0] and not screen.problems
        assert "If dump ends 30m later, at 01:00" in screen.detail
        assert "report will miss 02:00: ends 02:10" in screen.detail
        assert "index to ~01:00 · report to ~01:30" in screen.detail
        assert screen.get_glyph("index", "20 00:40") == " "
        assert screen.get_glyph("report", "20 02:00") == "╋"

        await screen.press_keys("t")
        await screen.submit_text("5m")
        assert "5m later, at 00:35" in screen.detail and "No deadline" in screen.detail
        await screen.press_keys("f")
        assert "blocks index, report and mail" in screen.detail and "╳" in screen.get_lane("mail")
        await screen.press_keys("escape")
        assert screen.text == before
    assert shop.store.read_bytes() == store_bytes


async def test_what_if_targets_next_run_and_persists_across_poll_and_reload(shop):
    async with shop.open_screen(job="index") as screen:
        await screen.press_keys("left", "w", "right")
        shop.write_config(SHOP_CONFIG + "      extra: {depends_on: index}\n")
        await screen.poll_changes("20 00:11")
        assert "If index ends 10m later, at 01:10" in screen.detail
        assert "extra to ~01:10" in screen.detail


async def test_what_if_is_rejected_without_upcoming_run(tmp_path):
    fixture = TuiFixture(tmp_path)
    fixture.insert_run("job", "20 00:00", 1)
    async with fixture.open_screen() as screen:
        await screen.press_keys("w")
        assert "job is not running and has no upcoming run" in screen.lines[-1]

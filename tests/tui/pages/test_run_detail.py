"""The run detail page and its log."""


async def test_log_follow_scroll_search_and_copy(shop, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    log = shop.open_log("dump.log")
    log.write("".join(f"table {n}\n" for n in range(100)).encode())
    async with shop.open_screen() as screen:
        await screen.press_keys("enter")
        assert screen.lines[-2] == " table 99"
        log.write(b"10%\r90%\r\n\x1b[31m[bold]caf\xc3")
        await screen.poll_changes()
        log.write(b"\xa9\x1b]0;title\x07")
        await screen.poll_changes()
        assert screen.lines[-3:-1] == [" 90%", " [bold]café"]

        await screen.press_keys("g")
        log.write(b"\nmore\n")
        await screen.poll_changes()
        assert " table 0\n" in screen.text and "more" not in screen.text
        await screen.submit_text("/LE 5")
        await screen.press_keys("n", "n", "N")
        assert screen.lines[screen.lines.index(screen.trail) + 1] == " table 48"
        await screen.press_keys("G", "i")
        assert screen.lines[-2] == " more" and "schedule" not in screen.text
        await screen.submit_text("/absent")
        assert "not in the log" in screen.lines[-1]

        await screen.press_keys("escape", "c")
        [saved] = tmp_path.glob("pysched-*.log")
        assert screen.app.clipboard == saved.read_text()
        assert saved.read_text().endswith("table 99\n90%\n[bold]café\nmore\n")
        assert saved.stat().st_mode & 0o077 == 0
        assert str(saved) in screen.app.session.ui_state.notice
    log.close()


async def test_ghost_detail_page_shows_log_after_run_starts(shop):
    async with shop.open_screen(job="fx") as screen:
        await screen.press_keys("enter")
        assert "It has not started" in screen.text
        shop.insert_run("fx", "20 01:00", None, log="fx.log")
        (log := shop.open_log("fx.log")).write(b"EUR 1.09\n")
        log.close()
        await screen.poll_changes("20 01:01")
        assert "EUR 1.09" in screen.text

"""The handover page."""

from tests.support.timeline import build_overrun_fixture


async def test_handover_note_is_shown_and_copied(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    fixture = build_overrun_fixture(tmp_path)
    fixture.insert_run("sync", "19 06:00", 1, "failed")
    fixture.insert_run("sync", "19 06:30", 1)
    async with fixture.open_screen() as screen:
        await screen.press_keys("o")
        assert "sales-report will miss 03:30" in screen.text and "sync" not in screen.text
        await screen.press_keys("t")
        await screen.submit_text("1d")
        assert "Failed and recovered\n - sync" in screen.text
        await screen.press_keys("c")
        [saved] = tmp_path.glob("pysched-*.txt")
        assert screen.app.clipboard == saved.read_text()
        assert saved.read_text().startswith("Handover: Mon 19 Oct 03:00 to Tue 20 Oct 03:00")

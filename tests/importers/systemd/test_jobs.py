import pytest

from pyscheduler.errors import PyschedError
from pyscheduler.importers.systemd.jobs import import_timers

DAILY_TIMER = "[Timer]\nOnCalendar=daily\n"
SERVICE = "[Service]\nType=oneshot\nExecStart=/bin/true\n"


def get_calendar_expressions(import_result):
    return {job.name: [clock.expression for clock in job.clocks] for job in import_result.jobs}


def test_timer_and_service_are_imported(import_units):
    timer = (
        "\ufeff[Timer]\r\n; note\r\nOnCalendar = Mon \\\r\n# note\r\n02:15 Asia/Tokyo\r\n"
        "RandomizedDelaySec=1h 30\r\nAccuracySec=10min\r\nUnit=dump.service\r\nUnit=b.service"
    )
    service = f"[Unit]\nDescription=100%% of %p\n{SERVICE}User=db\n"
    import_result = import_units({"a.timer": timer, "dump.service": service})
    (job,) = import_result.jobs
    assert (job.name, job.description, job.user) == ("dump", "100% of dump", "db")
    assert (job.zone.key, job.jitter, job.grace) == ("Asia/Tokyo", 3630, 660)
    assert job.clocks[0].expression == "Mon 02:15 Asia/Tokyo"
    assert not import_result.rejected and not import_result.notes


@pytest.mark.parametrize(
    "zone, note_count", [("Europe/berlin", 1), ("Europe/Berlin", 0), ("utc", 0)]
)
def test_non_canonical_timezone_adds_note(import_units, zone, note_count):
    import_result = import_units(
        {"a.timer": f"[Timer]\nOnCalendar=daily {zone}\n", "a.service": SERVICE}
    )
    assert import_result.jobs[0].zone.key.lower() == zone.lower()
    assert len(import_result.notes) == note_count
    assert all(note.reason.endswith("write Europe/Berlin") for note in import_result.notes)


def test_drop_ins_apply_in_file_name_order(import_units):
    import_result = import_units(
        {
            "db-dump.timer": DAILY_TIMER,
            "timer.d/10-a.conf": "[Timer]\nOnBootSec=\nOnCalendar=01:00\n",
            "db-.timer.d/20-b.conf": "[Timer]\nOnCalendar=02:00\n",
            "db-.timer.d/30-c.conf": "[Timer]\nOnCalendar=overridden\n",
            "db-dump.timer.d/30-c.conf": "[Timer]\nOnCalendar=03:00\n",
            "db-dump.timer.d/40-d.conf.bak": "[Timer]\nOnCalendar=\n",
        }
    )
    assert get_calendar_expressions(import_result) == {"db-dump": ["01:00", "02:00", "03:00"]}
    assert not import_result.rejected


def test_enabled_instances_replace_template(import_units, tmp_path):
    (tmp_path / "timers.target.wants").mkdir()
    for instance in ("daily", "weekly"):
        (tmp_path / f"timers.target.wants/snap@{instance}.timer").symlink_to("../snap@.timer")
    import_result = import_units(
        {"snap@.timer": "[Timer]\nOnCalendar=%i\n", "snap@.service": SERVICE}
    )
    assert get_calendar_expressions(import_result) == {
        "snap@daily": ["daily"],
        "snap@weekly": ["weekly"],
    }
    assert get_calendar_expressions(import_timers([tmp_path / "snap@hourly.timer"])) == {
        "snap@hourly": ["hourly"]
    }


def test_timers_for_same_service_merge_into_one_job(import_units):
    other_timer = "[Timer]\nOnCalendar=12:00\nUnit=a.service\n"
    import_result = import_units(
        {"a.timer": DAILY_TIMER, "b.timer": other_timer, "a.service": SERVICE}
    )
    assert get_calendar_expressions(import_result) == {"a": ["daily", "12:00"]}


@pytest.mark.parametrize("span", ["5min", "infinity", "200y"])
def test_monotonic_timer_has_no_forecast(import_units, span):
    import_result = import_units({"a.timer": f"[Timer]\nOnBootSec={span}\n", "a.service": SERVICE})
    assert get_calendar_expressions(import_result) == {"a": []}
    assert not import_result.rejected
    assert "no forecast" in import_result.notes[0].reason


@pytest.mark.parametrize(
    ("timer", "line", "expected_reason", "job_count"),
    [
        ("[Timer]\nOnCalendar=5min\n", 2, "not a systemd calendar expression", 0),
        (f"{DAILY_TIMER}OnCalendar=daily # at night\n", 3, "OnCalendar", 1),
        ("[Timer]\noncalendar=daily\n", 2, "did you mean 'OnCalendar'", 0),
        ("[timer]\nOnCalendar=daily\n", 2, "only under [Timer]", 0),
        (f"{DAILY_TIMER}RandomizedDelaySec=5 Minutes\n", 3, "not a time span", 1),
        (f"{DAILY_TIMER}RandomizedDelaySec=infinity\n", 3, "limit of 100 years", 1),
        (f"{DAILY_TIMER}AccuracySec=200y\n", 3, "limit of 100 years", 1),
        (f"{DAILY_TIMER}Persistent\n", 3, "expected Key=value", 1),
        (f"{DAILY_TIMER}OnCalendar=\n", 0, "sets no time", 0),
        ("", 0, "masked", 0),
    ],
)
def test_settings_ignored_by_systemd_are_rejected(
    import_units, timer, line, expected_reason, job_count
):
    import_result = import_units({"a.timer": timer, "a.service": SERVICE})
    (diagnostic,) = import_result.rejected
    assert (diagnostic.line, len(import_result.jobs)) == (line, job_count)
    assert expected_reason in diagnostic.reason


@pytest.mark.parametrize("name", ["missing.timer", "notes.txt", "."])
def test_path_without_timer_raises_error(tmp_path, name):
    with pytest.raises(PyschedError, match="timer"):
        import_timers([tmp_path / name])

from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from pyscheduler.config import load_config
from pyscheduler.errors import PyschedError
from pyscheduler.importers.config_updater import update_config
from pyscheduler.importers.config_writer import format_config
from pyscheduler.importers.crontab.jobs import import_crontabs
from pyscheduler.importers.crontab.parser import parse_crontab

UTC = ZoneInfo("UTC")
NEW_SCHEDULE = '{cron: "0 5 * * *", dialect: debian}'


@pytest.fixture
def config_path(tmp_path):
    return tmp_path / "scheduler.yaml"


def write_initial_config(config_path, crontab):
    jobs = import_crontabs([parse_crontab(crontab, "my.cron")], {}).jobs
    config_path.write_text(format_config(jobs, UTC, Path("/s/runs.db")))


def update_from_crontab(config_path, crontab, file="my.cron"):
    config = load_config(config_path)
    return update_config(config, import_crontabs([parse_crontab(crontab, file)], config.jobs), UTC)


def read_schedules(config_path):
    return {
        name: job.schedule.clocks[0].expression
        for name, job in load_config(config_path).jobs.items()
    }


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_update_changes_only_schedule_and_adds_new_jobs(config_path, newline):
    before = """\
\ufeff# Größe 🙂
jobs:
    dump:  # mine
        external: true
        schedule:
            cron: 0 1 * * *  # was agreed
            dialect: debian
            filters: [is_weekday]
        jitter: 5m
    report: {external: true, depends_on: dump}

# Where runs go
store: runs.db
"""
    config_path.write_text(before, newline=newline)
    config_path.chmod(0o640)
    update_result = update_from_crontab(
        config_path, "@hourly poll\n0 5 * * * dump\n0 6 * * * report\n"
    )
    assert (update_result.added, update_result.changed, update_result.notes) == (
        ["poll"],
        ["dump"],
        [],
    )
    added = """
    poll:
        description: poll
        external: true
        schedule: {cron: "@hourly", dialect: debian}
        tags: [crontab]
        fingerprint: "2f37"
"""
    after = before.replace("0 1 * * *", '"0 5 * * *"').replace("dump}\n", f"dump}}\n{added}")
    assert config_path.read_bytes() == after.replace("\n", newline).encode()
    assert config_path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    "jobs",
    [
        "jobs: {}",
        "jobs:\n",
        "jobs:  # none yet\nstore: a.db\n",
        "include: []\n",
        "jobs: {a: {external: true}}",
        "jobs:\n  a:\n    external: true\n",
        "jobs:\n  a: {Schedule: manual, external: true}",
        "jobs:\n  a:\n    schedule:\n    - '@daily'\n    - cron: '@weekly'\n    external: true",
        "jobs:\n  a:\n    schedule: >\n      0 1 * * *\n    external: true",
        "jobs:\n  b: &b {schedule: '@daily', external: true}\n  a:\n    <<: *b\n",
    ],
)
def test_update_supports_yaml_layout_variants(config_path, jobs):
    config_path.write_text(jobs)
    update_from_crontab(config_path, "CRON_TZ=Asia/Tokyo\n0 5 * * * a\n")
    assert read_schedules(config_path)["a"] == "0 5 * * *"
    assert load_config(config_path).jobs["a"].zone.key == "Asia/Tokyo"


@pytest.mark.parametrize(
    ("jobs", "expected_note"),
    [
        ("a: {external: true, schedule: {every: 3h}}", f"has `schedule: {NEW_SCHEDULE}`"),
        ("b: &b {external: true}\n  a: *b", "keeps its own schedule"),
        ("a: {command: a}", "may run twice"),
        (
            f"a: {{external: true, schedule: {NEW_SCHEDULE}, timezone: Asia/Tokyo}}",
            "keeps its time zone",
        ),
        (
            f"a: &a {{external: true, schedule: {NEW_SCHEDULE}, tags: crontab}}\n  b: *a",
            "b is not in these",
        ),
    ],
)
def test_unsafe_edit_is_skipped_with_note(config_path, jobs, expected_note):
    config_path.write_text(text := f"jobs:\n  {jobs}\n")
    assert [
        expected_note in actual_note
        for actual_note in update_from_crontab(config_path, "0 5 * * * a\n").notes
    ] == [True]
    assert config_path.read_text() == text


def test_configured_schedule_is_kept_for_reboot_job(config_path):
    config_path.write_text("jobs:\n  a: {external: true, schedule: '0 6 * * *'}\n")
    assert "has `schedule: manual`" in update_from_crontab(config_path, "@reboot a\n").notes[0]
    assert read_schedules(config_path) == {"a": "0 6 * * *"}


def test_edit_affecting_another_job_is_rejected(config_path):
    config_path.write_text(text := "jobs:\n  a: &a {external: true, schedule: manual}\n  b: *a\n")
    with pytest.raises(PyschedError, match="would also change b"):
        update_from_crontab(config_path, "0 5 * * * a\n")
    assert config_path.read_text() == text
    assert list(config_path.parent.iterdir()) == [config_path]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (  # a new line has the same base name
            "0 1 * * * /opt/shop/backup\n",
            "0 1 * * * /opt/blog/backup\n0 2 * * * /opt/shop/backup\n",
            {"backup": "0 2 * * *", "backup-blog": "0 1 * * *"},
        ),
        (  # the same command, at a second time
            "0 9 * * * poll\n",
            "0 8 * * * poll\n0 9 * * * poll\n",
            {"poll": "0 9 * * *", "poll-0800": "0 8 * * *"},
        ),
        (  # the time in the name's suffix changes
            "0 8 * * * poll\n0 9 * * * poll\n",
            "0 9 * * * poll\n0 7 * * * poll\n",
            {"poll-0800": "0 7 * * *", "poll-0900": "0 9 * * *"},
        ),
        ("0 1 * * * dump\n", "0 1 * * * dump --full\n", {"dump": "0 1 * * *"}),
    ],
)
def test_update_preserves_job_names(config_path, before, after, expected):
    write_initial_config(config_path, before)
    update_from_crontab(config_path, after)
    assert read_schedules(config_path) == expected
    second_result = update_from_crontab(config_path, after)
    assert not second_result.added and not second_result.changed and not second_result.notes


def test_manually_renamed_job_is_matched(config_path):
    write_initial_config(config_path, "0 1 * * * /opt/x1.sh\n")
    config_path.write_text(config_path.read_text().replace("  x1:", "  invoices:"))
    update_from_crontab(config_path, "0 1 * * * /opt/x1.sh\n")
    assert list(read_schedules(config_path)) == ["invoices"]


def test_same_name_in_another_crontab_is_separate_job(config_path):
    write_initial_config(config_path, "0 1 * * * backup\n")
    assert not update_from_crontab(config_path, "0 2 * * * db backup\n", "/etc/cron.d/db").notes
    assert read_schedules(config_path) == {"backup": "0 1 * * *", "backup-db": "0 2 * * *"}

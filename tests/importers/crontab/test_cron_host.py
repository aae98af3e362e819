"""What the import takes from a host: its cron, its run-parts directories and anacron's state."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from pyscheduler.config import load_config
from pyscheduler.importers.config_writer import format_config
from pyscheduler.importers.crontab.cron_host import CronHost
from pyscheduler.importers.crontab.jobs import import_crontabs
from pyscheduler.importers.crontab.parser import parse_crontab
from pyscheduler.schedule.clocks import Anacron

DEBIAN_FILES = ("usr/sbin/cron", "etc/default/cron")
CRONIE_FILES = ("usr/bin/cronnext",)
DAILY_LINE = (
    "25 6 * * * root test -x /usr/sbin/anacron || { cd / && run-parts --report /etc/cron.daily; }\n"
)


@pytest.fixture
def build_host(tmp_path):
    def build(*executables, zone="UTC"):
        for name in executables:
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o755)
        return CronHost(tmp_path, ZoneInfo(zone))

    return build


def import_text(text, file, host):
    return import_crontabs([parse_crontab(text, file, host=host)], {})


def list_firings(job, zone, day, count=1):
    after = datetime.fromisoformat(day).replace(tzinfo=UTC)
    firings = job.to_job(zone).schedule.next(count, after)
    return [f"{firing.astimezone(UTC):%d %H:%M}" for firing in firings]


@pytest.mark.parametrize(
    ("files", "file", "text", "dialect"),
    [
        ((), "my.cron", "0 7 * * * a ~/b\n", "debian"),
        ((), "my.cron", "0~30 7 * * * a\n", "cronie"),
        (CRONIE_FILES, "my.cron", "0 7 * * * a\n", "cronie"),
        (DEBIAN_FILES, "my.cron", "RANDOM_DELAY=5\n", "cronie"),
        (DEBIAN_FILES, "/etc/crontab", "RANDOM_DELAY=5\n", "debian"),
        ((), "my.cron", "0 2 L * * a\n", "debian"),
        ((), "jobs", "7 10 weekly-report report\n", "anacron"),
    ],
)
def test_dialect_follows_installed_cron_or_syntax(build_host, files, file, text, dialect):
    assert parse_crontab(text, file, host=build_host(*files)).dialect == dialect


def test_debian_host_ignores_cron_tz(build_host):
    text = "CRON_TZ=Asia/Tokyo\n0 7 * * * root a\n"
    assert import_text(text, "/etc/crontab", build_host(*DEBIAN_FILES)).jobs[0].zone is None


@pytest.mark.parametrize(
    ("variable", "host_zone", "spring", "autumn"),
    [
        ("", "Europe/Berlin", "28 01:00", ["31 00:30", "01 01:30"]),
        ("CRON_TZ=Europe/Berlin", "UTC", "29 00:30", ["31 00:30", "31 01:30"]),
        ("CRON_TZ=Europe/Berlin", "Europe/Paris", "29 00:30", ["31 00:30", "01 01:30"]),
    ],
)
def test_cronie_at_clock_changes(build_host, variable, host_zone, spring, autumn):
    host = build_host(*CRONIE_FILES, zone=host_zone)
    [job] = import_text(f"{variable}\n30 2 * * * a\n", "my.cron", host).jobs
    assert list_firings(job, host.zone, "2027-03-28") == [spring]
    assert list_firings(job, host.zone, "2027-10-31", 2) == autumn


@pytest.mark.parametrize(
    ("schedule", "firings", "jitter"),
    [
        ("0 7 * * sat-sun", ["06 07:00", "07 07:00", "13 07:00"], None),
        ("10~40 7 * * 1", ["01 07:10", "08 07:10", "15 07:10"], 30 * 60),
        ("~ 2~4 * * *", ["01 02:00", "02 02:00", "03 02:00"], 179 * 60),
    ],
)
def test_cronie_ranges(build_host, schedule, firings, jitter):
    host = build_host(*CRONIE_FILES)
    result = import_text(f"{schedule} a\n", "my.cron", host)
    assert list_firings(result.jobs[0], host.zone, "2027-03-01", 3) == firings
    assert (result.jobs[0].jitter, result.notes) == (jitter, [])


@pytest.mark.parametrize(
    ("name", "line", "mode", "is_ignored"),
    [
        ("a", "0 25 * * * root a", 0o644, True),
        ("a", "5/10 * * * * root a", 0o644, True),
        ("a", "0 3 * * * root", 0o644, True),
        ("a", "0 3 * * * no-such-user a", 0o644, True),
        ("a", f"0 3 * * * root {'a' * 999}", 0o644, True),
        ("a", 'MAILTO="ops" # team', 0o644, True),
        ("a", "MAILTO=", 0o644, True),
        ("a", "", 0o664, True),
        ("münchen", "", 0o644, True),
        ("a.cron", "", 0o644, True),
        ("a-b_1", 'MAILTO=""', 0o644, False),
        ("a", "*/5 1-5/2,9 * JAN fri-mon root a", 0o644, False),
    ],
)
def test_file_that_debian_ignores_is_named(tmp_path, name, line, mode, is_ignored):
    (path := tmp_path / "cron.d" / name).parent.mkdir()
    path.touch()
    path.chmod(mode)
    host = CronHost.from_local_machine(ZoneInfo("UTC"))
    vars(host)["dialect"] = "debian"
    crontab = parse_crontab(f"0 2 * * * root backup\n{line}\n", str(path), host=host)
    assert crontab.is_ignored == is_ignored
    assert any("ignores the whole file" in note.reason for note in crontab.notes) == is_ignored


def test_each_run_parts_script_is_a_job(build_host, tmp_path):
    host = build_host("etc/cron.daily/logrotate", "etc/cron.daily/apt", "etc/cron.daily/old.bak")
    (tmp_path / "etc/cron.daily/disabled").touch(0o644)
    line_job, *script_jobs = import_text(DAILY_LINE, "/etc/crontab", host).jobs
    assert [job.name for job in script_jobs] == ["cron-daily-apt", "cron-daily-logrotate"]
    assert all(job.clocks == line_job.clocks and job.parent is line_job for job in script_jobs)


def test_anacron_takes_scripts_from_guarded_line(build_host, tmp_path):
    host = build_host("etc/cron.daily/apt", "usr/sbin/anacron", "var/spool/anacron/cron.weekly")
    (tmp_path / "var/spool/anacron/cron.weekly").write_text("20270302\n")
    anacrontab = (
        "SHELL=/bin/sh\n1\t5\tcron.daily\trun-parts --report \\\n /etc/cron.daily\n"
        "7 10 cron.weekly weekly\n@monthly 15 cron.monthly monthly\n@hourly 0 a b\n"
    )
    crontabs = [
        parse_crontab(DAILY_LINE, "/etc/crontab", host=host),
        parse_crontab(anacrontab, "/etc/anacrontab", host=host),
    ]
    result = import_crontabs(crontabs, {})
    assert [diagnostic.line for diagnostic in result.rejected] == [6]
    (path := tmp_path / "scheduler.yaml").write_text(
        format_config(result.jobs, host.zone, tmp_path)
    )
    jobs = list(load_config(path).jobs.values())[1:]
    assert {job.name: (job.schedule.clocks[0], job.monitor) for job in jobs} == {
        "cron-daily": (Anacron("1d", "07:35"), True),
        "cron-daily-apt": (Anacron("1d", "07:35"), False),
        "cron-weekly": (Anacron("7d", "07:40", "2027-03-09 07:40"), True),
        "cron-monthly": (Anacron("1mo", "07:45"), True),
    }


def test_cronie_anacrontab_has_start_hour_and_random_delay(build_host):
    text = "RANDOM_DELAY=45\nSTART_HOURS_RANGE=3-22\n1 5 cron.daily nice daily\n"
    [job] = import_text(text, "anacrontab", build_host()).jobs
    assert (job.clocks, job.jitter) == ([Anacron("1d", "03:06")], 45 * 60)

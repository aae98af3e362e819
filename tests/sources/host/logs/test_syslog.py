import gzip
from zoneinfo import ZoneInfo

import pytest

from pyscheduler.sources.host.logs.syslog import parse_timestamp
from tests.support.hosts.root_directory import CAPTURE_DIRECTORY, CAPTURED_LINES, parse_utc


@pytest.fixture
def read_captures(root):
    """Return a function that syncs log files, and returns the runs by key of `CAPTURED_LINES`."""

    def sync_captures(captures):
        for key, line in CAPTURED_LINES.items():
            root.write_file(f"/etc/cron.d/{key}", f"* * * * * {line}\n")
        for path, name in captures.items():
            content = (CAPTURE_DIRECTORY / name).read_bytes()
            root.write_file(f"/var/log/{path}", content, modified="2027-01-08T12:00")
        keys = {name: job.tags[0].removeprefix("cron.d/") for name, job in root.sync_jobs().items()}
        runs = {}
        for job, state, _, duration, exit_code in root.sync_runs():
            runs.setdefault(keys[job], []).append((state, duration, exit_code))
        return runs

    return sync_captures


def format_start(timestamp, pid=100):
    return f"{timestamp} example-host CRON[{pid}]: (root) CMD (/opt/backup)"


def sync_starts(root):
    root.write_file("/etc/crontab", "* * * * * root /opt/backup\n")
    return [run[2] for run in root.sync_runs()]


def test_debian_pairs_only_sessions_that_are_certain(read_captures):
    captures = {"cron.log": "debian12-cron.log", "syslog": "debian12-cron.log"}
    runs = read_captures(captures | {"auth.log": "debian12-auth.log"})
    assert runs.keys() == CAPTURED_LINES.keys()
    assert (runs["daemon"], runs["batch"]) == ([("unknown", 5, None)], [("unknown", 4, None)])
    assert runs["signal"] == runs["plain"] == [("unknown", None, None)]


def test_debian_with_log_level_15(read_captures):
    runs = read_captures({"syslog": "debian13-cron-L15.log"})
    assert runs.keys() == CAPTURED_LINES.keys()
    assert (runs["failing"], runs["signal"]) == ([("failed", 3, 3)], [("failed", 12, 137)])
    assert runs["plain"] == [("success", 7, 0)]


def test_cronie(read_captures):
    runs = read_captures({"cron": "cronie.log"})
    assert runs.keys() == CAPTURED_LINES.keys() - {"batch"}
    assert (runs["failing"], runs["signal"]) == ([("unknown", 3, None)], [("unknown", 12, None)])


def test_busybox(root):
    root.write_file(
        "/etc/crontabs/root", "* * * * * sleep 3; exit 3\n* * * * * date +\\%F%input >/dev/null\n"
    )
    root.write_file("/var/log/messages", (CAPTURE_DIRECTORY / "busybox.log").read_bytes())
    assert [(job, state, duration) for job, state, _, duration, _ in root.sync_runs()] == [
        ("exit-3", "unknown", None),
        ("date", "unknown", None),
    ]


def test_anacron(root):
    names = ("success", "failure", "signal")
    root.write_file("/etc/anacrontab", "".join(f"1 0 sample.{name} true\n" for name in names))
    root.write_file("/var/log/syslog", (CAPTURE_DIRECTORY / "anacron.log").read_bytes())
    assert [(job, state, duration, code) for job, state, _, duration, code in root.sync_runs()] == [
        ("sample-success", "success", 2, 0),
        ("sample-failure", "failed", 1, 3),
        ("sample-signal", "failed", 0, 137),
    ]


def test_rotations_with_both_kinds_of_timestamp(read_captures):
    runs = read_captures(
        {
            "cron.log.2.gz": "debian12-cron.log.2.gz",
            "cron.log.1": "debian12-cron.log",
            "cron.log": "debian12-traditional-timestamps.log",
        }
    )
    assert len(runs["plain"]) == 5  # 11:24 to 11:28; the first two files both have 11:24


def test_traditional_timestamps_cross_new_year_in_the_hosts_zone(root):
    root.add_symlink("/etc/localtime", "/usr/share/zoneinfo/Europe/Berlin")
    rotated_lines = f"{format_start('Dec 31 23:59:01')}\n{format_start('Jan  1 00:00:01')}\n"
    root.write_file(
        "/var/log/cron-20260104.gz", gzip.compress(rotated_lines.encode()), modified="2026-01-04"
    )
    root.write_file(
        "/var/log/cron", f"{format_start('Jan  4 12:00:01')}  \r\n", modified="2026-01-05"
    )
    expected_starts = ["2025-12-31T22:59:01", "2025-12-31T23:00:01", "2026-01-04T11:00:01"]
    assert sync_starts(root) == list(map(parse_utc, expected_starts))


@pytest.mark.parametrize(
    ("text", "previous", "expected"),
    [
        ("Oct 25 02:30:00", "2026-10-25T00:29", "2026-10-25T00:30"),
        ("Oct 25 02:30:00", "2026-10-25T00:59", "2026-10-25T01:30"),
        ("Feb 29 12:00:00", "2020-01-01", "2024-02-29T11:00"),
    ],
)
def test_repeated_hour_and_leap_day(text, previous, expected):
    zone, latest_time = ZoneInfo("Europe/Berlin"), parse_utc("2026-11-01")
    assert parse_timestamp(text, zone, latest_time, parse_utc(previous)) == parse_utc(expected)


@pytest.mark.parametrize("rotation", ["rename", "compress", "copytruncate"])
def test_rotation_between_syncs_loses_and_doubles_nothing(root, rotation):
    lines = [format_start("2026-03-01T10:00:01+00:00", pid) for pid in range(100, 106)]
    root.append_log(*lines[:2])
    assert len(sync_starts(root)) == 2
    root.append_log(lines[2])
    content = (log := root.path / "var/log/syslog").read_bytes()
    if rotation == "compress":
        root.write_file("/var/log/syslog.1.gz", gzip.compress(content))
    else:
        root.write_file("/var/log/syslog.1", content)
    log.write_text("") if rotation == "copytruncate" else log.unlink()
    root.append_log(*lines[3:])
    assert len(sync_starts(root)) == 6


def test_line_that_is_being_written_is_read_once_it_is_complete(root):
    line = format_start("2026-03-01T10:00:01+00:00")
    root.write_file("/var/log/syslog", line[:-5])
    assert sync_starts(root) == []
    root.write_file("/var/log/syslog", f"{line}\n")
    assert len(sync_starts(root)) == 1


def test_other_hosts_and_invalid_lines_are_ignored(root):
    root.write_file("/etc/hostname", "example-host.example.org\n")
    line = format_start("2026-03-01T10:00:01+00:00")
    other_line = format_start("2026-03-01T10:01:01+00:00").replace("example-host", "other")
    invalid_lines = f"{format_start('2026-13-45T99:00')}\n{format_start('Xyz 99 10:00:00')}\n"
    root.write_file(
        "/var/log/syslog", f"{line}\n{other_line}\n{invalid_lines}".encode() + b"\0\xff\n"
    )
    assert sync_starts(root) == [parse_utc("2026-03-01T10:00:01")]


def test_truncated_archive_does_not_block_other_files(root):
    lines = [f"{format_start(f'2026-03-0{day}T10:00:01Z')}\n".encode() for day in (1, 2, 3)]
    root.write_file("/var/log/syslog.3.gz", gzip.compress(lines[0])[:20])
    root.write_file("/var/log/syslog.2", lines[1])
    root.write_file("/var/log/syslog.2.gz", gzip.compress(lines[1])[:20])  # being compressed
    root.write_file("/var/log/syslog", lines[2])
    assert sync_starts(root) == [parse_utc(f"2026-03-0{day}T10:00:01") for day in (2, 3)]


def test_line_from_the_future_hides_no_line_after_a_rotation(root):
    root.append_log(format_start("2999-03-01T10:00:01Z"))
    assert sync_starts(root) == []
    (root.path / "var/log/syslog").rename(root.path / "var/log/syslog.1")
    root.append_log("\0" * 9 + format_start("2026-03-01T10:00:01Z"))
    assert sync_starts(root) == [parse_utc("2026-03-01T10:00:01")]

"""Seeded mutations of what a host returns: no exception, and every intact line is still read."""

import gzip
import random

import msgspec
import pytest

from pyscheduler.sources.host.logs.cron_runs import CronRunTracker, CronState
from pyscheduler.sources.host.logs.journal import parse_entries
from pyscheduler.sources.host.logs.unit_runs import TrackedUnit, UnitRunTracker, UnitState
from pyscheduler.sources.host.remote_pysched import RemotePysched
from pyscheduler.sources.host.ssh_source import SshSource
from tests.sources.host.test_system_source import START, format_run
from tests.support.commands import run_cli
from tests.support.hosts.root_directory import CAPTURE_DIRECTORY, RootDirectory
from tests.support.source_contract import SourceProject
from tests.support.stress import SEEDS

_FRAGMENTS = (
    *(b"", b"\0", b"\xff", b"\r", b"\x1b[2J", b"\xef\xbb\xbf", b"\xc2\xb2", b"\xe2\x80\xa8"),
    *(b"0", b"-1", b"9999", b"9" * 30, b'"', b"\\", b"(", b"[", b"null", b"$(x)", b" ", b"@"),
)
_JSON_VALUES = (
    *(None, True, -1, 0, 1e18, -1e18, 2**63, "", "²", "9" * 30, "\x1b[2J", "../x", "running"),
    *([], [None, "x"], [255, 0], [256], [[1], [2]], {}, {"job": 1}, "* * *", "0001-01-01"),
)
pytestmark = pytest.mark.parametrize("seed", SEEDS)


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return RootDirectory(tmp_path)


def mutate_line(generator, line):
    for _ in range(generator.randint(1, 3)):
        index = generator.randrange(len(line) + 1)
        end = index + generator.choice((0, 1, 4, 4, 1000))
        line = line[:index] + generator.choice(_FRAGMENTS) + line[end:]
    return line


def mutate_json(generator, value):
    """Replace one value at any depth."""
    if not value or not isinstance(value, dict | list) or generator.random() < 0.05:
        return generator.choice(_JSON_VALUES)
    copy = value.copy()
    key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy[key] = mutate_json(generator, value[key])
    return copy


def assert_commands_succeed():
    for command in ("status", "jobs", "runs", "forecast"):
        result = run_cli(command)
        assert result.exception is None or isinstance(result.exception, SystemExit)
        assert result.stdout and "\x1b" not in result.output


def test_journal_entries(seed):
    generator = random.Random(seed)
    for path in sorted(CAPTURE_DIRECTORY.glob("*.jsonl")):
        intact_lines, lines = path.read_bytes().splitlines(), []
        for line in intact_lines:
            mutated_fields = mutate_json(generator, msgspec.json.decode(line))
            mutations = mutate_line(generator, line), msgspec.json.encode(mutated_fields)
            lines += [b"{" + generator.choice(mutations)[1:], line]
        entries, expected = (
            parse_entries(b"\n".join(lines)),
            parse_entries(b"\n".join(intact_lines)),
        )
        remaining_entries = iter(entries)
        assert all(entry in remaining_entries for entry in expected)
        keys = [(entry.uid, entry.user_unit) for entry in expected]
        keys += [(None, entry.unit) for entry in expected]
        unit_tracker = UnitRunTracker(UnitState(), {key: TrackedUnit(key[1]) for key in keys})
        cron_tracker = CronRunTracker(CronState(), lambda *_: "job")
        for entry in entries:
            unit_tracker.add_entry(entry)
            details = entry.message, entry.audit_session, entry.command_line
            cron_tracker.add_message(entry.time, entry.identifier, entry.pid, *details)


def test_syslog_and_rotations(root, seed):
    generator, expected_starts = random.Random(seed), set()
    root.write_file("/etc/crontab", "* * * * * root /opt/backup\n* * * * * root /opt/other\n")
    log_directory = root.path / "var/log"
    captured_lines = [
        line
        for path in sorted(CAPTURE_DIRECTORY.glob("*.log"))
        for line in path.read_bytes().splitlines()
    ]
    log = root.write_file("/var/log/syslog", "")
    root.write_file("/var/log/syslog.99.gz", mutate_line(generator, gzip.compress(b"x" * 99)))
    for step in range(6):
        lines = []
        for start in range(START + step * 600, START + (step + 1) * 600, 60):
            expected_starts.add(start)
            # After a crash, a file has zero bytes before its next line.
            prefix = generator.choice((b"", b"", b"\0" * 9))
            lines += (prefix + line.encode() for line in format_run("/opt/backup", start))
            for line in format_run("/opt/other", start + 5):
                lines.append(mutate_line(generator, line.encode()))
            lines.append(
                line[:33].encode() + mutate_line(generator, generator.choice(captured_lines))[33:]
            )
        with log.open("ab") as file:
            file.write(b"\n".join(lines) + b"\n")
        if generator.random() < 0.5:
            suffix, content = generator.choice(
                [("", log.read_bytes()), (".gz", gzip.compress(log.read_bytes()))]
            )
            (log_directory / f"syslog-2026030{step}{suffix}").write_bytes(content)
            log.write_bytes(b"")
        runs = [run for run in root.sync_runs() if run[0] == "backup"]
        assert [run[1:3] for run in runs] == [
            ("success", start) for start in sorted(expected_starts)
        ]
    assert_commands_succeed()


def test_anacrontab(root, seed):
    generator, lines = random.Random(seed), []
    samples = b"RANDOM_DELAY=45", b"START_HOURS_RANGE=3-22", b"7 10 other /opt/a", b"@monthly 5 m a"
    for index in range(12):
        line = mutate_line(generator, generator.choice(samples))
        # A zero byte makes the file binary, and a final backslash continues the line.
        lines.append(line.replace(b"\0", b"").rstrip(b"\\\r "))
        lines.append(b"1 5 intact%d /opt/job" % index)
    root.write_file("/etc/anacrontab", b"\n".join(lines) + b"\n")
    assert root.sync_jobs().keys() >= {f"intact{index}" for index in range(12)}
    assert_commands_succeed()


def test_export_replies(root, seed, monkeypatch):
    generator = random.Random(seed)
    settings = {"schedule": {"cron": "0 2 * * *"}, "deadline": "1h", "timezone": "UTC"}
    run = {"external_id": "pysched:1", "job": "dump", "state": "failed", "started": START}
    run |= {"finished": START + 9, "scheduled_for": START, "exit_code": 1, "attempt": 1}
    page = {
        "format": 1,
        "cursor": "1",
        "jobs": [
            {"name": "dump", "settings": settings, "first_start": START},
            {"name": "load", "settings": {"depends_on": [{"job": "dump", "on": "done"}]}},
        ],
        "runs": [run | {"retry_delay": 5, "run_date": "2026-03-01"}],
        "events": [{"kind": "hold", "job": "load", "at": START, "until": START + 60}],
    }
    # The host is `root`, read through a local shell, and its pysched prints `reply`.
    monkeypatch.setattr(RemotePysched, "_run_command", lambda *_: reply)
    monkeypatch.setattr(SshSource, "_start_shell", SshSource.__base__._start_shell)
    initialize_source = SshSource.__base__.__init__

    def initialize_beneath_root(source, config):
        options = {"root": str(root.path)}
        initialize_source(source, msgspec.structs.replace(config, options=options))

    monkeypatch.setattr(SshSource, "__init__", initialize_beneath_root)
    project = SourceProject(root.path.parent, {"type": "ssh", "host": "db1", "history": "36500d"})
    for _ in range(4):
        reply = msgspec.json.encode(mutate_json(generator, page))
        assert "unexpected" not in (project.sync_once().status.error or ""), reply
        assert_commands_succeed()
    reply = msgspec.json.encode(page)
    assert project.sync_once().status.error is None
    assert "failed" in project.read_states("dump")

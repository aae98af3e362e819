import random

import msgspec
import pytest

from pyscheduler.sources.host.logs.cron_runs import CronRunTracker, CronState, find_log_level
from pyscheduler.sources.host.logs.journal import parse_entries
from tests.support.hosts.root_directory import CAPTURE_DIRECTORY

OPENED = "pam_unix(cron:session): session opened for user root(uid=0) by (uid=0)"
CLOSED = "pam_unix(cron:session): session closed for user root"


def track_messages(messages, *, restarts=False, log_level=None):
    """Return the runs by command. With `restarts`, the state is serialized after each message."""
    state, runs, tracker = CronState(), {}, None
    for message in messages:
        if restarts or not tracker:
            state = msgspec.json.decode(msgspec.json.encode(state), type=CronState)
            tracker = CronRunTracker(state, lambda _user, command, _time: command, log_level)
        tracker.add_message(*message)
        runs |= {run.external_id: run for run in tracker.pop_changed_runs()}
    return list(runs.values())


def summarize_runs(runs):
    return {
        run.job: (run.state, run.finished and round(run.finished - run.started), run.exit_code)
        for run in runs
    }


def read_capture(name):
    return [
        (e.time, e.identifier, e.pid, e.message, e.audit_session, e.command_line)
        for e in parse_entries((CAPTURE_DIRECTORY / name).read_bytes())
    ]


@pytest.mark.parametrize("restarts", [False, True])
def test_audit_sessions_pair_concurrent_runs(restarts):
    runs = summarize_runs(
        track_messages(read_capture("debian12-cron-default.jsonl"), restarts=restarts)
    )
    assert len(runs) == 12
    assert {state for state, _, _ in runs.values()} == {"unknown"}
    durations = {"sleep 7": 7, "sleep 3; exit 3": 3, "sleep 12; kill -KILL $$": 12, "sleep 4": 4}
    # This CMD entry has no audit session, and gets the session that no other run claims.
    durations["sleep 15 &"] = 0
    assert {command: runs[command][1] for command in durations} == durations


@pytest.mark.parametrize("restarts", [False, True])
def test_log_level_15_gives_outcomes(restarts):
    runs = summarize_runs(
        track_messages(read_capture("debian13-cron-L15.jsonl"), restarts=restarts)
    )
    assert runs["sleep 7"] == ("success", 7, 0)
    assert runs["sleep 3; exit 3"] == ("failed", 3, 3)
    assert runs["sleep 12; kill -KILL $$"] == ("failed", 12, 137)


def test_cronie_gives_ends_but_no_outcomes():
    runs = summarize_runs(track_messages(read_capture("cronie.jsonl")))
    assert runs["sleep 3; exit 3"] == ("unknown", 3, None)
    assert runs["sleep 15 &"] == ("unknown", 15, None)


def test_overlapping_cronie_runs_may_end_out_of_order():
    messages = [(0, 101, "CMD"), (60, 201, "CMD"), (70, 200, "CMDEND"), (90, 100, "CMDEND")]
    runs = track_messages(
        (time, "CROND", pid, f"(root) {event} (x)") for time, pid, event in messages
    )
    assert [(run.started, run.finished) for run in runs] == [(0, 90), (60, 70)]


@pytest.mark.parametrize(
    ("level", "state"),
    [(1, "unknown"), (3, "unknown"), (5, "success"), (7, "success"), (11, "unknown")],
)
def test_success_needs_a_log_level_that_reports_failures(level, state):
    command = "[11] x" if level & 8 else "x"
    texts = [(10, OPENED), (10 if level & 8 else 11, f"(root) CMD ({command})")]
    texts += [(10, f"(root) END ({command})")] if level & 2 else []
    messages = [
        (time, "CRON", pid, text, None, f"/usr/sbin/CRON -f -L {level}")
        for time, (pid, text) in enumerate([*texts, (10, CLOSED)])
    ]
    assert summarize_runs(track_messages(messages))["x"][:2] == (state, 1)


def test_new_log_level_does_not_make_earlier_runs_successes():
    messages = [(0, "CRON", 10, OPENED), (0, "CRON", 11, "(root) CMD (x)"), (5, "CRON", 10, CLOSED)]
    assert summarize_runs(track_messages(messages, log_level=15)) == {"x": ("unknown", 5, None)}


@pytest.mark.parametrize("seed", range(30))
def test_run_gets_its_own_end_or_none(seed):
    generator, messages, expected_ends = random.Random(seed), [], {}
    for minute in range(5):
        for index in range(generator.randint(1, 5)):
            pid, command = 100 * minute + index + 10, f"job {minute} {index}"
            opened = 60 * minute + generator.random()
            started = opened + generator.random() / 5
            expected_ends[command] = started + generator.choice([0.01, 3, 200])
            session = str(pid) if generator.random() < 0.5 else None
            messages += [
                (opened, "CRON", pid, OPENED, str(pid)),
                (started, "CRON", pid + 20, f"(root) CMD ({command})", session),
                (expected_ends[command], "CRON", pid, CLOSED, str(pid)),
            ]
    runs = track_messages(sorted(messages), restarts=seed % 2)
    assert len(runs) == len(expected_ends)
    assert all(
        run.state == "unknown" and run.finished in (None, expected_ends[run.job]) for run in runs
    )


def test_state_stays_small_if_no_end_is_logged():
    for identifier in ("CRON", "CROND"):
        tracker = CronRunTracker(CronState(), lambda *_: "job")
        for minute in range(500):
            tracker.add_message(
                60 * minute, identifier, minute + 2, "(root) CMD (x --password=abc)"
            )
        assert len(encoded_state := msgspec.json.encode(tracker.state)) < 3000
        assert b"abc" not in encoded_state


@pytest.mark.parametrize(
    ("options", "level"),
    [('"-L 15"', 15), ("-f -L15", 15), ("-fL 7", 7), ('"-l"', None), ("", None)],
)
def test_find_log_level(options, level):
    assert find_log_level(options) == level

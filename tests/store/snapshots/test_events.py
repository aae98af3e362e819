import sqlite3
from contextlib import closing
from datetime import date
from math import inf

import pytest

from pyscheduler.schedule.model.events import Event
from pyscheduler.schedule.model.heartbeats import Heartbeat
from pyscheduler.schedule.model.memory_snapshot import MemorySnapshot
from pyscheduler.store.read_connection import open_for_reading
from pyscheduler.store.snapshots.job_cache import read_job_index
from pyscheduler.store.snapshots.store_snapshot import StoreSnapshot
from pyscheduler.store.tables.events import insert_event
from pyscheduler.store.tables.heartbeats import write_heartbeat
from pyscheduler.store.write_connection import open_for_writing
from pyscheduler.system.processes import get_hostname

EVENTS = [
    Event("hold", "a", 100, "ann", "disk", until=200, id=1),
    Event("hold", "a", 150, "ann", "longer", until=300, id=2),
    Event("ack", "b", 160, id=3),
    Event("hold", "a", 400, id=4),
    Event("release", "a", 500, id=5),
    Event("mark", "b", 600, run_date=date(2027, 1, 5), outcome="success", id=6),
]
DEFINITION_TIMES = [("a", 50), ("a", 450)]


@pytest.fixture
def store(tmp_path):
    with open_for_writing(path := tmp_path / "runs.db") as connection:
        for event in EVENTS:
            insert_event(connection, event)
        connection.executemany(
            "INSERT INTO sightings (job, at, definition) VALUES (?, ?, '')", DEFINITION_TIMES
        )
        for at in (100, 110, 120, 130):
            write_heartbeat(connection, "daemon", at, at + 10, stopped=at == 130)
        with closing(open_for_reading(path)) as reader:
            yield connection, lambda now: StoreSnapshot(reader, read_job_index(reader, {}), now)


@pytest.fixture(params=["memory", "store"])
def build_snapshot(request, store):
    heartbeats = [Heartbeat("daemon", get_hostname(), 130, 140, True, 100)]
    if request.param == "memory":
        return lambda now: MemorySnapshot(now, (), EVENTS, DEFINITION_TIMES, heartbeats)
    return store[1]


@pytest.mark.parametrize(
    ("now", "expected_spans"),
    [
        (99, []),
        (120, [(100, 200)]),
        (450, [(100, 300), (400, inf)]),
        (999, [(100, 300), (400, 500)]),
    ],
)
def test_holds_reflect_snapshot_time(build_snapshot, now, expected_spans):
    assert [(hold.start, hold.end) for hold in build_snapshot(now).get_holds("a")] == expected_spans


def test_events_acknowledgements_and_first_seen(build_snapshot):
    assert build_snapshot(999).get_events("b") == [EVENTS[2], EVENTS[5]]
    assert build_snapshot(400).get_all_events(150, inf) == EVENTS[1:4]
    assert [build_snapshot(now).get_last_ack_time("b") for now in (159, 160)] == [None, 160]
    assert [build_snapshot(now).get_first_seen("a") for now in (49, 449, 450)] == [None, 50, 450]
    is_held = [bool(build_snapshot(999).find_hold_at("a", at)) for at in (99, 100, 299, 300)]
    assert is_held == [False, True, True, False]


def test_heartbeat_reflects_snapshot_time(build_snapshot):
    assert build_snapshot(99).get_latest_heartbeat() is None
    expected = Heartbeat("daemon", get_hostname(), 110, 120, False, 100)
    assert build_snapshot(115).get_latest_heartbeat() == expected
    assert build_snapshot(999).get_latest_heartbeat().stopped


def test_job_stats_expire_with_hold(store):
    assert store[1](170).get_job_stats("a").expires_at == 300


def test_events_increment_change_number_and_heartbeats_do_not(store):
    connection, _ = store

    def read_change_numbers():
        return dict(connection.execute("SELECT name, change FROM jobs"))

    before = read_change_numbers()
    write_heartbeat(connection, "tick", 700, 760)
    assert read_change_numbers() == before
    insert_event(connection, Event("ack", "a", 700))
    assert read_change_numbers()["a"] > before["a"]
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        connection.execute("UPDATE events SET who = 'someone else'")

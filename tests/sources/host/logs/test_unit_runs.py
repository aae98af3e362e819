import pytest
from msgspec.structs import replace

from pyscheduler.sources.host.logs.journal import parse_entries
from pyscheduler.sources.host.logs.unit_runs import TrackedUnit, UnitRunTracker, UnitState
from tests.support.hosts.root_directory import CAPTURE_DIRECTORY


def read_capture(name):
    return parse_entries((CAPTURE_DIRECTORY / name).read_bytes())


def track_entries(entries, boot_time=None):
    """Return `(state, duration, exit_code)` of the runs of each unit."""
    keys = {(e.uid, e.user_unit) if e.user_unit else (None, e.unit) for e in entries}
    units = {key: TrackedUnit(key[1].removeprefix("s-").removesuffix(".service")) for key in keys}
    tracker, runs = UnitRunTracker(UnitState(), units), {}
    for entry in entries:
        tracker.add_entry(entry)
    if boot_time:
        tracker.record_reboot(boot_time)
    for run in tracker.pop_changed_runs():
        duration = run.finished and round(run.finished - run.started)
        runs.setdefault(run.job, []).append((run.state, duration, run.exit_code))
    return runs


@pytest.mark.parametrize("version", [252, 257])
def test_each_invocation_is_one_run(version):
    runs = track_entries(read_capture(f"systemd{version}-services.jsonl"))
    expected_runs = {
        "success": [("success", 4, 0)],
        "simple": [("success", 4, 0)],
        "fast": [("success", 0, 0)],
        "failure": [("failed", 2, 3)],
        "simple-failure": [("failed", 1, 4)],
        "missing": [("failed", 0, 203)],
        "signal": [("failed", 0, 137)],
        "timeout": [("timeout", 2, 143)],
        "retry": [("failed", 0, 1), ("failed", 0, 1)],
        "condition": [("skipped", 0, None)],
        "exec-condition": [("skipped", 0, None)],
        "dependency": [("skipped", 0, None)],
    }
    assert {name: runs[name] for name in expected_runs} == expected_runs


def test_stopped_service_is_killed():
    runs = track_entries(read_capture("systemd257-stop.jsonl"))
    assert runs == {"overlap": [("killed", 0, 143)], "stop": [("killed", 0, None)]}


def test_simple_user_service_has_no_outcome():
    runs = track_entries(read_capture("systemd257-user.jsonl"))
    assert runs == {"failure": [("failed", 2, 3)], "simple": [("unknown", None, None)]}


def test_reboot_loses_the_runs_in_progress():
    entries = read_capture("systemd257-services.jsonl")
    runs = track_entries(entries, boot_time=entries[-1].time + 100)
    assert (runs["overlap"][0][0], runs["success"][0][0]) == ("lost", "success")


def test_skip_with_the_previous_invocation_id_is_a_run_of_its_own():
    skip, *entries = read_capture("systemd252-services.jsonl")
    entries = [entry for entry in entries if entry.unit == "s-fast.service"]
    fields = {"unit": entries[0].unit, "invocation_id": entries[0].invocation_id}
    skip = replace(skip, microseconds=skip.microseconds + 60 * 10**6, **fields)
    assert track_entries([*entries, skip]) == {"fast": [("success", 0, 0), ("skipped", 0, None)]}


def test_only_the_service_manager_is_trusted():
    entries = read_capture("systemd252-services.jsonl")
    assert track_entries([replace(entry, pid=1234) for entry in entries]) == {}


def test_resource_usage_is_added_to_the_finished_run():
    [usage] = read_capture("systemd257-resources.jsonl")
    entries = [
        entry
        for entry in read_capture("systemd257-services.jsonl")
        if entry.unit == "s-success.service"
    ]
    usage = replace(
        usage, unit=entries[0].unit, invocation_id=entries[0].invocation_id, peak_memory="4096"
    )
    tracker = UnitRunTracker(UnitState(), {(None, usage.unit): TrackedUnit("a")})
    for entry in (*entries, usage):
        tracker.add_entry(entry)
    [run] = tracker.pop_changed_runs()
    assert (run.state, run.cpu_seconds, run.peak_memory) == ("success", 2.747, 4096)

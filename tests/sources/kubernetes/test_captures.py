"""Syncs of replies that were captured from Kubernetes 1.36."""

import threading
from contextlib import closing
from datetime import UTC, datetime

from pyscheduler.monitoring.monitor import open_monitor
from pyscheduler.sources.synchronizer import Synchronizer
from tests.support.commands import run_cli
from tests.support.kubernetes.replay_server import CAPTURED_AT, read_capture
from tests.support.recording import read_rows, wait_until
from tests.support.source_contract import SOURCE_NAME


def read_results(project, name):
    rows = read_rows(project.store, "job, state, exit_code, reason")
    return [row[1:] for row in rows if row[0] == f"remote/default/{name}"]


def read_firings(project, name):
    rows = read_rows(project.store, "job, scheduled_for")
    firings = [firing for job, firing in rows if job == f"remote/default/{name}"]
    return sorted(f"{datetime.fromtimestamp(firing, UTC):%H:%M:%S}" for firing in firings if firing)


def get_problem_kinds(project, now):
    problems = project.get_problems(now)
    return {problem.key.rpartition("/")[2]: problem.kind for problem in problems}


def test_each_started_job_is_one_run_with_its_result(project):
    result = project.sync_once(CAPTURED_AT)
    assert (result.status.error, result.status.warnings) == (None, ())
    assert (result.job_count, result.changed_run_count) == (22, 28)  # two pods cannot start
    assert read_results(project, "retry") == [("success", 0, None)] * 3
    assert read_results(project, "failure") == [("failed", 3, "BackoffLimitExceeded")]
    assert read_results(project, "oom") == [("failed", 137, "OOMKilled, BackoffLimitExceeded")]
    assert read_results(project, "on-failure") == [("failed", None, "BackoffLimitExceeded")]
    assert read_results(project, "deadline") == [("timeout", None, "DeadlineExceeded")]
    assert read_results(project, "replace") == [("running", None, None)]
    tails = dict(read_rows(project.store, "job, log_tail"))
    assert tails["remote/default/failure"] == b"output of failure-29990127-cnc7q\n"
    assert project.sync_once(CAPTURED_AT).changed_run_count == 0


def test_every_scheduled_run_is_at_a_firing_of_its_job(project, server):
    project.sync_once(CAPTURED_AT)
    jobs, rows = project.config.jobs, read_rows(project.store, "job, scheduled_for")
    assert [job for job, firing in rows if firing is None] == ["remote/default/suspended"]  # manual
    assert all(jobs[job].schedule.last_until(firing) == firing for job, firing in rows if firing)
    assert not [note for job in jobs.values() for note in job.origin.notes if "Ignored" in note]


def test_firing_comes_from_the_name_if_the_annotation_is_missing(project, server):
    for job in server.objects["jobs"]:
        job["metadata"]["annotations"].pop("batch.kubernetes.io/cronjob-scheduled-timestamp", None)
    project.sync_once(CAPTURED_AT)
    assert read_firings(project, "every") == ["11:24:30", "11:26:00"]
    assert read_firings(project, "success") == ["11:25:00", "11:26:00", "11:27:00"]


def test_pod_that_cannot_start_is_late_with_its_reason_in_the_first_sync(project):
    project.sync_once(CAPTURED_AT)
    assert project.read_states("default/image-pull") == []
    assert get_problem_kinds(project, CAPTURED_AT) == {
        "image-pull": "late",
        "unschedulable": "late",
        "deadline": "timeout",
        **dict.fromkeys(["failure", "oom", "on-failure"], "failed"),
    }
    messages = [problem.cause.message[:1] for problem in project.get_problems(CAPTURED_AT)]
    assert ("cannot start (ImagePullBackOff), scheduled ",) in messages


def test_status_names_an_oom_kill(project):
    project.sync_once(CAPTURED_AT)
    result = run_cli("status", "-c", str(project.config_path), "--now", "2027-01-08T11:27:21Z")
    assert "oom failed at 11:27, exit 137 (OOMKilled)" in result.stdout


def test_forbidden_overlap_is_not_missed(project, server):
    server.objects["cronjobs"] = [
        item for item in server.objects["cronjobs"] if item["metadata"]["name"] == "forbid"
    ]
    project.sync_once(CAPTURED_AT)
    project.sync_once(CAPTURED_AT + 170)
    assert get_problem_kinds(project, CAPTURED_AT + 170).get("forbid") in (None, "overrunning")


def test_suspended_cron_job_is_held(project, server):
    server.objects["cronjobs"][0]["spec"]["suspend"] = True
    project.sync_once(CAPTURED_AT)
    with open_monitor(project.workspace, CAPTURED_AT) as monitor:
        assert monitor.forecaster.snapshot.find_hold_at("remote/default/autumn", CAPTURED_AT)


def test_stopped_controller_is_one_problem(project, server):
    server.objects["jobs"] = server.objects["pods"] = []
    project.sync_once(CAPTURED_AT)
    assert "controller creates no Jobs" in project.sync_once(CAPTURED_AT + 600).status.error
    assert [problem.kind for problem in project.get_problems(CAPTURED_AT + 600)] == ["source_down"]


def test_result_outlives_its_pod_and_its_job(project, server):
    project.sync_once(CAPTURED_AT)
    for plural in ("pods", "jobs"):
        server.objects[plural] = []
        project.sync_once(CAPTURED_AT + 1)
        assert read_results(project, "oom") == [("failed", 137, "OOMKilled, BackoffLimitExceeded")]
    assert project.read_states("default/replace") == ["lost"]


def assert_deleted_jobs_are_stored(project):
    names = "history-zero", "ttl", "deadline", "failure", "replace"
    states = [project.read_states(f"default/{name}") for name in names]
    assert states == [["success"], ["success"], ["timeout"], ["failed"], ["killed"]]


def test_jobs_deleted_between_two_syncs_are_replayed(project, server):
    server.objects["jobs"] = server.objects["pods"] = []
    project.sync_once(CAPTURED_AT)
    server.events["jobs"] = read_capture("1.36-job-watch.jsonl")
    project.sync_once(CAPTURED_AT + 1)
    assert_deleted_jobs_are_stored(project)


def test_watch_delivers_deleted_jobs_and_lists_again_after_a_410(project, server):
    jobs, server.objects["jobs"], has_changed = server.objects["jobs"], [], threading.Event()
    syncer = Synchronizer(
        project.config,
        SOURCE_NAME,
        project.store,
        clock=lambda: CAPTURED_AT,
        on_change=has_changed.set,
    )
    with closing(syncer):
        syncer.sync_once()
        server.requests.clear()
        server.events["jobs"] += read_capture("1.36-job-watch.jsonl")
        assert has_changed.wait(15)
        wait_until(lambda: syncer.sync_once() and project.read_states("default/replace"))
        wait_until(
            lambda: syncer.sync_once() and project.read_states("default/failure") == ["failed"]
        )
        assert_deleted_jobs_are_stored(project)
        assert "jobs" not in [name for _, name, query, _ in server.requests if "limit" in query]
        server.objects["jobs"] = jobs
        server.events["jobs"] += read_capture("1.36-watch-410.jsonl")
        wait_until(lambda: syncer.sync_once() and project.read_states("default/retry"))
        assert syncer.sync_once().status.error is None
    assert len(read_rows(project.store)) == 5 + 28


def test_expired_page_token_restarts_the_list(project, server):
    replies = read_capture("1.36-list-410.json")

    def expire_token(handler, resource, query):
        if resource == "jobs" and query.get("continue") == "20" and replies:
            handler.send_json(410, replies.pop())
            return True
        return False

    server.intercept = expire_token
    assert project.sync_once(CAPTURED_AT).changed_run_count == 28
    assert not replies

"""A job's `kubernetes` key, its manifest, and an executor that cannot create the Job."""

import json

import pytest

from pyscheduler.config import ConfigError
from pyscheduler.runner.cluster_launcher import ClusterLaunch
from pyscheduler.sources.kubernetes.executor.manifest import build_job_name, build_manifest
from pyscheduler.store.cluster_launches import list_launch_tokens, read_launch, write_launch
from tests.support.kubernetes.cluster import build_job_spec
from tests.support.recording import read_full_log, wait_until
from tests.support.runners import ProjectFixture


@pytest.mark.parametrize(
    ("target", "expected_text"),
    [
        ("{source: remote, image: x}", "is read-only; set `actions: true`"),
        ("{source: remot, image: x}", "unknown source 'remot'; did you mean"),
        ("{source: remote}", "add `image` or `template`"),
        ("{image: x}", "'source' is missing"),
        ("{source: remote, image: x, namespace: Batch}", "is not a namespace"),
        ("{source: remote, template: missing.yaml}", "missing.yaml cannot be read"),
        ("{source: remote, template: kubeconfig}", "must hold one Job"),
    ],
)
def test_invalid_target_is_one_error_with_its_line(project, settings, target, expected_text):
    project.write_config(settings, f"jobs:\n  train:\n    kubernetes: {target}")
    with pytest.raises(ConfigError) as error:
        _ = project.config
    [issue] = error.value.mistakes
    assert expected_text in issue.message and issue.line == 4


def test_job_opts_out_of_the_default_target(project, settings):
    text = "defaults: {kubernetes: {source: remote, image: x}}\n"
    text += "jobs: {train: {}, local: {command: ls, kubernetes: null}, cron: {external: true}}"
    project.write_config(settings | {"actions": True}, text)
    assert [bool(job.kubernetes) for job in project.config.jobs.values()] == [True, False, False]


@pytest.mark.parametrize(
    ("job", "expected_prefix"),
    [("etl/Load_All", "etl-load-all"), ("é", "job"), ("x" * 99, "x" * 46)],
)
def test_job_name_is_a_valid_label(job, expected_prefix):
    assert build_job_name(job, "0123456789abcdef") == f"{expected_prefix}-0123456789abcdef"


def test_template_keeps_its_settings_but_not_its_retries_or_cleanup(tmp_path):
    spec = build_job_spec(restart_policy="OnFailure", backoffLimit=6, ttlSecondsAfterFinished=0)
    variables = [{"name": "A", "value": "old"}, {"name": "B", "value": "$(A)"}]
    spec["template"]["spec"]["containers"][0] |= {"args": ["old"], "env": variables}
    template = {"kind": "Job", "metadata": {"name": "old", "namespace": "gpu"}, "spec": spec}
    (path := tmp_path / "job.yaml").write_text(json.dumps(template), "utf-8-sig")
    run = {"job": "train", "token": "ab", "timeout": 60, "env": {"A": "pa$$"}}
    run["command"] = ["sh", "-c", "echo $(date)"]
    manifest = build_manifest(ClusterLaunch(run, "", None, None, "batch", None, str(path)))
    assert (manifest["metadata"]["name"], manifest["metadata"]["namespace"]) == ("train-ab", "gpu")
    pod_spec = manifest["spec"].pop("template")["spec"]
    assert manifest["spec"] == {"backoffLimit": 0, "activeDeadlineSeconds": 70}
    assert pod_spec["restartPolicy"] == "Never"
    assert pod_spec["containers"][0] == {
        "name": "main",
        "image": "example.invalid/job",
        "command": ["sh", "-c", "echo $$(date)"],
        "env": [{"name": "A", "value": "pa$$$$"}, {"name": "B", "value": "$(A)"}],
    }


def test_launch_file_that_others_can_write_is_ignored(tmp_path):
    write_launch(store := tmp_path / "runs.db", "ab", b"{}")
    assert (list_launch_tokens(store), read_launch(store, "ab")) == (["ab"], b"{}")
    (tmp_path / "runs.db-cluster/ab").chmod(0o660)
    assert list_launch_tokens(store) == []


def test_rejected_job_fails_with_the_details_only_in_its_log(server, settings, tmp_path):
    def reject_job(handler, *_):
        handler.send_json(422 if handler.command == "POST" else 404, {"message": "bad hunter2"})
        return True

    server.intercept = reject_job
    sources = json.dumps({"prod": settings | {"actions": True}})
    with ProjectFixture(tmp_path) as project:
        project.write_config("train: {kubernetes: {source: prod, image: x}}", f"sources: {sources}")
        project.run_pysched("run", "train")
        wait_until(lambda: project.read_states() == ["train failed"], 60)
        [run] = project.read_runs()
        assert run["reason"] == "could not start: the API server rejected the Job; see the log"
        assert b"bad hunter2" in read_full_log(project.store, run["log"])
        wait_until(lambda: not list_launch_tokens(project.store))

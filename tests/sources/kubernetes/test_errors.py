"""Each fault gives one clear message, loses nothing and reveals no secret."""

import json
import sys

import pytest

from pyscheduler.errors import SourceError
from pyscheduler.sources.kubernetes.client import KubernetesClient, build_path
from pyscheduler.sources.kubernetes.resources import Job
from pyscheduler.sources.secrets import SecretReader
from tests.support.kubernetes.loopback import write_kubeconfig
from tests.support.kubernetes.replay_server import CAPTURED_AT, TOKEN
from tests.support.recording import read_rows


def reply_for(resource_suffix, status, message):
    def intercept(handler, resource, _):
        if is_match := resource.endswith(resource_suffix):
            handler.send_json(status, {"message": message})
        return is_match

    return intercept


def truncate_jobs(*, is_complete):
    def intercept(handler, resource, query):
        if is_match := resource == "jobs" and "continue" in query:
            handler.send_chunks(200, [b'{"metadata": {}, "items": ['], is_complete=is_complete)
        return is_match

    return intercept


@pytest.mark.parametrize(
    ("intercept", "expected_text"),
    [
        (truncate_jobs(is_complete=False), "is truncated"),
        (truncate_jobs(is_complete=True), "is truncated"),
        (reply_for("cronjobs", 403, 'User "x" cannot list "cronjobs"'), "grant that in a Role"),
        (reply_for("cronjobs", 404, "not found"), "needs Kubernetes 1.21"),
        (reply_for("cronjobs", 401, "Unauthorized"), "rejected the credentials of the context"),
        (reply_for("pods", 500, f"bad token {TOKEN}"), "answered 500: bad token [redacted]"),
        (reply_for("pods", 302, "moved"), "answered 302"),
    ],
)
def test_server_fault_is_one_error_and_keeps_the_data(project, server, intercept, expected_text):
    project.sync_once(CAPTURED_AT)
    rows, server.intercept = read_rows(project.store, "token, state"), intercept
    result = project.sync_once(CAPTURED_AT + 1)
    assert expected_text in result.status.error
    assert (result.job_count, read_rows(project.store, "token, state")) == (22, rows)
    assert not any(
        TOKEN.encode() in path.read_bytes()
        for path in project.store.parent.glob("*.db*")
        if path.is_file()
    )


@pytest.mark.parametrize(
    ("resource", "expected_text"), [("pods", "exit codes and logs"), ("/log", "pods/log")]
)
def test_missing_right_to_pods_is_a_warning(project, server, resource, expected_text):
    server.intercept = reply_for(resource, 403, 'User "x" cannot list "pods"')
    status = project.sync_once(CAPTURED_AT).status
    assert status.error is None
    assert [expected_text in warning for warning in status.warnings] == [True]
    assert project.read_states("default/oom") == ["failed"]


def test_source_that_only_runs_jobs_needs_no_cron_jobs(project, server, settings):
    server.intercept = reply_for("cronjobs", 403, 'User "x" cannot list "cronjobs"')
    job = "jobs: {train: {kubernetes: {source: remote, image: train}}}"
    project.write_config(settings | {"actions": True}, job)
    status = project.sync_once().status
    assert (status.error, status.warnings) == (None, ())


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        (None, "does not exist"),
        ("", "is invalid"),
        (f"users: [{{token: {TOKEN}", "is invalid"),
        ("contexts: [{name: a}, {name: b}]", "no current context; set `context` to one of: a, b"),
    ],
)
def test_unusable_kubeconfig_is_not_quoted(project, kubeconfig, text, expected_text):
    kubeconfig.unlink() if text is None else kubeconfig.write_text(text)
    error = project.sync_once().status.error
    assert expected_text in error and TOKEN not in error


def test_kubeconfig_with_bom_and_crlf_and_a_token_file(project, kubeconfig):
    (kubeconfig.parent / "token").write_text(f"{TOKEN}\n")
    text = json.dumps(json.loads(kubeconfig.read_text()), indent=1)
    text = text.replace(f'"token": "{TOKEN}"', '"tokenFile": "token"')
    kubeconfig.write_text(text, "utf-8-sig", newline="\r\n")
    assert project.sync_once(CAPTURED_AT).status.error is None


def test_rotated_token_is_read_again(project, server, kubeconfig):
    write_kubeconfig(kubeconfig, server.url, "expired")
    client = KubernetesClient(str(kubeconfig), None, SecretReader(project.config.sources["remote"]))
    with pytest.raises(SourceError, match="rejected the credentials"):
        client.list_objects(build_path("", "jobs"), Job)
    write_kubeconfig(kubeconfig, server.url, TOKEN)
    assert len(client.list_objects(build_path("", "jobs"), Job)[0]) == 30


@pytest.mark.parametrize("exit_code", [0, 1])
def test_credential_plugin_gives_the_token_or_is_named(project, kubeconfig, exit_code):
    version = "client.authentication.k8s.io/v1"
    reply = json.dumps(
        {"apiVersion": version, "kind": "ExecCredential", "status": {"token": TOKEN}}
    )
    script = f"echo '{reply}' | tee /dev/stderr; exit {exit_code}"
    contents = json.loads(kubeconfig.read_text())
    plugin = {"apiVersion": version, "command": "sh", "args": ["-c", script]}
    contents["users"][0]["user"] = {"exec": plugin}
    kubeconfig.write_text(json.dumps(contents))
    error = project.sync_once(CAPTURED_AT).status.error
    message = (
        "the credential plugin sh of the context 'test' failed; `kubectl auth whoami` shows why"
    )
    assert error == (message if exit_code else None)


def test_switched_context_does_not_mix_two_clusters(project, kubeconfig):
    project.sync_once(CAPTURED_AT)
    kubeconfig.write_text(kubeconfig.read_text().replace('context": "test"', 'context": "other"'))
    assert "changed from 'test' to 'other'" in project.sync_once(CAPTURED_AT).status.error


def test_missing_extra_gives_the_install_command(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "kubernetes", None)
    assert project.sync_once().status.error.endswith("pip install 'pyscheduler[kubernetes]'")

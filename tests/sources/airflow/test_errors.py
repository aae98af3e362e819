"""Each fault gives one clear message, with no secret in it."""

import json
import ssl
import subprocess
from contextlib import closing

import pytest

from pyscheduler.config.errors import ConfigError
from pyscheduler.sources.airflow import client
from tests.support.airflow.replay import PASSWORD, ReplayedAirflow
from tests.support.commands import run_cli


def build_raw_reply(status, body="", header="Server: test"):
    return f"HTTP/1.1 {status}\r\n{header}\r\nConnection: close\r\n\r\n{body}".encode()


@pytest.mark.parametrize(
    ("path", "reply", "expected"),
    [
        ("/dags", build_raw_reply("200 OK", '{"dags": [{"dag'), "is truncated, or is not JSON"),
        ("/dags", build_raw_reply("200 OK", '{"dags": [{}]}'), "missing required field `dag_id`"),
        ("/dags", build_raw_reply("200 OK", "[" * 5000), "the reply to GET /api/v2/dags"),
        ("/dags", build_raw_reply("200 OK", " " * 2**21), "is larger than 1 MiB"),
        ("/dags", build_raw_reply("403 Forbidden"), "needs a valid token with the Viewer role"),
        ("/dags", build_raw_reply("500 Error", '{"detail": "first-session-token"}'), "[redacted]"),
        ("/auth/token", build_raw_reply("422 Error", json.dumps({"detail": [PASSWORD]})), "422"),
        ("/auth/token", build_raw_reply("401 Error"), "or the password in $AIRFLOW_PASSWORD"),
        ("/monitor/health", build_raw_reply("404 Not Found"), "has no Airflow 3 API"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_reply_is_one_message(airflow, project, monkeypatch, path, reply, expected):
    monkeypatch.setattr(client, "MAX_REPLY_BYTES", 2**20)
    airflow.raw_replies[path] = reply
    error = project.sync_at().error
    assert expected in error and PASSWORD not in error and airflow.token not in error


def test_airflow_2_is_refused_before_any_login(airflow, project):
    airflow.replies["/api/v1/health"] = airflow.replies.pop("/monitor/health")
    assert project.sync_at().error.endswith(
        "is Airflow 2, which is not supported; pysched needs Airflow 3"
    )
    assert [method for method, _, _ in airflow.requests] == ["GET", "GET"]


def test_dead_scheduler_is_one_problem_and_runs_still_sync(airflow, project):
    airflow.replies["/monitor/health"]["scheduler"]["status"] = "unhealthy"
    project.sync_at()
    assert "its scheduler has stopped" in project.sync_at(project.now + 86400).error
    assert project.read_states("nightly_orders") == ["success"]
    assert [problem.kind for problem in project.get_problems(project.now)] == ["source_down"]


def test_only_a_read_is_repeated_on_a_closed_connection(airflow, project):
    airflow.dags.clear()
    airflow.reset_paths.add("/dags")
    assert project.sync_at().error is None
    airflow.reset_paths.add("/auth/token")
    assert "POST /auth/token" in project.sync_at().error


def test_one_unreadable_dag_is_a_warning_until_it_can_be_read(airflow, project):
    airflow.raw_replies["/dags/publish/tasks"] = build_raw_reply("500 Internal Server Error")
    status = project.sync_at()
    assert status.error is None and status.warnings[0].startswith("the tasks of publish cannot")
    airflow.raw_replies.clear()
    assert project.sync_at().warnings == ()
    assert project.config.jobs["remote/publish/join"].depends_on
    assert project.read_states("publish/join") == ["success"]


def test_redirect_is_not_followed(airflow, project):
    with closing(ReplayedAirflow()) as other:
        header = f"Location: {other.url}/auth/token"
        airflow.raw_replies["/auth/token"] = build_raw_reply("307 Moved", header=header)
        assert f"redirects to {other.url}" in project.sync_at().error
        assert other.requests == []


def test_certificate_is_verified_and_ca_file_adds_a_ca(airflow, project, tmp_path):
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout key.pem -out ca.pem"
    options = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("ca.pem", "key.pem")
    with closing(ReplayedAirflow(context)) as secure:
        secure.dags.clear()
        project.write_config(secure.settings)
        assert (
            "is not trusted: self-signed certificate; for a private CA" in project.sync_at().error
        )
        assert secure.requests == []
        project.write_config(secure.settings | {"ca_file": "absent.pem"})
        assert project.sync_at().error.startswith(f"ca_file: {tmp_path}/absent.pem cannot be")
        project.write_config(secure.settings | {"ca_file": "ca.pem"})
        assert project.sync_at().error is None


def test_source_option_takes_credentials_from_the_environment(airflow, project, monkeypatch):
    airflow.dags.clear()
    monkeypatch.delenv("AIRFLOW_USERNAME", raising=False)
    assert "set AIRFLOW_USERNAME" in run_cli("sync", f"--source=airflow:{airflow.url}").output
    monkeypatch.setenv("AIRFLOW_USERNAME", "viewer")
    assert run_cli("sync", f"--source=airflow:{airflow.url}/").exit_code == 0
    result = run_cli("sync", f"--source=airflow:{airflow.url.replace('//', '//a:hunter2@')}")
    assert "must not contain credentials" in result.output and "hunter2" not in result.output


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"url": "airflow.test"}, "write Airflow's base URL"),
        ({"url": "http://airflow.test:99999"}, "write Airflow's base URL"),
        ({"token_env": "TOKEN"}, "password_env and token_env are alternatives"),
        ({"timezones": {"etl": "Berlin/Europe"}}, "Berlin/Europe"),
    ],
)
def test_invalid_settings_are_config_errors(airflow, project, settings, expected):
    project.write_config(airflow.settings | settings)
    with pytest.raises(ConfigError, match=expected):
        project.sync_at()

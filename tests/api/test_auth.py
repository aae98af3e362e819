"""API access control. The tests listen only on loopback."""

import os
import socket
from pathlib import Path

import pytest

from pyscheduler.api.auth import build_allowed_hosts
from pyscheduler.system.socket_owner import find_socket_owner
from tests.support.commands import run_cli, write_project
from tests.support.nightly_chain import CHAIN_CONFIG
from tests.support.recording import call_as_user


def test_unknown_host_header_is_rejected(start_server):
    write_project(CHAIN_CONFIG)
    server = start_server("--allow-host", "jobs.example")
    accepted = ["localhost", f"LOCALHOST:{server.port}", "127.0.0.1", "[::1]:80", "jobs.example"]
    rejected = ["other.example", "localhost.example", "127.0.0.1.example", ""]
    statuses = [server.get("/api/runs", Host=host).status for host in accepted + rejected]
    assert statuses == [200] * len(accepted) + [400] * len(rejected)


def test_non_loopback_bind_allows_any_host_unless_hosts_are_listed():
    assert build_allowed_hosts("0.0.0.0", []) == ["*"]
    assert "*" not in build_allowed_hosts("0.0.0.0", ["jobs.example"])


@pytest.mark.parametrize("from_file", [True, False])
def test_token_is_required_except_for_health_check(start_server, from_file):
    write_project(CHAIN_CONFIG)
    Path("token").write_text("s3cret\n")
    server = (
        start_server("--token-file", "token")
        if from_file
        else start_server(env={"PYSCHED_TOKEN": "s3cret"})
    )
    for path in ("/api/forecast", "/api/runs", "/api/status", "/openapi.json"):
        assert server.get(path).headers["WWW-Authenticate"] == "Bearer"
        for header in ("Bearer s3cre", "Bearer s3cret!", "Basic s3cret", "Bearer", "Bearer é"):
            assert server.get(path, Authorization=header).status == 401
        assert server.get(path, Authorization="bearer s3cret").status == 200
    assert server.get("/healthz").status == 200


@pytest.mark.parametrize(
    ("options", "token", "expected_error"),
    [
        *((["--host", host], None, "needs a token") for host in ("0.0.0.0", "::", "", "a.example")),
        (["--host", "0.0.0.0"], "", "must contain a token"),
        ([], "two words", "must contain a token"),
        (["--allow-host", "http://a.example"], None, "omit any scheme or port"),
        (["--allow-host", "a.example:80"], None, "omit any scheme or port"),
        (["-c", "absent.yaml"], None, "cannot be read"),
    ],
)
def test_invalid_serve_options_are_rejected(monkeypatch, tmp_path, options, token, expected_error):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it would listen"))
    result = run_cli("serve", *options, env={"PYSCHED_TOKEN": token})
    assert result.exit_code == 2 and expected_error in result.stderr


def test_port_in_use_is_reported(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as listening_socket:
        port = listening_socket.getsockname()[1]
        result = run_cli("serve", "--port", str(port))
    assert result.stderr == f"cannot listen on 127.0.0.1 port {port}: address already in use\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="acts as another user")
def test_server_without_token_rejects_other_users(start_server):
    write_project(CHAIN_CONFIG)
    server = start_server()
    assert server.get("/api/runs", **{"X-Forwarded-For": "192.0.2.1"}).status == 200

    def get_statuses():
        return [server.get(path).status for path in ("/api/runs", "/api/status", "/healthz")]

    assert call_as_user(54321, 54321, get_statuses) == "[401, 401, 200]"


def test_closed_or_listening_socket_has_no_owner():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()) as client:
            addresses = client.getsockname(), client.getpeername()
            assert find_socket_owner(*addresses) == os.geteuid()
        assert find_socket_owner(*addresses) is None
        assert find_socket_owner(listener.getsockname(), listener.getsockname()) is None


def test_token_is_required_where_peer_users_are_unknown(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pyscheduler.api.auth.find_socket_owner", lambda *_: None)
    result = run_cli("serve", "--port", "0")
    assert result.exit_code == 2 and "needs a token" in result.stderr

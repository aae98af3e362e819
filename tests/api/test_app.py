"""API tests against a real server on loopback."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from urllib.parse import urljoin

from jsonschema import Draft202012Validator

from pyscheduler.workspace.workspace import Workspace
from tests.support.commands import run_cli_json, write_project
from tests.support.nightly_chain import CHAIN_CONFIG, build_run_row, write_chain_project
from tests.support.recording import build_exec_command, read_rows, run_wrapped_script

NOW = "2025-06-10T03:00"
PATHS = ["/api/forecast", "/api/runs", "/api/status"]


def test_responses_match_cli_json_and_openapi_schema(start_server):
    extra_jobs = "  rates: {schedule: {cron: '*/20 * * * *', params: {to: eu}}, tags: fx}\n"
    write_chain_project(build_run_row("dump", "01:00", "04:00"), extra_jobs=extra_jobs)
    server = start_server()
    openapi_document = server.get("/openapi.json").json
    for request, command in {
        f"/api/forecast?now={NOW}": f"forecast --now {NOW}",
        f"/api/forecast?now={NOW}&start=%2B1h&end=+2d": f"forecast --now {NOW} --from +1h --to +2d",
        f"/api/forecast?now={NOW}+02:00&tag=fx": f"forecast --now {NOW} --tag fx",
        f"/api/forecast?now={NOW}&job=dump&job=report": (
            f"forecast --now {NOW} --job dump --job report"
        ),
        "/api/forecast?start=2080-01-01&end=2080-01-02": (
            "forecast --from 2080-01-01 --to 2080-01-02"
        ),
        "/api/runs": "runs",
        f"/api/runs?now={NOW}&job=dump&start=-2d": f"runs --now {NOW} --job dump --from -2d",
        f"/api/status?now={NOW}": f"status --now {NOW}",
    }.items():
        body = server.get(request).json
        assert body and body == run_cli_json(*command.split()), request
        success_response = openapi_document["paths"][request.partition("?")[0]]["get"]["responses"][
            "200"
        ]
        schema = success_response["content"]["application/json"]["schema"]
        Draft202012Validator(schema | {"components": openapi_document["components"]}).validate(body)
    api_problems, cli_problems = (
        [(problem["job"], problem["affects"]) for problem in status["problems"]]
        for status in (server.get("/api/status").json, run_cli_json("status"))
    )
    assert api_problems and api_problems == cli_problems
    assert server.get("/api/forecast?end=now&job=rates").json == []


def test_pagination_is_complete_with_equal_start_times(start_server):
    simultaneous_runs = [build_run_row(f"job{n}", "01:00", "01:05") for n in range(12)]
    write_chain_project(
        *simultaneous_runs,
        build_run_row("dump", "01:00", "01:01", "failed"),
        build_run_row("dump", "01:02"),
    )
    server = start_server()
    for query, options in {"": [], "&job=dump&end=2025-06-11": ["--job", "dump"]}.items():
        for limit in (1, 4, 11, 41):
            pages, path = [], f"/api/runs?limit={limit}{query}"
            while path:
                response = server.get(path)
                pages.append(response.json)
                link = re.fullmatch(r'<(.*)>; rel="next"', response.headers.get("Link", ""))
                path = link and urljoin(path, link[1])
            assert [run for page in pages for run in page] == run_cli_json("runs", *options)
            assert {len(page) for page in pages[:-1]} <= {limit} and pages[-1]


def test_invalid_request_returns_error_message(start_server):
    frequent_jobs = "".join(f"  m{n}: {{schedule: '* * * * *'}}\n" for n in range(3))
    write_chain_project(extra_jobs=frequent_jobs)
    server = start_server()
    for request, status, expected_error in [
        ("/api/forecast?start=soon", 400, "start: 'soon' is not a time"),
        ("/api/forecast?start=", 400, "start cannot be '': it is empty"),
        ("/api/forecast?end=-1h", 400, "end ('-1h') is before now"),
        ("/api/forecast?end=2999-01-01", 400, "exceeds the limit of 366 days"),
        ("/api/forecast?end=%2B360d", 400, "over the limit of 1,000,000 entries"),
        ("/api/forecast?start=9999-12-31", 400, "outside the years"),
        ("/api/forecast?strat=now", 400, "unknown parameter 'strat'; did you mean 'start'?"),
        ("/api/forecast?end=now&end=now", 400, "end is given more than once"),
        ("/api/forecast?job=dunp", 400, "unknown job 'dunp'; did you mean 'dump'?"),
        ("/api/forecast?tag=%FF%00", 400, "unknown tag"),
        ("/api/forecast?job=" + "x" * 501, 400, "'job' exceeds the limit of 500 characters"),
        ("/api/runs?limit=0", 400, "limit cannot be '0': expected int >= 1"),
        ("/api/runs?limit=10001", 400, "<= 10000"),
        ("/api/runs?limit=many", 400, "limit cannot be 'many'"),
        ("/api/runs?cursor=nan_1", 400, "follow the Link header"),
        ("/api/runs?start=now&end=-1d", 400, "end ('-1d') is before start ('now')"),
        ("/api/status?now=never", 400, "now: 'never' is not a time"),
        ("/api/logs", 404, "/openapi.json lists the paths"),
    ]:
        response = server.get(request)
        assert response.status == status and expected_error in response.json["error"], (
            request,
            response.text,
        )
    assert [server.get(path, "POST").status for path in PATHS] == [405] * 3


def test_responses_omit_commands_environment_and_logs(start_server):
    config = "jobs:\n  job: {command: echo hush1, env: {KEY: hush2}, schedule: '* * * * *'}\n"
    store_path = write_project(config).store_path
    run_wrapped_script(store_path, "echo hush3; exit 1")
    server = start_server()
    responses = [server.get(path) for path in [*PATHS, "/healthz", "/openapi.json"]]
    assert (
        all(response.status == 200 for response in responses) and "job failed" in responses[2].text
    )
    Path("scheduler.yaml").write_text(config.replace("{KEY: hush2}", "{KEY=hush2}"))
    error_responses = [server.get(path) for path in [*PATHS, "/healthz"]]
    assert [response.status for response in error_responses] == [503] * 4
    assert not any("hush" in response.text for response in responses + error_responses)


def test_responses_reflect_config_and_store_changes(start_server):
    store_path = write_project(CHAIN_CONFIG).store_path
    server = start_server()
    assert server.get("/api/status").json["status"] == "unknown"
    Path("scheduler.yaml").write_text("jobs: {fresh: {external: true, schedule: '@daily'}}")
    assert [entry["job"] for entry in server.get("/api/forecast").json] == ["fresh"]
    for script, expected_status in (("false", "critical"), ("true", "ok")):
        run_wrapped_script(store_path, script)
        assert server.get("/api/status").json["status"] == expected_status
    assert server.get("/healthz").json == {"status": "ok"}
    for file in filter(Path.is_file, store_path.parent.glob("runs.db*")):
        file.unlink()
    store_path.write_bytes(b"rubbish" * 1000)
    assert [server.get(path).status for path in [*PATHS, "/healthz"]] == [503] * 4
    assert str(store_path) in server.get("/api/runs").json["error"]


def test_concurrent_clients_succeed_during_writes(start_server):
    write_chain_project()
    store_path, server, writers_done = Workspace().store_path, start_server(), Event()
    initial_run_count = len(read_rows(store_path))

    def write_runs(job):
        for _ in range(8):
            subprocess.run(build_exec_command(store_path, "true", job=job), check=True, timeout=60)

    def poll_endpoints(client_index):
        statuses = []
        while len(statuses) < 4 or not writers_done.is_set():
            path = [*PATHS, "/healthz"][(client_index + len(statuses)) % 4]
            statuses.append(server.get(path).status)
        return statuses

    with ThreadPoolExecutor(53) as pool:
        readers = pool.map(poll_endpoints, range(50))
        try:
            list(pool.map(write_runs, ["dump", "index", "other"]))
        finally:
            writers_done.set()
        assert {status for statuses in readers for status in statuses} == {200}
    assert len(server.get("/api/runs").json) == initial_run_count + 24

"""Debian's Prometheus, with the scrape config and the rules of docs/metrics.md."""

import json
import re
import subprocess
import time
from contextlib import suppress
from urllib.request import Request, urlopen

import yaml

from tests.support.integration import (
    REPOSITORY_DIRECTORY,
    build_cached_directory,
    find_free_port,
    run_server,
)
from tests.support.recording import PYSCHED, wait_until
from tests.support.timeline import TuiFixture

TOKEN = "test-token"


def extract_prometheus(directory):
    """Unpack the package: installing it would start a service on every interface."""
    directory.mkdir()
    subprocess.run(["apt-get", "-qq", "update"], check=True)
    subprocess.run(["apt-get", "-qq", "download", "prometheus"], cwd=directory, check=True)
    subprocess.run(["dpkg-deb", "-x", *directory.glob("*.deb"), directory], check=True)


def fetch_text(port, path):
    request = Request(
        f"http://127.0.0.1:{port}{path}", headers={"Authorization": f"Bearer {TOKEN}"}
    )
    with suppress(OSError), urlopen(request, timeout=10) as response:
        return response.read().decode()
    return ""


def write_failing_project(directory):
    """`load` has failed, `report` cannot meet its deadline, and no daemon or sync has run."""
    firing = time.time() // 60 * 60 - 3600
    project = TuiFixture(directory)
    project.write_config(f"""
        timezone: UTC
        sources: {{web: {{type: ssh, host: 127.0.0.1}}}}
        jobs:
          load: {{schedule: "{time.strftime("%M %H", time.gmtime(firing))} * * *", command: x}}
          report: {{depends_on: load, deadline: 30m, command: x}}
          'a "quoted" \\ name': {{external: true}}
    """)
    project.insert_run("load", firing, 1, "failed")


def test_prometheus_scrapes_metrics_and_documented_rules_fire(tmp_path):
    bin_directory = build_cached_directory("prometheus", 1, extract_prometheus) / "usr/bin"
    api_port, prometheus_port = find_free_port(), find_free_port()
    manual = (REPOSITORY_DIRECTORY / "docs/metrics.md").read_text()
    scrape_text, rules_text = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    scrape_text = scrape_text.replace("8470", str(api_port)).replace("/etc/prometheus", ".")
    (tmp_path / "pysched-token").write_text(TOKEN)
    (tmp_path / "rules.yml").write_text(rules_text)
    (tmp_path / "prometheus.yml").write_text(
        "global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [rules.yml]\n"
        + scrape_text
    )
    write_failing_project(tmp_path)
    rule_names = {rule["alert"] for rule in yaml.safe_load(rules_text)["groups"][0]["rules"]}

    def get_firing_rules():
        alerts = json.loads(fetch_text(prometheus_port, "/api/v1/alerts"))["data"]["alerts"]
        return {alert["labels"]["alertname"] for alert in alerts if alert["state"] == "firing"}

    prometheus = [
        bin_directory / "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address=127.0.0.1:{prometheus_port}",
    ]
    serve = [*PYSCHED, "serve", f"--port={api_port}", "--token-file=pysched-token"]
    with run_server(
        prometheus,
        tmp_path / "prometheus.log",
        lambda: fetch_text(prometheus_port, "/-/ready"),
        cwd=tmp_path,
    ):
        with run_server(
            serve, tmp_path / "serve.log", lambda: fetch_text(api_port, "/healthz"), cwd=tmp_path
        ):
            metrics = fetch_text(api_port, "/metrics")
            assert "pysched_job_running" in metrics
            check_command = [bin_directory / "promtool", "check", "metrics"]
            subprocess.run(check_command, input=metrics, text=True, check=True)
            wait_until(lambda: get_firing_rules() == rule_names - {"PyschedUnavailable"}, 60)
        wait_until(lambda: "PyschedUnavailable" in get_firing_rules(), 60)

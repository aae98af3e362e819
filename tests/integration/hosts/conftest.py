"""Two machines, which start together so that the tests wait only once for cron's next minute."""

from contextlib import ExitStack

import pytest

from tests.support.hosts.machine import PYSCHED, Machine
from tests.support.hosts.ssh_server import SshServer
from tests.support.hosts.workload import install_workload, wait_for_first_runs
from tests.support.source_contract import SourceProject


@pytest.fixture(scope="package")
def machines():
    with ExitStack() as stack:
        default_machine, verbose_machine = Machine(), Machine()
        verbose_machine.write_file("/etc/default/cron", 'EXTRA_OPTS="-L 15"\n')
        verbose_machine.write_file(
            "/root/.local/bin/pysched", f'#!/bin/sh\nexec {PYSCHED} "$@"\n', 0o755
        )
        for machine in (default_machine, verbose_machine):
            stack.callback(machine.remove)
            install_workload(machine)
        yield default_machine, verbose_machine


@pytest.fixture(scope="package")
def default_machine(machines):
    """Its cron logs no exit statuses, and pysched is not on its PATH."""
    wait_for_first_runs(machines[0])
    return machines[0]


@pytest.fixture(scope="package")
def verbose_machine(machines):
    """Its cron runs with `-L 15`, and root has pysched in ~/.local/bin."""
    wait_for_first_runs(machines[1])
    return machines[1]


@pytest.fixture(scope="package")
def plain_server(default_machine):
    (server := SshServer(default_machine)).start()
    yield server
    server.stop()


@pytest.fixture(scope="package")
def pysched_server(verbose_machine):
    (server := SshServer(verbose_machine)).start()
    yield server
    server.stop()


@pytest.fixture
def open_project(tmp_path, monkeypatch):
    """Return a function that writes a config with one source into the working directory."""
    monkeypatch.chdir(tmp_path)
    return lambda settings, extra_yaml="": SourceProject(tmp_path, settings, extra_yaml)

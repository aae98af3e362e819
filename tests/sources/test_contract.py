"""The contract suite, on the source type that the synchronizer's own tests rely on."""

import time

import pytest

from tests.support.source_contract import SourceContract, SourceHarness


class FileHarness(SourceHarness):
    has_logs = True

    def __init__(self, scheduler):
        self._scheduler, self.settings = scheduler, scheduler.settings

    def add_job(self, name):
        self._scheduler.set_job(name)
        return name

    def remove_job(self, name):
        self._scheduler.delete_job(name)

    def add_run(self, name, *, succeeds=True, output=""):
        state = "success" if succeeds else "failed"
        self._scheduler.report_run(name, state, time.time() - 2, 1, output=output)

    def set_reachable(self, is_reachable):
        self._scheduler.update_state(error=None if is_reachable else "connection refused")


class TestFileSource(SourceContract):
    @pytest.fixture
    def harness(self, scheduler):
        return FileHarness(scheduler)

"""A `Simulation` with heartbeats, a polling monitor and a config file that can be edited."""

import json
import os
from contextlib import closing

from pyscheduler.config import load_config
from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.store.read_connection import open_for_reading
from pyscheduler.store.tables.heartbeats import write_heartbeat
from tests.support.simulation import Simulation

_HEARTBEAT_INTERVAL_SECONDS = 30


class MonitoredSimulation(Simulation):
    def __init__(self, directory, document, now):
        self._config_path, self.now = directory / "scheduler.yaml", now
        super().__init__(directory / "runs.db", self._write_config(document), now)
        self._reader = open_for_reading(self.store)
        self._monitor = JobMonitor(self.config)

    def close(self):
        with closing(self._reader):
            super().close()

    def edit_config(self, document):
        self.config = self._write_config(document)
        self.dispatcher.set_config(self.config)
        self._monitor = JobMonitor(self.config)

    def run_until(self, end):
        super().run_until(end)
        write_heartbeat(self.connection, "daemon", end, end + _HEARTBEAT_INTERVAL_SECONDS)
        return self

    def poll_problems(self):
        """Return the problems from one long-lived monitor, so that stale statuses show."""
        self._monitor.refresh(self._reader, self.now, has_changed=True)
        with self._monitor.open_transaction():
            self._monitor.compute_all_statuses()
            return self._monitor.get_problems()

    def _write_config(self, document):
        self._config_path.write_text(json.dumps({"defaults": {"command": "x"}} | document))
        os.utime(self._config_path, (self.now, self.now))
        return load_config(self._config_path)

"""The executor's main loop: a thread for each launch file, until none is left.

One executor serves a store and a user. It keeps no state outside the launch files, so any runner
can start another after a crash or a reboot.
"""

import os
import threading
import time
from contextlib import suppress

import msgspec

from pyscheduler.errors import StoreError
from pyscheduler.runner.cluster_launcher import ClusterLaunch, create_executor_lock
from pyscheduler.schedule.model.sources import SourceConfig
from pyscheduler.sources.kubernetes.client import KubernetesClient
from pyscheduler.sources.kubernetes.executor.cluster_run import ClusterRun
from pyscheduler.sources.kubernetes.executor.run_store import RunResult, RunStore
from pyscheduler.sources.secrets import SecretReader
from pyscheduler.sources.synchronizer import describe_error
from pyscheduler.store.cluster_launches import list_launch_tokens, read_launch, remove_launch

_POLL_INTERVAL_SECONDS = 0.2
_IDLE_TIMEOUT_SECONDS = 5  # a follower or a retry finds the executor still alive
_RETRY_DELAY_SECONDS = 1


class Executor:
    def __init__(self, store_path: str) -> None:
        self._store = RunStore(store_path)
        self._threads: dict[str, threading.Thread] = {}
        self._runs: dict[str, ClusterRun] = {}
        self._clients: dict[tuple[str, str | None], tuple[object, KubernetesClient]] = {}
        self._client_lock = threading.Lock()
        self._secrets = SecretReader(SourceConfig("", "kubernetes"))

    def run_until_idle(self) -> None:
        active_at = time.monotonic()
        while time.monotonic() - active_at < _IDLE_TIMEOUT_SECONDS:
            self._threads = {token: t for token, t in self._threads.items() if t.is_alive()}
            for token in list_launch_tokens(self._store.path) - self._threads.keys():
                thread = threading.Thread(target=self._run_launch, args=(token,), daemon=True)
                self._threads[token] = thread
                thread.start()
            if self._threads and not self._store.is_missing:
                active_at = time.monotonic()
                self._deliver_stop_requests()
            time.sleep(_POLL_INTERVAL_SECONDS)

    def _deliver_stop_requests(self) -> None:
        with suppress(StoreError):
            for token, reason in self._store.read_stop_requests():
                if run := self._runs.get(token):
                    run.request_stop(reason)

    def _get_client(self, kubeconfig: str, context: str | None) -> KubernetesClient:
        """Return a shared client, which is replaced when its kubeconfig is edited."""
        paths = filter(os.path.exists, kubeconfig.split(os.pathsep))
        version, key = list(map(os.path.getmtime, paths)), (kubeconfig, context)
        with self._client_lock:
            if key not in self._clients or self._clients[key][0] != version:
                self._clients[key] = version, KubernetesClient(kubeconfig, context, self._secrets)
            return self._clients[key][1]

    def _run_launch(self, token: str) -> None:
        """Complete the launch `token`. If its file remains, the main loop starts this again."""
        path = self._store.path
        try:
            # Without a valid file, a runner marks the run as lost.
            with suppress(msgspec.DecodeError):
                self._complete_run(
                    msgspec.json.decode(read_launch(path, token), type=ClusterLaunch)
                )
            remove_launch(path, token)
        except StoreError, OSError:
            time.sleep(_RETRY_DELAY_SECONDS)
        finally:
            self._runs.pop(token, None)

    def _complete_run(self, launch: ClusterLaunch) -> None:
        run = self._runs[launch.spec["token"]] = ClusterRun(launch, self._store, self._get_client)
        try:
            run.run_to_completion()
        except StoreError, OSError:
            raise
        except Exception as error:  # such as a template whose fields have the wrong types
            reason = self._secrets.redact(describe_error(error))
            result = RunResult("lost" if launch.is_submitted else "failed", reason)
            self._store.write_result(launch, result)


def run_executor(store_path: str) -> None:
    os.chdir("/")
    if create_executor_lock(store_path).acquire(blocking=False):  # held until the exit
        Executor(store_path).run_until_idle()

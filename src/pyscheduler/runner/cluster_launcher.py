"""The hand-over of claimed runs to the executor, which runs them as Kubernetes Jobs."""

import os
import subprocess
import threading
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from pyscheduler.config.sections.kubernetes import get_kubeconfig_paths
from pyscheduler.errors import StoreError
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.jobs import KubernetesTarget
from pyscheduler.store.cluster_launches import list_launch_tokens, write_launch
from pyscheduler.store.file_lock import FileLock
from pyscheduler.store.files import StrPath
from pyscheduler.system.detached import spawn_detached

if TYPE_CHECKING:
    from pyscheduler.runner.supervisor.protocol import LaunchSpec

_EXECUTOR_MODULE = "pyscheduler.sources.kubernetes.executor"


class ClusterLaunch(Struct):
    """The content of a launch file: all that the executor needs, and how far it has come."""

    spec: dict[str, Any]  # a `LaunchSpec`
    kubeconfig: str
    context: str | None
    namespace: str | None
    source_namespace: str | None  # applies if neither the job nor its template has one
    image: str | None
    template: str | None
    is_submitted: bool = False  # the Job may exist; `context` and `namespace` are then set
    job_uid: str | None = None  # set once the Job is known to exist
    termination: tuple[str, str] | None = None  # the state and the reason, once it is terminated
    log_position: str = "{}"
    log_size: int = 0  # at `log_position`


def create_executor_lock(store: StrPath) -> FileLock:
    return FileLock(store, f"cluster-{os.geteuid()}.executor")


class ClusterLauncher:
    def __init__(self, store: StrPath) -> None:
        self._store = os.path.realpath(store)
        self._process: subprocess.Popen[bytes] | None = None

    def prepare_launches(self, config: Config, launch_specs: list[LaunchSpec]) -> list[LaunchSpec]:
        """Write the launch files of the runs on a cluster, and return the other `launch_specs`.

        The executor ignores a file unless its claim is committed.
        """
        local_specs = []
        for launch_spec in launch_specs:
            if target := config.jobs[launch_spec["job"]].kubernetes:
                self._write_launch(config, target, launch_spec)
            else:
                local_specs.append(launch_spec)
        return local_specs

    def _write_launch(
        self, config: Config, target: KubernetesTarget, launch_spec: LaunchSpec
    ) -> None:
        source = config.sources[target.source]
        launch = ClusterLaunch(
            dict(launch_spec),
            get_kubeconfig_paths(source),
            source.options.get("context"),
            target.namespace,
            next(iter(source.options.get("namespaces", ())), None),
            target.image,
            str(target.template) if target.template else None,
        )
        try:
            write_launch(self._store, launch_spec["token"], msgspec.json.encode(launch))
        except OSError as error:
            raise StoreError(f"cannot write beside {self._store}: {error.strerror}") from None

    def ensure_executor(self) -> None:
        """Start the executor if there are launch files, and no executor is alive."""
        is_alive = self._process is not None and self._process.returncode is None
        if is_alive or not list_launch_tokens(self._store):
            return
        if (lock := create_executor_lock(self._store)).acquire(blocking=False):
            lock.release()
            self._process = spawn_detached(_EXECUTOR_MODULE, self._store)
            threading.Thread(target=self._process.communicate, daemon=True).start()

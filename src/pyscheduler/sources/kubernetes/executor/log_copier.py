"""The copying of a pod's output to the log of its run."""

import threading
from collections.abc import Callable
from contextlib import closing, suppress

import msgspec

from pyscheduler.errors import PyschedError
from pyscheduler.runner.cluster_launcher import ClusterLaunch
from pyscheduler.sources.kubernetes.client import KubernetesClient
from pyscheduler.sources.kubernetes.pod_logs import LogPosition, iter_log_chunks
from pyscheduler.sources.kubernetes.resources import Pod
from pyscheduler.store.logs import LogWriter


class LogCopier:
    """Appends to the log of `launch`. `save_launch` persists `launch.log_position`."""

    def __init__(
        self, store_path: str, launch: ClusterLaunch, save_launch: Callable[[], None]
    ) -> None:
        self._launch, self._save_launch = launch, save_launch
        self._writer = LogWriter(store_path, launch.spec["log"], launch.spec.get("max_log_size"))
        self._writer.resume_existing_log()
        # A killed executor may have written output, but not the position that follows it.
        self._unsaved_size = max(self._writer.total_size - launch.log_size, 0)
        self._lock = threading.Lock()
        self._reader_id = 0  # only the newest reader may write
        self.is_following = False

    @property
    def position(self) -> LogPosition:
        return msgspec.json.decode(self._launch.log_position, type=LogPosition)

    def follow_output(self, client: KubernetesClient, pod: Pod, notify: Callable[[], None]) -> None:
        """Copy the output of `pod` on a thread, and call `notify` when its stream ends."""

        def run_reader(reader_id: int, position: LogPosition) -> None:
            try:
                with suppress(PyschedError):  # `copy_output` reports an error that lasts
                    self._copy_chunks(client, pod, reader_id, position, follow=True)
            finally:
                self.is_following = False
                notify()

        self.is_following = True
        threading.Thread(target=run_reader, args=self._start_reader(), daemon=True).start()

    def copy_output(self, client: KubernetesClient, pod: Pod) -> None:
        """Copy all the output of `pod` that is not in the log yet."""
        self._copy_chunks(client, pod, *self._start_reader(), follow=False)

    def write_message(self, message: str) -> None:
        with self._lock, suppress(PyschedError):
            self._writer.write(f"pysched: {message}\n".encode(errors="replace"))
            self._save_size()

    def close(self) -> None:
        self._start_reader()
        with suppress(PyschedError):
            self._writer.close()

    def _start_reader(self) -> tuple[int, LogPosition]:
        with self._lock:
            self._reader_id += 1
            return self._reader_id, self.position

    def _copy_chunks(
        self,
        client: KubernetesClient,
        pod: Pod,
        reader_id: int,
        start: LogPosition,
        *,
        follow: bool,
    ) -> None:
        with closing(iter_log_chunks(client, pod, start, follow=follow)) as chunks:
            for data, position in chunks:
                with self._lock:
                    if reader_id != self._reader_id:
                        return
                    self._writer.write(data[self._unsaved_size :])
                    self._unsaved_size = max(self._unsaved_size - len(data), 0)
                    self._launch.log_position = msgspec.json.encode(position).decode()
                    self._save_size()

    def _save_size(self) -> None:
        self._launch.log_size = self._writer.total_size - self._unsaved_size
        self._save_launch()

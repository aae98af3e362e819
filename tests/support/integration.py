"""Install and start what the tests in tests/integration need. Downloads are cached."""

import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

REPOSITORY_DIRECTORY = Path(__file__).parents[2]
CACHE_DIRECTORY = Path(os.environ.get("INTEGRATION_CACHE", REPOSITORY_DIRECTORY / ".integration"))


def build_cached_directory(name: str, key: object, build: Callable[[Path], object]) -> Path:
    """Return a directory that `build` has filled. It is rebuilt if `key` changes."""
    directory = CACHE_DIRECTORY / f"{name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:8]}"
    marker_path = directory / ".complete"
    if not marker_path.exists():
        shutil.rmtree(directory, ignore_errors=True)
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        build(directory)
        marker_path.touch()
    return directory


def install_debian_packages(*packages: str) -> None:
    """Install those of `packages` that are missing. Requires root."""
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ", *packages]
    statuses = subprocess.run(query, capture_output=True, text=True).stdout.split()
    if statuses != ["installed"] * len(packages):
        environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        for arguments in (["update"], ["install", "--yes", "--no-install-recommends", *packages]):
            subprocess.run(["apt-get", "-qq", *arguments], env=environment, check=True)


def install_conda_packages(name: str, *packages: str) -> Path:
    """Return the `bin` directory of an environment with `packages` from conda-forge."""

    def create_environment(directory: Path) -> None:
        command = ["micromamba", "create", "-qy", "-p", directory, "-c", "conda-forge", *packages]
        subprocess.run(command, check=True)

    return build_cached_directory(name, packages, create_environment) / "bin"


def install_python_packages(name: str, *requirements: str, python: str = sys.executable) -> Path:
    """Return the `bin` directory of a virtual environment with `requirements`."""

    def create_environment(directory: Path) -> None:
        subprocess.run([python, "-m", "venv", directory], check=True)
        subprocess.run([directory / "bin/pip", "install", "--quiet", *requirements], check=True)

    key = (requirements, os.path.realpath(shutil.which(python) or python))
    return build_cached_directory(name, key, create_environment) / "bin"


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def run_server(
    command: Sequence[str | Path],
    log_path: Path,
    is_ready: Callable[[], object],
    timeout_seconds: float = 120,
    **popen_options,
) -> Iterator[subprocess.Popen]:
    """Start `command`, wait until `is_ready()`, and terminate its process group afterwards."""
    with log_path.open("ab") as log:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            **popen_options,
        )
    try:
        deadline = time.monotonic() + timeout_seconds
        while not is_ready():
            if process.poll() is not None or time.monotonic() > deadline:
                output = log_path.read_text(errors="replace")[-4000:]
                raise RuntimeError(f"{command[0]} did not become ready; its output:\n{output}")
            time.sleep(0.2)
        yield process
    finally:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(20)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

"""A Debian machine with a real systemd, journald, cron and rsyslog, in private namespaces."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.integration import (
    CACHE_DIRECTORY,
    REPOSITORY_DIRECTORY,
    build_cached_directory,
    install_debian_packages,
)

SCRIPT = Path(__file__).with_name("start_systemd.sh")
PYSCHED = str(Path(sys.executable).with_name("pysched"))
_SUITE = "bookworm"  # the journal of a later systemd has no audit sessions in a container


def _install_root(directory):
    install_debian_packages("mmdebstrap")
    subprocess.run([SCRIPT, "install", directory, _SUITE], check=True, capture_output=True)


class Machine:
    """It has no network. This checkout and its Python are mounted at their own paths."""

    def __init__(self):
        packages = re.findall(r"--include=\S+", SCRIPT.read_text())
        image = build_cached_directory("systemd", (_SUITE, packages), _install_root) / "root"
        self.directory = directory = Path(tempfile.mkdtemp(prefix="machine-", dir=CACHE_DIRECTORY))
        self.root = directory / "root"
        self.root.mkdir()
        # Nothing changes an existing file in /usr, and hard links are fast to create and delete.
        other_paths = [path for path in image.iterdir() if path.name != "usr"]
        subprocess.run(["cp", "-a", "--link", image / "usr", self.root], check=True)
        subprocess.run(["cp", "-a", *other_paths, self.root], check=True)
        self._mounts = {str(REPOSITORY_DIRECTORY), sys.prefix, sys.base_prefix} - {"/usr"}
        (directory / "mounts").write_text("".join(f"{path}\n" for path in sorted(self._mounts)))

    def start(self):
        subprocess.run([SCRIPT, "start", self.directory], check=True, stdout=subprocess.DEVNULL)

    def stop(self):
        subprocess.run([SCRIPT, "stop", self.directory], check=True)

    def crash(self):
        subprocess.run([SCRIPT, "stop", self.directory, "KILL"], check=True)

    def remove(self):
        self.stop()
        shutil.rmtree(self.directory)

    def get_path(self, path):
        return self.root / path.lstrip("/")

    def write_file(self, path, text, mode=0o644):
        (file := self.get_path(path)).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(mode)

    def build_command(self, *arguments, verb="exec"):
        return [str(SCRIPT), verb, str(self.directory), "env", "HOME=/root", *arguments]

    def run_command(self, *arguments, check=True):
        result = subprocess.run(self.build_command(*arguments), capture_output=True, text=True)
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def run_script(self, script):
        return self.run_command("sh", "-ec", script)

    def find_files(self, *tests):
        """Return the files that pass the `tests` of `find`, outside the mounted directories."""
        skipped_paths = ["/proc", "/sys", "/dev", "/run", *self._mounts]
        prunes = [word for path in skipped_paths for word in ("-path", path, "-prune", "-o")]
        return self.run_command("find", "/", *prunes, *tests, "-print").splitlines()

    def run_pysched_json(self, *arguments):
        return json.loads(self.run_command(PYSCHED, *arguments, "--json", check=False))

"""A real sshd on loopback, with a host key, a client key and a known_hosts file of its own."""

import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.support.integration import find_free_port, install_debian_packages, run_server
from tests.support.recording import wait_until

_SERVER_CONFIG = """\
ListenAddress 127.0.0.1:{port}
HostKey {directory}/host_key
AuthorizedKeysFile {directory}/client_key.pub
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
MaxStartups 200
"""
# Every name is an alias of the server, so no test can reach another host.
_CLIENT_CONFIG = """\
Host *
    HostName 127.0.0.1
    Port {port}
    HostKeyAlias test-server
    IdentityFile {key}
    IdentitiesOnly yes
    IdentityAgent none
    UserKnownHostsFile {directory}/known_hosts
    GlobalKnownHostsFile /dev/null
    StrictHostKeyChecking yes
"""
_SERVER_DIRECTORY = "/etc/test-sshd"


def generate_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)


class SshServer:
    """Its sessions run inside `machine`."""

    def __init__(self, machine):
        install_debian_packages("openssh-client")
        self.machine, self.port = machine, find_free_port()
        self.directory = machine.get_path(_SERVER_DIRECTORY)
        self.directory.mkdir()
        self.log_path = self.directory / "log"
        self._stack = ExitStack()
        for name in ("host_key", "client_key"):
            generate_key(self.directory / name)
        host_key = (self.directory / "host_key.pub").read_text()
        (self.directory / "known_hosts").write_text(f"test-server {host_key}")
        config = _SERVER_CONFIG.format(port=self.port, directory=_SERVER_DIRECTORY)
        (self.directory / "sshd_config").write_text(config)
        self.client_config = self.write_client_config(self.directory / "ssh_config")

    def write_client_config(self, path: Path, *, port=None, key=None):
        key = key or self.directory / "client_key"
        text = _CLIENT_CONFIG.format(port=port or self.port, key=key, directory=self.directory)
        path.write_text(text)
        return path

    def build_settings(self, host="root@db1", **settings):
        """Return the config entry of an `ssh` source that reads this server."""
        return {
            "type": "ssh",
            "host": host,
            "ssh_options": ["-F", str(self.client_config)],
        } | settings

    def start(self):
        self.machine.run_script("mkdir -p /run/sshd")
        options = "-D", "-e", "-f", f"{_SERVER_DIRECTORY}/sshd_config", "-o", "LogLevel=VERBOSE"
        command = self.machine.build_command("/usr/sbin/sshd", *options, verb="serve")
        self._stack.enter_context(run_server(command, self.log_path, self._is_listening))

    def stop(self):
        """Stop listening, and end the sessions, as a host that goes down does."""
        # The machine's PID namespace has only this server's processes under that name.
        pids = self.machine.run_command("pgrep", "-x", "sshd", check=False).split()
        if pids:
            self.machine.run_command("kill", *pids, check=False)
        wait_until(lambda: not self.machine.run_command("pgrep", "-x", "sshd", check=False))
        self._stack.close()

    def count_log_lines(self, text):
        return self.log_path.read_text().count(text)

    def _is_listening(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), timeout=1):
            return True
        return False

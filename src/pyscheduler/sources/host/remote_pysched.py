"""The pysched that is installed on a host, called through the host's shell."""

import shlex
import time

import msgspec

from pyscheduler.errors import SourceError
from pyscheduler.sources.host.export_format import (
    FORMAT_VERSION,
    RUN_ID_PREFIX,
    ExportedLog,
    ExportPage,
)
from pyscheduler.sources.host.shell import ScriptError, Shell
from pyscheduler.sources.records import ActionRequest, LogChunk, LogRequest

_TIMEOUT_SECONDS = 60
# A non-interactive shell's PATH lacks the directories that pipx and `pip --user` install to.
_FIND_PROGRAM = "program=$(PATH=$PATH:$HOME/.local/bin:/usr/local/bin; command -v pysched)"


class ExportError(SourceError):
    """The host answers, but its pysched cannot export."""


class OutdatedPyschedError(ExportError):
    """The host's pysched predates `pysched export`."""


class RemotePysched:
    """`config_path` is a path on the host, or None for the config that pysched finds there."""

    def __init__(self, shell: Shell, config_path: str | None) -> None:
        self._shell = shell
        # The shell starts in the home directory.
        self._config_path = config_path and config_path.removeprefix("~/")

    def read_page(self, since: float, cursor: str | None) -> ExportPage | None:
        """Return the next page of the export, or None if pysched is not installed."""
        return self._export(ExportPage, f"--since={since}", f"--cursor={cursor or ''}")

    def read_log(self, request: LogRequest) -> LogChunk:
        run_id = (request.run.log_reference or "").removeprefix(RUN_ID_PREFIX)
        log = self._export(ExportedLog, f"--log={run_id}", f"--offset={request.position or 0}")
        if log is None:
            raise SourceError("pysched is no longer installed on the host")
        return LogChunk(log.data, str(log.offset))

    def perform_action(self, request: ActionRequest) -> str:
        arguments = [f"--note={request.note}"]
        if request.kind in ("run", "mark"):
            values = {"date": request.run_date, "firing": request.firing}
            arguments += (f"--{name}={value}" for name, value in values.items() if value)
        if request.kind == "run" and request.downstream:
            arguments.append("--downstream")
        if request.kind == "hold" and request.until:
            arguments.append(f"--for={max(round(request.until - time.time()), 1)}s")
        arguments += ["--", request.job.name, *filter(None, [request.outcome])]
        if not (reply := self._run_command(request.kind, *arguments)):
            raise SourceError("pysched is no longer installed on the host")
        return reply.decode(errors="replace").partition("\n")[0]

    def _export[T](self, reply_type: type[T], *arguments: str) -> T | None:
        try:
            reply = self._run_command("export", f"--format={FORMAT_VERSION}", *arguments)
            return msgspec.json.decode(reply, type=reply_type) if reply else None
        except ScriptError as error:
            if "no command 'export'" in str(error):
                message = "the host's pysched is too old to export its jobs and runs; upgrade it"
                raise OutdatedPyschedError(message) from None
            raise ExportError(f"`pysched export` failed on the host: {error}") from None
        except (msgspec.DecodeError, UnicodeError) as error:
            raise ExportError(f"`pysched export` printed an invalid reply: {error}") from None

    def _run_command(self, name: str, *arguments: str) -> bytes:
        """Return the output of a pysched command, or nothing if pysched is not installed."""
        config_option = [f"--config={self._config_path}"] if self._config_path else []
        words = shlex.join([name, *config_option, *arguments])
        script = f'{_FIND_PROGRAM} || exit 0\nexec "$program" {words}'
        return self._shell.run_script(script, _TIMEOUT_SECONDS)

"""The command group. Each command's module is imported on first use."""

import gc
import io
import sys
from importlib import import_module
from typing import Any

import click

from pyscheduler.errors import PyschedError
from pyscheduler.text import format_suggestion, sanitize_text

# Command name to its module in `cli.commands`, which defines `<name>_command`. In help order.
_MODULES = {
    "tui": "tui",
    "demo": "demo",
    "status": "status",
    "forecast": "forecast",
    "why": "why",
    "backtest": "backtest",
    "jobs": "jobs",
    "runs": "runs",
    "logs": "logs",
    "stats": "stats",
    "windows": "windows",
    "sync": "sync",
    **dict.fromkeys(("run", "mark"), "actions"),
    **dict.fromkeys(("kill", "hold", "release", "ack"), "bulk_actions"),
    "backfill": "backfill",
    "exec": "exec",
    "tick": "tick",
    "daemon": "daemon",
    "suggest": "suggest",
    "import": "import_runs",
    "export": "export",
    "alerts": "alerts",
    "metrics": "metrics",
    "serve": "serve",
    "init": "init",
    "validate": "validate",
    "schema": "schema",
}


class _LazyCommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"no command {cmd_name!r}{format_suggestion(cmd_name, _MODULES)}")
        module = import_module(f"pyscheduler.cli.commands.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # The locale may not encode every job name.
        try:
            return super().invoke(ctx)
        except PyschedError as error:
            for line in str(error).splitlines():
                print(sanitize_text(line), file=sys.stderr)
            sys.exit(2)
        except UnicodeEncodeError as error:  # Python decodes an invalid byte to a lone surrogate.
            text = error.object[max(error.start - 60, 0) : error.end + 60]
            print(f"'{sanitize_text(text)}' is not valid UTF-8 text", file=sys.stderr)
            sys.exit(2)


@click.group(cls=_LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pyscheduler", message="pysched %(version)s")
def pysched() -> None:
    """See what ran, what runs next, and why. Start with `pysched demo`."""
    if not gc.isenabled():
        gc.freeze()
        gc.enable()

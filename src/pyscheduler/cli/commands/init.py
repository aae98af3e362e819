"""`pysched init`: write a config template."""

import shlex

import click

from pyscheduler.cli.output import print_line
from pyscheduler.config.paths import find_config
from pyscheduler.workspace.config_template import write_config_template


@click.command("init")
@click.option(
    "-c",
    "--config",
    type=click.Path(dir_okay=False, readable=False),
    help="The file to write. Default: $PYSCHED_CONFIG, then ./scheduler.yaml.",
)
@click.option(
    "--store",
    type=click.Path(dir_okay=False, readable=False),
    help="The config's `store`. Default: the store used so far without a config, if any.",
)
def init_command(config: str | None, store: str | None) -> None:
    """Write an example config. Nothing is overwritten."""
    path, store_path = write_config_template(config, store)
    print_line(f"Wrote {path}, with three example jobs to replace.")
    if store_path and not store:
        print_line(f"It keeps the runs recorded so far, in {store_path}")
    option = "" if find_config() == path else f" -c {shlex.quote(str(path))}"
    absolute_path = shlex.quote(str(path.absolute()))
    validate_line = f"pysched validate{option} && pysched tui{option}"
    exec_line = f"pysched exec -c {absolute_path} JOB -- COMMAND..."
    for purpose, line in (
        ("Check it, and see its timeline:", validate_line),
        ("Record a job's runs, from cron too:", exec_line),
    ):
        print_line()
        print_line(purpose)
        print_line(f"  {line}", "bold")

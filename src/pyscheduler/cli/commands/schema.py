"""`pysched schema`: the config's JSON Schema."""

import click

from pyscheduler.cli.options import add_workspace_options, json_option
from pyscheduler.cli.output import print_json
from pyscheduler.config import build_json_schema


@click.command("schema")
@json_option
@add_workspace_options
def schema_command(**_: object) -> None:
    """Print the config's JSON Schema, for editors."""
    print_json(build_json_schema())

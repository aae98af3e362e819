"""Entry point of the supervisor process. A running daemon restarts it by this module path."""

import sys

from pyscheduler.runner.supervisor.server import run_supervisor

run_supervisor(*sys.argv[1:])

"""Print the table of docs/performance.md. Arguments select the modules to measure."""

import sys
from importlib import import_module

from benchmarks.results import HEADER, format_row

# Ordered by set-up time, slowest last.
MODULES = (
    "clocks",
    "wrapper",
    "dispatch",
    "runner",
    "timeline",
    "views",
    "sources",
    "hosts",
    "airflow",
    "kubernetes",
    "reports",
    "alerts",
    "estimates",
    "endurance",
    "scale",
)

print(HEADER)
for name in sys.argv[1:] or MODULES:
    for row in import_module(f"benchmarks.{name}").run_benchmarks():
        print(format_row(row), flush=True)

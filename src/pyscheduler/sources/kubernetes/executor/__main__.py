import sys

from pyscheduler.sources.kubernetes.executor.service import run_executor

run_executor(sys.argv[1])

"""Entry point. `exec` bypasses click, whose import alone would triple its start-up time."""

import gc
import sys


def main() -> None:
    if sys.argv[1:2] == ["exec"]:
        from pyscheduler.cli.exec_fast_path import exec_if_valid

        exec_if_valid(sys.argv[2:])

    gc.disable()  # re-enabled after the command's import, which allocates but leaves no garbage
    from pyscheduler.cli.main import pysched

    pysched(prog_name="pysched")


if __name__ == "__main__":
    main()

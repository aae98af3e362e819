import re
import time

from tests.support.pty_driver import PtyApp
from tests.support.recording import PYSCHED, wait_until
from tests.support.timeline import TuiFixture


def count_bells(output):
    """BEL also terminates the sequence that sets the pointer's shape."""
    return re.sub(rb"\x1b\]22;\w*\x07", b"", output).count(b"\x07")


def test_new_critical_problem_rings_the_bell_and_sets_the_title(tmp_path):
    fixture = TuiFixture(tmp_path, "jobs: {load: {external: true}}")
    fixture.insert_run("load", time.time() - 600, 1)
    with PtyApp([*PYSCHED, "tui"]) as app:

        def wait_for_output(data):
            wait_until(lambda: app.read_until_quiet(0.05) is not None and data in app.output)

        app.wait_for("no problems")
        assert count_bells(app.output) == 0 and b"\x1b]2;" not in app.output
        fixture.insert_run("load", time.time() - 120, 1, "failed")
        wait_for_output(b"\x1b[22;2t\x1b]2;pysched: 1 critical: load failed")
        fixture.insert_run("load", time.time() - 30, 0)
        wait_for_output(b"\x1b]2;pysched\x1b\\")
        app.send("q")
        wait_for_output(b"\x1b[23;2t")
        assert count_bells(app.output) == 1

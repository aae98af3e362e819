import re
import shlex
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyscheduler.importers.crontab.jobs import import_crontabs
from pyscheduler.importers.crontab.parser import parse_crontab
from pyscheduler.importers.crontab.wrapping import wrap_crontabs
from pyscheduler.importers.exec_wrapper import ExecWrapper
from tests.support.recording import read_rows

WRAPPER = ExecWrapper(Path("/s/runs.db"), Path("/bin/pysched"), Path("/bin/python"))


def wrap_crontab_text(text, wrapper=WRAPPER, system=False):
    crontabs = [parse_crontab(text, "my.cron", system)]
    wrap_result = wrap_crontabs(crontabs, import_crontabs(crontabs, {}), wrapper)
    return wrap_result.files["my.cron"], wrap_result


def split_like_cron(text):
    """Split `text` into `(command, stdin)` with the algorithm of Debian's do_command.c."""
    command, is_escaped = "", False
    for index, character in enumerate(text):
        if is_escaped and character in "%\\":
            command = command[:-1]
        elif character == "%":
            return command, re.sub(r"(?<!\\)%", "\n", text[index + 1 :]).replace("\\%", "%")
        command += character
        is_escaped = character == "\\" and not is_escaped
    return command, ""


def run_like_cron(crontab, directory):
    *variables, line = crontab.splitlines()
    environment = {"SHELL": "/bin/sh", "PATH": "/usr/bin:/bin", "HOME": str(directory)}
    environment |= dict(variable.split("=") for variable in variables)
    command, stdin_text = split_like_cron(line.removeprefix("@daily "))
    process = subprocess.run(
        [environment["SHELL"], "-c", command],
        input=stdin_text.encode(),
        env=environment,
        cwd=directory,
        capture_output=True,
        timeout=30,
    )
    return process.returncode, process.stdout, process.stderr


@pytest.mark.parametrize(
    "crontab",
    [
        r"""@daily echo "a  b" 'c $d' it\'s ~ | tr a-z A-Z > out && cat out >&2; exit 3 # it's""",
        r"""@daily printf '\%s\n' 'a\\b'; cat%one%it's 100\%""",
        "SHELL=/bin/bash\n@daily [[ $BASH_VERSION ]] && echo {1..3} $0",
        "PATH=/nowhere\nPYTHONHOME=/nowhere\n@daily echo $PYTHONHOME; ls",
        "@daily /bin/echo plain words",
    ],
)
def test_wrapped_line_preserves_behavior_and_records_run(crontab, tmp_path):
    store_path = tmp_path / "it's 100% \\ odd" / "runs.db"
    wrapped_text, _ = wrap_crontab_text(crontab, ExecWrapper.from_installation(store_path))
    unwrapped_result = run_like_cron(crontab, tmp_path)
    assert unwrapped_result[1] or unwrapped_result[2]
    assert run_like_cron(wrapped_text, tmp_path) == unwrapped_result
    (store_link := tmp_path / "plain.db").symlink_to(store_path)
    assert read_rows(store_link, "exit_code") == [(unwrapped_result[0],)]
    assert import_crontabs([parse_crontab(wrapped_text, "my.cron")], {}).store_paths == [store_path]


@given(st.text("ab '\"\\%$;#`()é\udcff", max_size=20))
def test_inner_shell_receives_original_command(tail):
    wrapped_text, _ = wrap_crontab_text(f"@daily x{tail}\n")
    outer_command, stdin_text = split_like_cron(
        wrapped_text.removeprefix("@daily ").removesuffix("\n")
    )
    *_, shell, option, inner_command = shlex.split(outer_command)
    assert (shell, option) == ("/bin/sh", "-c")
    assert (inner_command, stdin_text) == split_like_cron(f"x{tail}")
    assert wrap_crontab_text(wrapped_text)[0] == wrapped_text


def test_wrapping_changes_only_commands():
    text = "# note\r\nA = 'b'\r\n\r\nnonsense\r\n 0  1\t* * *  www  -n /opt/tidy all"
    assert wrap_crontab_text(text, system=True)[0] == (
        "# note\nA = 'b'\n\nnonsense\n"
        " 0  1\t* * *  www  -n /bin/pysched exec --store /s/runs.db tidy-all -- /opt/tidy all\n"
    )


@pytest.mark.parametrize(
    ("text", "expected_reason"),
    [
        ("SHELL=/bin/tcsh\n@daily a\n", "SHELL is not sh-compatible"),
        (f"@daily /bin/echo {'é' * 480}\n", "limit of 998 bytes"),
    ],
)
def test_unwrappable_line_is_unchanged(text, expected_reason):
    wrapped_text, wrap_result = wrap_crontab_text(text)
    assert wrapped_text == text
    assert expected_reason in wrap_result.unwrapped[0].reason


def test_line_is_unchanged_if_user_cannot_run_pysched(tmp_path):
    (tmp_path / "pysched").touch(0o700)
    text = "@daily nobody tidy\n"
    wrapped_text, wrap_result = wrap_crontab_text(
        text, ExecWrapper(WRAPPER.store_path, tmp_path / "pysched", WRAPPER.python_path), True
    )
    assert wrapped_text == text
    assert wrap_result.unwrapped[0].reason.startswith("nobody cannot run")

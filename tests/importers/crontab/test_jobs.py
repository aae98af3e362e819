from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyscheduler.errors import PyschedError
from pyscheduler.importers.crontab.cron_host import CronHost
from pyscheduler.importers.crontab.jobs import build_crontab_config, import_crontabs
from pyscheduler.importers.crontab.parser import parse_crontab
from pyscheduler.schedule.clocks import Cron

OSLO = ZoneInfo("Europe/Oslo")
CRONTAB = """\
MAILTO = "ops@example.org"
# m h dom mon dow command
15 2 * * mon-fri /usr/local/bin/dump
# Start the tunnel
@reboot tunnel
CRON_TZ='Asia/Tokyo'
\t@daily\tbilling close
CRON_TZ=""
*/10 * * * * mail -s hello ops%body
"""


def import_crontab_text(text, system=None, file="my.cron"):
    return import_crontabs([parse_crontab(text, file, system)], {})


def generate_job_names(*lines):
    return [
        imported_job.name
        for imported_job in import_crontab_text("".join(f"{line}\n" for line in lines)).jobs
    ]


def test_each_line_becomes_external_job_with_timezone():
    config, import_result = build_crontab_config(CRONTAB, "my.cron", CronHost(zone=OSLO))
    assert import_result.rejected == []
    assert {job.name: (job.zone.key, job.description) for job in config.jobs.values()} == {
        "dump": ("Europe/Oslo", "/usr/local/bin/dump"),
        "tunnel": ("Europe/Oslo", "Start the tunnel"),
        "billing-close": ("Asia/Tokyo", "billing"),
        "mail-ops": ("Europe/Oslo", "mail"),
    }
    assert all(job.external and job.command is None for job in config.jobs.values())
    assert config.jobs["tunnel"].schedule == "manual"
    assert list(config.jobs["dump"].schedule.clocks) == [Cron("15 2 * * mon-fri", dialect="cronie")]


@pytest.mark.parametrize(
    "crontab_text",
    [
        CRONTAB.replace("\n", "\r\n"),
        CRONTAB.replace("\n", "\r"),
        CRONTAB.replace("\n", "  \n"),
        "\ufeff" + CRONTAB,
        CRONTAB.rstrip(),
    ],
)
def test_line_endings_bom_and_trailing_whitespace_are_ignored(crontab_text):
    assert import_crontab_text(crontab_text).jobs == import_crontab_text(CRONTAB).jobs


@pytest.mark.parametrize(
    ("line", "system", "expected_reason"),
    [
        ("export TOKEN=swordfish a b c d", False, "or NAME=value"),
        ("0 0 * * KEY=swordfish x", False, "five time fields"),
        ("0 0 * *", False, "five time fields"),
        ("0 0 * * *", False, "no command"),
        ("0 24 * * * x", False, "cron hour"),
        ("@dayly x", False, "did you mean '@daily'"),
        ("0 0 12 * * * x", False, "sixth time field"),
        ("0 0 12 * * MON-FRI x", False, "sixth time field"),
        ("0 0 * * fri-sun x", False, "write Sunday as 7"),
        ("0 22-2 * * * x", False, "is reversed"),
        ("0 22-2,5-4 * * * x", False, "is reversed"),
        ("* 2~4 * * * x", False, "random"),
        ("0\xa00 * * * * x", False, "U+00A0"),
        ("0 0 * * * /usr/bin/x --all", True, "needs a user"),
        ("0 0 * * * root", True, "needs a user"),
    ],
)
def test_invalid_line_is_rejected_with_reason(line, system, expected_reason):
    import_result = import_crontab_text(f"\n{line}\n@hourly root true\n", system)
    ((file, line_number, reason),) = import_result.rejected
    assert (file, line_number, len(import_result.jobs)) == ("my.cron", 2, 1)
    assert expected_reason in reason and "swordfish" not in reason


@pytest.mark.parametrize(
    ("expression", "effective_expression"),
    [
        ("0 22-2,5 * * *", "0 5 * * *"),
        ("50-10/5,20,50-10/5 1 * * *", "20 1 * * *"),
        ("0 1 * * Mon,Fri-Sun", "0 1 * * mon"),
        ("0 1 28-3,*/10 * mon", "0 1 1-31/10 * mon"),  # either day field may still match
    ],
)
def test_reversed_range_is_dropped_from_list(expression, effective_expression):
    import_result = import_crontab_text(f"{expression} x\n")
    assert import_result.jobs[0].clocks == [Cron(effective_expression, dialect="debian")]
    (note,) = import_result.notes
    assert "is reversed" in note.reason and not import_result.rejected


@pytest.mark.parametrize(
    "comment", ["-----", "0 1 * * * old", "dump -pswordfish", "the password is x", "min hour day"]
)
def test_non_descriptive_comment_is_ignored(comment):
    assert (
        import_crontab_text(f"# {comment}\n@daily /opt/dump\n").jobs[0].description == "/opt/dump"
    )


def test_lines_with_unknown_timezone_are_rejected():
    import_result = import_crontab_text("CRON_TZ=Oslo\n@daily a\nCRON_TZ=UTC\n@daily b\n")
    assert [imported_job.name for imported_job in import_result.jobs] == ["b"]
    assert "did you mean 'Europe/Oslo'" in import_result.rejected[0].reason


@pytest.mark.parametrize(
    ("text", "expected_note"),
    [
        ("5/10 * * * * x\n", "does not support '5/10'"),
        ("0 0 * * 1#2 x\n", "does not support '1#2'"),
        ("@DAILY x\n", "does not support '@DAILY'"),
        ("@daily tar cf a-$(date +%F).tar .\n", "first %"),
        ("@daily pysched exec $HOST -- x\n", "comes from a variable"),
        ("TZ=UTC\n@daily x\n", "does not affect"),
        ("@daily root x\n", "--system"),
        ("@daily x", "no newline"),
        ("@daily x\r\n", "CRLF line endings"),
    ],
)
def test_non_portable_syntax_adds_note(text, expected_note):
    import_result = import_crontab_text(text)
    assert len(import_result.jobs) == 1
    reasons = [note.reason for note in import_result.notes if "whole file" not in note.reason]
    assert [expected_note in reason for reason in reasons] == [True]


@pytest.mark.parametrize(
    ("file", "user"), [("/etc/crontab", "www"), ("/etc/cron.d/a", "www"), ("crontab", "")]
)
def test_file_path_determines_user_column(file, user):
    assert import_crontab_text("@daily www tidy\n", file=file).jobs[0].user == user


def test_oversized_crontab_is_rejected():
    with pytest.raises(PyschedError, match="10,000 lines"):
        import_crontab_text("\n" * 10_001)


COLLIDING_LINE_NAMES = {
    "0 1 * * * /opt/shop/backup.sh": "backup-shop",
    "0 1 * * * /opt/wiki/backup.sh": "backup-wiki",
    "0 1 * * * /opt/wiki/backup.sh --full": "backup-full",
    "20 1 * * * watch": "watch-0120",
    "0 18 * * * watch": "watch-1800",
    "@reboot watch": "watch-reboot",
}


@settings(max_examples=20)
@given(st.permutations(list(COLLIDING_LINE_NAMES)))
def test_names_are_independent_of_line_order(lines):
    assert generate_job_names(*lines) == [COLLIDING_LINE_NAMES[line] for line in lines]


def test_names_are_stable_across_unrelated_edits():
    original_names = generate_job_names("0 1 * * * dump shop", "0 2 * * * index")
    assert (
        generate_job_names("@daily dump wiki", "5 5 * * * dump shop >log", "@hourly nice index")[1:]
        == original_names
    )


def test_duplicate_lines_get_distinct_names():
    assert generate_job_names("@daily a", "@daily a") == ["a-1", "a-2"]


def test_wrapped_line_uses_exec_job_name():
    import_result = import_crontab_text(
        "@daily cd /srv && pysched exec --store=/s/runs.db dump -- sh -c 'pg_dump | gzip'\n"
        "@hourly python -m pyscheduler exec dump -c s.yaml -- pg_dump\n"
        "@weekly dump\n"
    )
    assert [(job.name, len(job.clocks)) for job in import_result.jobs] == [
        ("dump", 2),
        ("dump-weekly", 1),
    ]
    assert import_result.store_paths == [Path("/s/runs.db")]

"""Invalid configs and their error messages."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyscheduler.config import ConfigError, load_config, loader
from tests.support.configs import load_config_text, write_files

INVALID_TICK_PERIODS = ("7m", "30s", "2d", "30d", "2mo", "1y")


def collect_issue_messages(text):
    with pytest.raises(ConfigError) as exc_info:
        load_config_text(text)
    return [f"{issue.line}: {issue.message}" for issue in exc_info.value.mistakes]


def test_all_issues_are_reported_with_file_line_and_fix(tmp_path):
    text = """\
        timezone: Europe/Berln
        jobs:
          dump:
            comand: x
            schedule: * * * * *
          index:
            command: x
            command: y
            depends_on: [dumb]
            schedule: "61 * * * *"
          dump: {}
    """
    with pytest.raises(ConfigError) as exc_info:
        load_config(path := write_files(tmp_path, text))
    expected = [
        (1, "unknown time zone 'Europe/Berln'; did you mean 'Europe/Berlin'?"),
        (3, "job 'dump' has no command; add one"),
        (4, "unknown key 'comand'; did you mean 'command'?"),
        (5, 'needs quotes; write "* * * * *"'),
        (8, "duplicate 'command', first defined on line 7"),
        (9, "unknown job 'dumb'; did you mean 'dump'?"),
        (10, "minute"),
        (11, "duplicate 'dump', first defined on line 3"),
    ]
    for line, (line_number, expected_text) in zip(
        str(exc_info.value).splitlines(), expected, strict=True
    ):
        assert line.startswith(f"{path}:{line_number}: ") and expected_text in line


@pytest.mark.parametrize(
    ("line", "expected_text"),
    [
        ("schedule: */5 * * * *  # often", 'write "*/5 * * * *"'),
        ("schedule: @daily", 'write "@daily"'),
        ("schedule: {cron: * * * * *, start: 2027-01-01}", 'write "* * * * *"'),
        ("schedule:\n      - * * * * *", 'write "* * * * *"'),
        ("grace: 10", "grace: '10' is not a duration; write it like 90s"),
        ("enabled: flase", "did you mean 'false'?"),
        ("timezone: Tokyo", "did you mean 'Asia/Tokyo'?"),
        ("depends_on: {job: a, on: fail}", "did you mean 'failure'?"),
        ("depends_on: {job: a, run_date: 1}", "is not from -366 to 0"),
        ("depends_on: {on: done}", "'job' is missing"),
        ("depends_on: a, b", "write a list as [a, b]"),
        ("env: [A=1]", "expected `key: value` lines"),
        ("env: {A=1}", "write NAME: value"),
        ("owner: [a, b]", "expected one value"),
        ('owner: "a\\0"', "NUL"),
        ("command: ! grep -q x", "starts with ! needs quotes"),
        ("command: !!python/object/apply:os.system [x]", "starts with ! needs quotes"),
        ("command: echo a: b", "quote a value that contains ': '"),
        ('command: "never ends\n\n', "not valid YAML"),
        ("command: \x1b[31m", "a control character, U+001B"),
        ("\tcommand: x", "a tab is used to indent"),
        ("<<: *missing", "no anchor &missing"),
        ("<<: text", "<< takes mappings"),
        ("EXTERNAL: true", "duplicate 'EXTERNAL'"),
        ("timeout: 0", "cannot be zero"),
        ("retries: -1", "not an integer"),
        ("retries: {delay: 5m}", "'count' is missing"),
        ("retries: {count: 1, backoff: 0.5}", "not a factor"),
        ("overlap: queue", "use one of wait, skip, allow"),
        ("catch_up: true", "use one of latest, none, all"),
        ("deadline: 6", "write a time like 06:00, or a duration like 2h"),
    ],
)
def test_job_issue_message(line, expected_text):
    (message,) = collect_issue_messages(f"jobs:\n  a:\n    external: true\n    {line}\n")
    assert message.startswith(f"{4 + line.strip().count('\n')}: ") and expected_text in message


@pytest.mark.parametrize(
    ("text", "expected_prefix"),
    [
        ("", "1: 'jobs' is missing"),
        ("0 2 * * * backup", "1: expected `key: value` lines"),
        ("jobs: [a, b]", "1: jobs: expected `key: value` lines"),
        ("jobs:\n  a: echo", "2: a: expected `key: value` lines"),
        ("jobs:\n  '': {command: x}", "2: a job has no name"),
        ("timezone:\xa0UTC\njobs:", "1: a no-break space"),
        ("jobs:\n---\njobs:", "2: a second YAML document"),
        ("x-zone: &zone UTC\ntimezon: *zone\njobs:", "2: unknown key 'timezon'"),
        *[
            (f"jobs:\ntick_every: {n}", f"2: tick_every: '{n}' is not a tick")
            for n in INVALID_TICK_PERIODS
        ],
        ("jobs:\ntick_offset: 5m", "2: tick_offset needs tick_every"),
        ("tick_every: 1h\njobs:\ntick_offset: 1h", "3: tick_offset must be shorter than the tick"),
        ("jobs:\nkeep: 0", "2: keep: cannot be zero"),
        ("jobs:\nmax_parallel: 0", "2: max_parallel: '0' is not an integer"),
        ("include: other.yaml", "1: include: 'other.yaml' does not exist"),
        ("include: .", "1: include: '.' is a directory"),
        ("include: a/**/*.yaml", "1: include: 'a/**/*.yaml' has **"),
    ],
)
def test_top_level_issue_message(text, expected_prefix):
    (message,) = collect_issue_messages(text)
    assert message.startswith(expected_prefix)


def test_issue_in_defaults_is_reported_once():
    jobs = "".join(f"  job{n}:\n" for n in range(50))
    assert (
        len(collect_issue_messages(f"defaults: {{command: x, depends_on: job_1}}\njobs:\n{jobs}"))
        == 1
    )


def test_issues_in_included_files_report_their_file(tmp_path):
    files = {"a.yaml": "jobs:\n  x: {command: y}\ntimezone: UTC", "b.yaml": "\njobs: {"}
    main_config = "include: [a.yaml, b.yaml]\njobs:\n  x: {command: y, depends_on: maybe-in-b}"
    with pytest.raises(ConfigError) as exc_info:
        load_config(write_files(tmp_path, main_config, files))
    lines = str(exc_info.value).replace(f"{tmp_path}/", "").splitlines()
    assert lines[0].startswith("a.yaml:2: duplicate 'x', first defined at scheduler.yaml:3")
    assert [line.split(": ")[0] for line in lines[1:]] == ["a.yaml:3", "b.yaml:2"]
    assert len(exc_info.value.patterns) == 3


def test_missing_or_non_utf8_file_is_rejected(tmp_path):
    with pytest.raises(ConfigError, match="cannot be read: No such file"):
        load_config(path := tmp_path / "c.yaml")
    path.write_text("jobs:\n  café: {}", "cp1252")
    with pytest.raises(ConfigError, match=r"c\.yaml:2: .*save it as UTF-8"):
        load_config(path)


ALIAS_EXPANSION_CONFIG = "x-0: &a0 [lol]\n" + "".join(
    f"x-{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("build_text", "expected_text"),
    [
        (lambda: "#" * 20_000_001, "limit of 20 MB"),
        (lambda: "jobs:\n" + "".join(f" j{n}:\n" for n in range(50_001)), "limit of 50,000 jobs"),
        (lambda: "jobs: " + "[" * 1_000_000, "limit of 64 levels"),
        (lambda: "jobs: " + "[" * 64 + "]" * 64, "limit of 64 levels"),
        (lambda: ALIAS_EXPANSION_CONFIG, "aliases expand past the limit of 20 MB"),
    ],
    ids=["bytes", "jobs", "endless nesting", "nesting", "aliases"],
)
def test_size_and_depth_limits(build_text, expected_text):
    (message,) = collect_issue_messages(build_text())
    assert expected_text in message


def test_job_limit_counts_included_files(tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "MAX_JOBS", 2)
    main_config = "defaults: {command: x}\ninclude: more.yaml\njobs: {a: , b: }"
    with pytest.raises(ConfigError, match=r"more\.yaml:1: over the limit of 2 jobs") as exc_info:
        load_config(write_files(tmp_path, main_config, {"more.yaml": "jobs: {c: }"}))
    assert exc_info.value.patterns


VALID_CONFIG = """\
timezone: UTC
store: runs.db
calendars: {work: {days: mon-fri, except: [2027-12-24]}}
defaults: &base {external: true, env: {A: b}, cwd: work}
jobs:
  a: {<<: *base, schedule: "0 1 * * *", calendar: work, grace: 5m, command: [x, y]}
  b:
    schedule: {clocks: [{every: 2h, params: {n: 1}}], filters: is_weekday, adjustments: {add: 5m}}
    depends_on: [a, {job: b, on: done, run_date: -1}]
"""
MUTATION_FRAGMENTS = [
    *"[]{}:,-*&!|>'\"#%@?~\t\n ",
    "",
    "<<: ",
    "null",
    "[]",
    "{}",
    "*base",
    "9" * 30,
    "!%ff ",
]


@settings(max_examples=300)
@given(st.randoms(use_true_random=True))
def test_mutated_config_loads_or_raises_config_error(random):
    text = VALID_CONFIG
    for _ in range(random.randint(1, 3)):
        index = random.randrange(len(text))
        text = (
            text[:index]
            + random.choice(MUTATION_FRAGMENTS)
            + text[index + random.choice([0, 1, 1, 4]) :]
        )
    try:
        assert load_config_text(text).graph.unscheduled_jobs is not None
    except ConfigError as error:
        assert error.mistakes
        assert all(1 <= issue.line <= text.count("\n") + 1 for issue in error.mistakes)

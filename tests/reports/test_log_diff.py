from random import Random

import pytest

from pyscheduler.reports.log_diff import LogDiff, mask_line

SIGNS = {"same": " ", "new": "+", "missing": "-"}


def compute_diff(log, baseline):
    diff = LogDiff(log, baseline)
    list(diff.iter_steps())
    return diff


def format_lines(diff, lines):
    return [SIGNS[line.kind] + diff.get_text(line) for line in lines]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("2027-03-01T02:15:00.123Z start", "2027-02-28T02:15:59+01:00 start"),
        ("Mon Mar  1 02:15:00 CET 2027 start", "Sun Mar 28 03:15:07 CEST 2027 start"),
        ("[01/Mar/2027:02:15:00 +0100] GET", "[28/Feb/2027:02:15:00 -0500] GET"),
        ("id 3f2a9c1e-abcd-4e5f-beef-0123456789ab", "id deadbeef-12ab-4e5f-8abc-aaaaaaaaaaaa"),
        ("commit deadbeef", "commit 4c07e0e"),
        ("wrote 987 rows, 900 KiB in 59s", "wrote 1,024 rows, 1.2 MiB in 1m 2s"),
        ("using /tmp/tmp.AbCdEfGhIj/x", "using /tmp/tmp.q1W2e3R4t5/x"),
        ("[  9%] delta -3", "[100%] delta 4"),
        ("ドキュメント 12 件", "ドキュメント 345 件"),
    ],
)
def test_variable_text_is_masked(first, second):
    assert mask_line(first) == mask_line(second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("12:00 INFO done", "12:00 WARN done"),
        ("12:00 GET /a", "12:00 POST /a"),
        ("step 3 PASSED", "step 3 ABORT"),
        ("table orders", "table users"),
        ("接続 db1 成功", "接続 db1 失敗"),
        ("处理100行成功", "处理100行失败"),
        ("load_2027_ok", "load_2027_failed"),
    ],
)
def test_words_are_not_masked(first, second):
    assert mask_line(first) != mask_line(second)


def test_repeat_count_and_order_are_no_difference():
    diff = compute_diff(["b 1", "a 1", "a 2", "a 3", ""], ["a 9", "b 9"])
    assert list(diff.iter_hunks()) == []


def test_missing_lines_follow_the_new_lines_at_their_position():
    diff = compute_diff(
        ["start", "row 1", "row 2", "ERROR", "cleanup"],
        ["banner", "start", "row 1", "row 2", "row 3", "commit", "cleanup"],
    )
    expected = ["-banner", " start", " row 1", " row 2", "+ERROR", "-commit", " cleanup"]
    assert format_lines(diff, diff.lines) == expected
    assert diff.first_new_index == 4


def test_hunks_hold_each_difference_with_three_lines_of_context():
    for seed in range(200):
        random = Random(seed)
        log = random.choices(["a", "b", "c", "x", ""], [9, 9, 9, 2, 1], k=random.randint(0, 40))
        baseline = random.choices("abcy", [9, 9, 9, 2], k=random.randint(0, 40))
        diff = compute_diff(log, baseline)
        assert [diff.get_text(line) for line in diff.lines if line.kind != "missing"] == log
        missing = sorted(line.line_index for line in diff.lines if line.kind == "missing")
        assert missing == [index for index, text in enumerate(baseline) if text not in log]
        assert [line for hunk in diff.iter_hunks() for line in hunk] == [
            line
            for index, line in enumerate(diff.lines)
            if any(other.kind != "same" for other in diff.lines[max(index - 3, 0) : index + 4])
        ]

import csv
import io
import tempfile
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyscheduler.errors import PyschedError
from pyscheduler.importers.run_history.importer import import_runs
from pyscheduler.store.tables.run_records import save_record
from pyscheduler.store.write_connection import open_for_writing
from tests.support.recording import build_record, read_rows

HEADER = "job,started_at,finished_at,state\n"
ROW = "dump,2025-06-13T08:00:00Z,2025-06-13T08:01:00Z,success\n"
START_TIMESTAMP = 1_749_801_600
RUN_COLUMNS = "job, started_at, finished_at, state"


@pytest.fixture
def store_path(tmp_path):
    return tmp_path / "runs.db"


def import_csv_text(store_path, text, zone="UTC", order=None):
    return import_runs(io.StringIO(text, newline=""), "h.csv", store_path, ZoneInfo(zone), order)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + ROW,
        (HEADER + ROW).replace("\n", "\r\n"),
        (HEADER + ROW).replace("\n", "\r"),
        *((HEADER + ROW).replace(",", separator) for separator in (";", "\t", "|", " , ")),
        'sep=,\nJob history, "June\n\n' + HEADER + "\n,,,\n" + ROW + " \n# the end\n",
        HEADER + ROW + "\ufeff" + HEADER + ROW,
        HEADER + ROW.replace("\n", ",,"),
        'Status,End Time,Note,Start Time,Job Name\nOK,1749801660,"a,\nb",1749801600,dump\n',
    ],
)
def test_csv_format_variants_are_accepted(store_path, text):
    import_csv_text(store_path, text)
    assert read_rows(store_path, f"{RUN_COLUMNS}, source") == [
        ("dump", START_TIMESTAMP, START_TIMESTAMP + 60, "success", "import")
    ]


def test_optional_columns_and_states(store_path):
    rows = [
        f"a,{START_TIMESTAMP},{START_TIMESTAMP}.25,Timed Out,2.0,13.06.2025",
        f"b,{START_TIMESTAMP},NULL,,,",
        f"c,{START_TIMESTAMP},{START_TIMESTAMP},Canceled,-9,",
    ]
    import_csv_text(store_path, HEADER.replace("\n", ",exit_code,run_date\n") + "\n".join(rows))
    assert read_rows(store_path, "finished_at, state, exit_code, run_date") == [
        (START_TIMESTAMP + 0.25, "timeout", 2, "2025-06-13"),
        (None, "running", None, None),
        (START_TIMESTAMP, "killed", -9, None),
    ]


@pytest.mark.parametrize(
    ("row", "expected_error"),
    [
        (f",{START_TIMESTAMP},{START_TIMESTAMP},ok", "job is empty"),
        (f"a\x1b[0m,{START_TIMESTAMP},{START_TIMESTAMP},ok", "control character"),
        (f"caf\udce9,{START_TIMESTAMP},{START_TIMESTAMP},ok", "not UTF-8"),
        (f"a,,{START_TIMESTAMP},ok", "started_at is empty"),
        (f"a,soon,{START_TIMESTAMP},ok", "started_at 'soon' is not a time"),
        (f"a,{START_TIMESTAMP},{START_TIMESTAMP - 1},ok", "is before started_at"),
        (f"a,{START_TIMESTAMP},{START_TIMESTAMP},sucess", "did you mean 'success'"),
        (f"a,{START_TIMESTAMP},{START_TIMESTAMP},running", "has a finished_at"),
        (f"a,{START_TIMESTAMP},,failed", "finished_at is empty"),
        (f"a,{START_TIMESTAMP}", "2 of the header's 4 columns"),
        (f"a,b,{START_TIMESTAMP},{START_TIMESTAMP},ok", "quote values that contain"),
        (f'"a,{START_TIMESTAMP},{START_TIMESTAMP},ok', "unclosed quote"),
        ("a,01/02/2024 10:00,01/02/2024 10:05,ok", "--date-order"),
        pytest.param("a" * 2**21, "limit of 1 MB", id="long line"),
    ],
)
def test_invalid_row_is_reported_and_nothing_is_imported(store_path, row, expected_error):
    with pytest.raises(PyschedError, match=f"^h.csv:3: .*{expected_error}"):
        import_csv_text(store_path, f"{HEADER}{ROW}{row}\n{ROW}")
    assert read_rows(store_path) == []


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("", "empty"),
        (ROW, "no header row"),
        ("job,startd_at,finished_at,state\n", "no column 'started_at'; did you mean 'startd_at'"),
        ("job,started_at,finished_at,state,State\n", "two columns"),
        (HEADER.encode("utf-16").decode(errors="replace"), "UTF-8"),
    ],
)
def test_invalid_header_creates_no_store(store_path, text, expected_error):
    with pytest.raises(PyschedError, match=expected_error):
        import_csv_text(store_path, text)
    assert not store_path.exists()


def test_unclosed_quote_spanning_rows_is_rejected(store_path):
    rows = [ROW.replace("\n", ',"odd\n'), ROW.replace("\n", ",plain\n")]
    with pytest.raises(PyschedError, match=r"h\.csv:2: an unclosed quote consumes"):
        import_csv_text(store_path, HEADER.replace("\n", ",note\n") + "".join(rows))


@pytest.mark.parametrize(
    ("last_date", "order", "expected_day"),
    [("13/02/2024", None, "02-01"), ("02/13/2024", None, "01-02"), ("03/03/2024", "dmy", "02-01")],
)
def test_date_order_is_resolved_by_later_row_or_option(store_path, last_date, order, expected_day):
    import_csv_text(
        store_path,
        f"{HEADER}a,01/02/2024 10:00,,\nb,01/01/2024 9:00,{last_date} 10:00,ok\n",
        order=order,
    )
    assert read_rows(store_path, "started_at")[0] == (
        datetime.fromisoformat(f"2024-{expected_day}T10Z").timestamp(),
    )


def test_run_across_repeated_hour_has_positive_duration_and_note(store_path):
    result = import_csv_text(
        store_path, f"{HEADER}a,2024-10-27 02:50,2024-10-27 02:10,ok\n", "Europe/Berlin"
    )
    assert read_rows(store_path, "finished_at - started_at") == [(20 * 60,)]
    assert "1 run, from line 2, may be off by an hour" in result.notes[1]


def test_names_differing_only_in_case_add_note(store_path):
    assert "'DUMP' and 'dump'" in import_csv_text(store_path, HEADER + ROW + ROW.upper()).notes[0]


def test_later_import_completes_running_run(store_path):
    running_export, finished_export = (
        f"{HEADER}a,{START_TIMESTAMP},,running\n",
        f"{HEADER}a,{START_TIMESTAMP},{START_TIMESTAMP + 5},failed\n",
    )
    results = [
        import_csv_text(store_path, text).merge_result
        for text in (
            running_export,
            running_export,
            finished_export,
            running_export,
            finished_export,
        )
    ]
    assert [(result.added_count, result.completed_count) for result in results] == [
        (1, 0),
        (0, 0),
        (0, 1),
        (0, 0),
        (0, 0),
    ]
    assert read_rows(store_path, f"id, {RUN_COLUMNS}") == [
        (1, "a", START_TIMESTAMP, START_TIMESTAMP + 5, "failed")
    ]


def test_reimport_with_extra_columns_adds_no_runs(store_path):
    import_csv_text(store_path, HEADER + ROW)
    assert (
        import_csv_text(
            store_path, HEADER.replace("\n", ",exit_code\n") + ROW[:-1] + ",0"
        ).merge_result.added_count
        == 0
    )


@settings(max_examples=40)
@given(st.sets(st.tuples(st.integers(0, 2), st.integers(3, 9)), min_size=1), st.data())
def test_overlapping_exports_merge_in_any_order(history, data):
    """Many runs in `history` share a start time."""
    export_times = data.draw(
        st.permutations([*data.draw(st.lists(st.integers(0, 9), max_size=3)), 9])
    )
    with tempfile.TemporaryDirectory() as directory:
        for now in export_times:
            rows = [
                f"a,{START_TIMESTAMP + start},{START_TIMESTAMP + end},ok\n"
                if end <= now
                else f"a,{START_TIMESTAMP + start},,running\n"
                for start, end in history
                if start <= now
            ]
            import_csv_text(f"{directory}/runs.db", HEADER + "".join(rows))
        stored_runs = read_rows(
            f"{directory}/runs.db",
            f"started_at - {START_TIMESTAMP}, finished_at - {START_TIMESTAMP}",
        )
    assert len(stored_runs) == len(history) and set(stored_runs) == history


def test_store_is_writable_during_parsing(store_path):
    class ConcurrentWriteFile(io.StringIO):
        def readline(self, size):
            if not (line := super().readline(size)):
                with open_for_writing(store_path, lock_timeout_seconds=0) as connection:
                    save_record(connection, build_record())
            return line

    import_runs(ConcurrentWriteFile(HEADER + ROW), "h.csv", store_path, ZoneInfo("UTC"))
    assert read_rows(store_path, "source") == [("exec",), ("import",)]


def test_real_history_import_is_complete_and_idempotent(store_path, trace_path):
    text = trace_path.read_text()
    expected = [
        (job, *(datetime.fromisoformat(time).timestamp() for time in (start, end)), state)
        for job, start, end, state in list(csv.reader(text.splitlines()))[1:]
    ]
    import_csv_text(store_path, text)
    assert import_csv_text(store_path, text).merge_result.added_count == 0
    assert sorted(read_rows(store_path, RUN_COLUMNS)) == sorted(expected)

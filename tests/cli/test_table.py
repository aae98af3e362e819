from pyscheduler.cli.output import BATCH_SIZE
from pyscheduler.cli.table import Table


def test_cached_cell_is_repadded_after_column_widens(capsys):
    names = ["a"] * BATCH_SIZE + ["longer", "a"]
    Table("JOB", "NOTES").print_rows([(name, ""), ("note", "")] for name in names)
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == ["JOB  NOTES", "a    note"]
    assert lines[-2:] == ["longer  note", "a       note"]

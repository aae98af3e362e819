import pytest

from pyscheduler.sources.host.inventory.cron_lines import find_output_path


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("a >> /var/log/a.log 2>&1", "/var/log/a.log"),
        ("a >/dev/null 2>>'/var/log/a b'", "/var/log/a b"),
        ("a &> ~/a.log", "/home/ann/a.log"),
        ("cd /srv && a >> log/a.log", "/srv/log/a.log"),
        ("a 2> errors > /backup/dump.sql", "/home/ann/errors"),
        ("a > /dev/null 2>&1", None),
        ("a >> /var/log/a-$(date +%F).log", None),
        ("cd $DIRECTORY && a >> a.log", None),
        ("a | logger", None),
    ],
)
def test_find_output_path(command, path):
    assert find_output_path(command, "/home/ann") == path

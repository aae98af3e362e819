import pytest
from msgspec import structs

from pyscheduler.importers.crontab.jobs import import_crontabs
from pyscheduler.importers.crontab.parser import parse_crontab
from pyscheduler.schedule.timeutils.timezones import UTC_ZONE

ORDERS_LINE = "0 2 * * * /usr/local/bin/backup.sh --db=orders\n"


def import_text(text, existing_jobs=()):
    jobs = {job.name: job for job in existing_jobs}
    return import_crontabs([parse_crontab(text, "my.cron")], jobs)


@pytest.mark.parametrize("database", ["accounts", "users", "billing", "stock"])
@pytest.mark.parametrize("hour", ["2", "3"])
def test_new_line_does_not_take_existing_name(database, hour):
    job = import_text(ORDERS_LINE).jobs[0].to_job(UTC_ZONE)
    text = ORDERS_LINE.replace("orders", database) + ORDERS_LINE.replace("2", hour)
    new_job, orders_job = import_text(text, [job]).jobs
    assert orders_job.name == job.name != new_job.name


def test_job_without_fingerprint_is_not_given_to_one_of_two_matching_lines():
    job = import_text(ORDERS_LINE).jobs[0].to_job(UTC_ZONE)
    text = ORDERS_LINE + ORDERS_LINE.replace("orders", "users")
    result = import_text(text, [structs.replace(job, fingerprint="")])
    assert job.name not in [imported_job.name for imported_job in result.jobs]
    assert [note.line for note in result.notes if job.fingerprint in note.reason] == [1]

"""`dialect: kubernetes`, against firings that robfig/cron 3.0.1 computed."""

from zoneinfo import ZoneInfo

import pytest

from pyscheduler.config.synced_jobs import build_external_job
from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.clocks import Cron
from tests.support.kubernetes.replay_server import read_capture


@pytest.mark.parametrize(
    "case",
    read_capture("cron-firings.jsonl"),
    ids=lambda case: "{schedule} {timeZone}".format(**case),
)
def test_firings_match_the_controllers_library(case):
    settings, issues = {"schedule": {"cron": case["schedule"], "dialect": "kubernetes"}}, []
    schedule = build_external_job("job", settings, ZoneInfo(case["timeZone"]), issues).schedule
    assert issues == []
    firings = case["firings"]
    assert list(schedule.between(case["after"], case["until"]).times) == firings
    for previous, firing in zip([case["after"], *firings], firings, strict=False):
        assert schedule.first_after(previous) == firing
        assert previous == case["after"] or schedule.last_until(firing - 1) == previous


@pytest.mark.parametrize(
    "expression", ["0 0 * * 7", "0 0 L * *", "0 0 15W * *", "0 0 * * 1#2", "0 22-2 * * *"]
)
def test_syntax_that_kubernetes_rejects_is_an_error(expression):
    with pytest.raises(InvalidValue, match="Kubernetes does not accept"):
        Cron(expression, dialect="kubernetes")

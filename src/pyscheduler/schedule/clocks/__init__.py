"""Clock types. To add one, subclass `Clock` in a new module."""

from pyscheduler.schedule.clocks.base import Clock
from pyscheduler.schedule.clocks.cron import Cron
from pyscheduler.schedule.clocks.dates import Dates
from pyscheduler.schedule.clocks.every import Every
from pyscheduler.schedule.clocks.on_calendar import OnCalendar
from pyscheduler.schedule.clocks.relative import (
    Anacron,
    OnUnitActive,
    OnUnitInactive,
    RelativeClock,
)
from pyscheduler.schedule.clocks.rrule import RRule

__all__ = [
    "Anacron",
    "Clock",
    "Cron",
    "Dates",
    "Every",
    "OnCalendar",
    "OnUnitActive",
    "OnUnitInactive",
    "RRule",
    "RelativeClock",
]

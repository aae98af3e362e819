"""Names and values of the measurements of runs."""

from collections.abc import Callable
from math import floor
from typing import NamedTuple

from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.timeutils.durations import format_duration


class MetricFormat(NamedTuple):
    label: str
    format_value: Callable[[float], str]


def format_memory(byte_count: float) -> str:
    """Return text such as `840 MiB` or `1.2 GiB`."""
    value = byte_count / 1024
    for unit in ("KiB", "MiB", "GiB", "TiB"):  # noqa: B007
        if value < 999.5:
            break
        value /= 1024
    return f"{value:.{int(value < 9.95)}f} {unit}"


def format_precise_duration(seconds: float) -> str:
    """Like `format_duration`, with a fraction below ten seconds."""
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    return f"{round(seconds, 1):g}s" if seconds < 10 else format_duration(seconds)


def format_success_rate(rate: float) -> str:
    """Round `rate` down, so that only a history with no failure is 100%."""
    return f"{floor(round(rate * 1000, 6)) / 10:g}%"


def format_resource_usage(run: Run) -> str:
    """Return text such as `4m of CPU, 1.2 GiB at the peak`; empty if neither is recorded."""
    cpu_text = (
        "" if run.cpu_seconds is None else f"{format_precise_duration(run.cpu_seconds)} of CPU"
    )
    memory_text = "" if run.peak_memory is None else f"{format_memory(run.peak_memory)} at the peak"
    return ", ".join(filter(None, (cpu_text, memory_text)))


METRIC_FORMATS = {
    "duration": MetricFormat("duration", format_precise_duration),
    "cpu_seconds": MetricFormat("CPU time", format_precise_duration),
    "peak_memory": MetricFormat("peak memory", format_memory),
}

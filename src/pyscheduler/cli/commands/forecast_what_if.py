"""Option parsing and output for `pysched forecast --slip` and `--fail`."""

from collections.abc import Iterator, Sequence

from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.analysis.what_if_impact import EntryChange, WhatIfImpact, get_current_or_next_ref
from pyscheduler.cli.output import print_line
from pyscheduler.cli.table import Row, Table, print_wrapped
from pyscheduler.errors import InvalidValue
from pyscheduler.formatting.labels import DEADLINE_VERBS, format_queue_wait
from pyscheduler.formatting.times import TimeFormatter, format_rounded_duration
from pyscheduler.schedule.forecast.what_if import WhatIf
from pyscheduler.schedule.model.states import NEVER_RUN_STATES
from pyscheduler.schedule.timeutils.durations import parse_duration
from pyscheduler.text import format_count


def parse_slips(texts: Sequence[str]) -> dict[str, float]:
    """Parse `JOB=DURATION` values into total seconds per job. A job name may contain `=`."""
    slips: dict[str, float] = {}
    for text in texts:
        name, _, duration = text.rpartition("=")
        if not name:
            raise InvalidValue(f"--slip {text!r} must be JOB=DURATION, such as dump=40m")
        slips[name] = slips.get(name, 0) + parse_duration(duration.removeprefix("+"))
    return slips


def build_what_if_forecaster(
    forecaster: StoreForecaster, slips: dict[str, float], fails: Sequence[str]
) -> StoreForecaster:
    what_ifs = [
        WhatIf(get_current_or_next_ref(forecaster, name), slips.get(name, 0), name in fails)
        for name in dict.fromkeys([*slips, *fails])
    ]
    return StoreForecaster(forecaster.config, forecaster.snapshot, what_ifs)


def print_impact(hypothetical: StoreForecaster, impact: WhatIfImpact) -> None:
    zone = hypothetical.config.zone
    time_formatter = TimeFormatter(zone, hypothetical.now)
    conditions = " and ".join(_format_what_if(what_if) for what_if in hypothetical.what_ifs)
    print_wrapped(f"If {conditions} ({zone})")
    print_line()
    if impact.changes:
        table = Table("JOB", ">START", ">END", ">SHIFT", "NOTES")
        table.print_rows(_build_row(change, time_formatter) for change in impact.changes)
    else:
        print_line("No runs are affected.")
    worsened_deadlines = impact.format_broken_deadlines(zone)
    print_line()
    if worsened_deadlines:
        print_line(f"{format_count(len(worsened_deadlines), 'deadline')} affected")
    else:
        print_line("No deadlines are affected.")
    for sentence in worsened_deadlines:
        print_wrapped(sentence, "red", indent="  ")


def _format_what_if(what_if: WhatIf) -> str:
    slip = f"{format_rounded_duration(what_if.slip)} later"
    if what_if.fails:
        return f"{what_if.ref.job} fails{f' {slip}' if what_if.slip else ''}"
    return f"{what_if.ref.job} ends {slip}"


def _build_row(change: EntryChange, time_formatter: TimeFormatter) -> Row:
    after = change.after
    is_timed = after.state not in NEVER_RUN_STATES and after.state != "blocked"
    start = (
        f"{'~' if after.via or after.queue_wait else ''}{time_formatter.format_time(after.start)}"
    )
    delay = f"{'+' * (change.delay > 0)}{format_rounded_duration(change.delay)}"
    style = "red" if change.breaks_deadline or after.state in ("failed", "blocked") else ""
    return [
        (after.job, style),
        (start if is_timed else "-", ""),
        (f"~{time_formatter.format_time(after.finish)}" if is_timed else "-", ""),
        (delay if is_timed and change.delay else "", ""),
        ("; ".join(_iter_notes(change, time_formatter)), style),
    ]


def _iter_notes(change: EntryChange, time_formatter: TimeFormatter) -> Iterator[str]:
    before, after = change.before, change.after
    if after.state == "failed":
        yield "fails"
    elif after.state == "blocked":
        yield f"blocked by {', '.join(after.waiting_on)}"
    elif after.state in NEVER_RUN_STATES:
        yield "does not run"
    elif before.conditional and not after.conditional:
        yield "now runs"
    elif after.conditional:
        yield "conditional"
    if after.queue_wait:
        yield format_queue_wait(after)
    if after.start != before.start and after.state != "blocked":
        yield f"was ~{time_formatter.format_time(before.start)}"
    if risk := change.risk:
        deadline = time_formatter.format_time(risk.deadline_status.deadline)
        yield f"{DEADLINE_VERBS.get(risk.deadline_status.state, 'still meets')} {deadline}"

"""Setup hints, shown when there are no jobs or no runs."""

from pyscheduler.text import format_name_list, sanitize_text
from pyscheduler.tui.rendering.lines import Line, indent_lines, wrap_line
from pyscheduler.tui.state import UiState

_SETUP_COMMANDS = {
    "pysched exec backup -- ./backup.sh": "record a run; prefix a cron job's command with it",
    "pysched tui --crontab FILE": "show a crontab's next starts",
    "pysched import runs history.csv": "import past runs",
    "pysched init": "write a config, to get a forecast",
    "pysched demo": "explore an example",
}


def render_empty_state(ui_state: UiState) -> list[Line]:
    config, width = ui_state.monitor.config, ui_state.width - 4
    statuses = map(ui_state.monitor.forecaster.snapshot.get_source_status, config.sources)
    if names := [status.name for status in statuses if not (status.synced_at or status.error)]:
        return indent_lines([[], [(f"Syncing {format_name_list(names)}…", "heading")]], 2)
    config_status = f"{config.path} has no jobs" if config.path else "No config was found"
    if config.sources:
        config_status = f"No jobs were found in {format_name_list(list(config.sources))}"
    summary = f"{config_status}, and there are no runs in {ui_state.health.store_path}."
    lines: list[Line] = [[], [("Nothing to show yet", "heading")]]
    lines += [*wrap_line([(sanitize_text(summary), "muted")], width), []]
    for command, description in _SETUP_COMMANDS.items():
        if width > 80:
            lines += wrap_line([(f"{command:<36}", "key"), (description, "text")], width)
        else:
            lines += [[(command, "key")], [(f"  {description}", "text")]]
    footnote = "Runs and jobs appear here as soon as they exist."
    lines += [[], *wrap_line([(footnote, "muted")], width)]
    return indent_lines(lines, 2)


def render_no_runs_hint() -> Line:
    return [("No runs yet. To record one: ", "muted"), ("pysched exec JOB -- COMMAND", "key")]

"""The backfill page: choose the dates and confirm, or follow and cancel the one in progress."""

from datetime import timedelta

from msgspec.structs import replace

from pyscheduler.errors import InvalidValue, PyschedError
from pyscheduler.reports.backfill import BackfillReport, find_backfill_report, plan_backfill
from pyscheduler.runner.backfill.selection import BackfillSpec
from pyscheduler.runner.backfill_actions import cancel_backfill, create_backfill
from pyscheduler.runner.request_runner import ensure_backfill_runner
from pyscheduler.schedule.timeutils.expressions import parse_date
from pyscheduler.schedule.timeutils.timezones import to_local_date
from pyscheduler.text import format_name_list, sanitize_text
from pyscheduler.tui.bindings import bind_key
from pyscheduler.tui.pages.chart_base import OverlayPage
from pyscheduler.tui.rendering.lines import Line
from pyscheduler.tui.rendering.panels import wrap_paragraphs
from pyscheduler.tui.state import Prompt, UiState
from pyscheduler.tui.timeline.navigator import Navigator

_DEFAULT_DAY_COUNT = 7
_MAX_LISTED_DATES = 5
_MAX_BAR_WIDTH = 60


def build_backfill_page(ui_state: UiState, navigator: Navigator, job: str) -> OverlayPage:
    report = find_backfill_report(ui_state.monitor.forecaster, job)
    page_class = BackfillProgressPage if report and not report.finished else BackfillPage
    return page_class(ui_state, navigator, job)


class _JobBackfillPage(OverlayPage):
    def __init__(self, ui_state: UiState, navigator: Navigator, job: str) -> None:
        super().__init__(ui_state, navigator)
        self.job = job

    @property
    def title(self) -> str:
        return "backfill"

    def scroll_by(self, delta: int) -> None:
        """Do nothing: the selection stays on `job`."""


class BackfillPage(_JobBackfillPage):
    """Selects the firings when an option changes, so that `y` runs those that were shown."""

    def __init__(self, ui_state: UiState, navigator: Navigator, job: str) -> None:
        super().__init__(ui_state, navigator, job)
        self._zone = ui_state.monitor.config.get_job(job).zone
        today = to_local_date(ui_state.monitor.now, self._zone)
        spec = BackfillSpec(job, today - timedelta(_DEFAULT_DAY_COUNT), today, only_failed=True)
        self._plan = plan_backfill(ui_state.monitor.forecaster, spec)

    def render_pane(self, width: int, height: int) -> list[Line]:
        plan, spec = self._plan, self._plan.spec
        if plan.refs:
            format_day = self.ui_state.time_formatter.format_day
            days = list(map(format_day, dict.fromkeys(ref.run_date for ref in plan.refs)))
            question = f"Backfill {plan.format_selection()}?"
            details = [f"{format_name_list(days, _MAX_LISTED_DATES)}.", plan.format_effects()]
        else:
            question, details = f"Nothing to backfill: {plan.format_selection()}.", []
        follower_text = "all followers" if spec.downstream else "followers that have not run"
        details.append(f"{'Failed' if spec.only_failed else 'All'} dates, with {follower_text}.")
        texts: list[Line] = [[(sanitize_text(question), "title")]]
        texts += [[(sanitize_text(text), "text")] for text in details]
        return [line for text in wrap_paragraphs(texts, width, height) for line in text]

    def get_hints(self) -> list[tuple[str, str]]:
        spec = self._plan.spec
        return [
            *[("y", "yes")] * bool(self._plan.refs),
            ("n", "no"),
            ("t", "dates"),
            ("f", "all dates" if spec.only_failed else "only failed"),
            ("d", "fewer followers" if spec.downstream else "all followers"),
            ("p", "parallel"),
        ]

    @bind_key("y", "Yes")
    def _confirm_backfill(self) -> None:
        ui_state, plan = self.ui_state, self._plan
        config, store = ui_state.monitor.config, ui_state.health.store_path
        if not plan.refs:
            raise PyschedError("There is nothing to backfill; choose other dates with t or f")

        def start_backfill() -> str:
            create_backfill(config, store, plan.spec, plan.refs)
            ensure_backfill_runner(config, store, self.job)
            return f"backfilling {self.job}; B shows the progress"

        ui_state.pending_actions.append(start_backfill)
        ui_state.notice = "Working…"
        self.go_back()

    @bind_key("n", "No")
    def _decline_backfill(self) -> None:
        self.go_back()

    @bind_key("f", "Toggle between the failed dates and all dates")
    def _toggle_only_failed(self) -> None:
        self._update_plan(only_failed=not self._plan.spec.only_failed)

    @bind_key("d", "Toggle rerunning the followers that have run")
    def _toggle_downstream(self) -> None:
        self._update_plan(downstream=not self._plan.spec.downstream)

    @bind_key("t", "Set the dates")
    def _prompt_for_dates(self) -> None:
        def set_dates(text: str) -> None:
            first_text, _, last_text = text.partition(" to ")
            now = self.ui_state.monitor.now
            self._update_plan(
                first_date=parse_date(first_text, now, self._zone),
                last_date=parse_date(last_text or "today", now, self._zone),
            )

        self.ui_state.prompt = Prompt("dates", "-30d, or 2027-03-01 to 2027-03-07", set_dates)

    @bind_key("p", "Set how many run at once")
    def _prompt_for_parallel(self) -> None:
        def set_parallel(text: str) -> None:
            if not (text.isdecimal() and len(text) <= 3 and int(text)):
                raise InvalidValue(f"{text!r} is not a number from 1 to 999")
            self._update_plan(parallel=int(text))

        self.ui_state.prompt = Prompt("parallel", "how many dates run at once", set_parallel)

    def _update_plan(self, **changes: object) -> None:
        spec = replace(self._plan.spec, **changes)
        try:
            self._plan = plan_backfill(self.ui_state.monitor.forecaster, spec)
        except PyschedError as error:
            raise InvalidValue(str(error)) from None  # keeps a prompt open


class BackfillProgressPage(_JobBackfillPage):
    _is_cancel_requested = False

    def render_pane(self, width: int, height: int) -> list[Line]:
        time_formatter = self.ui_state.time_formatter
        if not (report := find_backfill_report(self.ui_state.monitor.forecaster, self.job)):
            return []
        texts: list[Line] = [
            [(sanitize_text(report.format_progress(time_formatter)), "title")],
            _render_progress_bar(report, min(width, _MAX_BAR_WIDTH)),
            [(f"Run dates {report.first_date} to {report.last_date}.", "muted")],
        ]
        if days := list(map(time_formatter.format_day, report.unsuccessful_dates)):
            texts.append([(f"Unsuccessful: {format_name_list(days, _MAX_LISTED_DATES)}.", "text")])
        if self._is_cancel_requested:
            texts[2] = [("Cancel it? Dates that have started will finish.", "warning")]
        return [line for text in wrap_paragraphs(texts, width, height) for line in text]

    def get_hints(self) -> list[tuple[str, str]]:
        if self._is_cancel_requested:
            return [("y", "yes"), ("n", "no")]
        return [("x", "cancel the backfill"), ("esc", "back")]

    @bind_key("x", "Cancel the backfill")
    def _request_cancel(self) -> None:
        self._is_cancel_requested = True

    @bind_key("n", "No, do not cancel")
    def _decline_cancel(self) -> None:
        self._is_cancel_requested = False

    @bind_key("y", "Yes, cancel")
    def _confirm_cancel(self) -> None:
        ui_state = self.ui_state
        config, store = ui_state.monitor.config, ui_state.health.store_path

        def stop_backfill() -> str:
            cancel_backfill(config, store, self.job)
            return f"the backfill of {self.job} is cancelled"

        if self._is_cancel_requested:
            ui_state.pending_actions.append(stop_backfill)
            self.go_back()


def _render_progress_bar(report: BackfillReport, width: int) -> Line:
    success_width = width * report.succeeded // report.total
    done_width = width * report.done_count // report.total
    return [
        ("█" * success_width, "success"),
        ("▓" * (done_width - success_width), "failed"),
        ("░" * (width - done_width), "faint"),
    ]

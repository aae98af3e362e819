"""A confirmation page for each operator action."""

from collections.abc import Iterable
from functools import partial
from itertools import islice
from typing import Literal

from pyscheduler.errors import PyschedError
from pyscheduler.formatting.times import format_elapsed
from pyscheduler.runner import actions
from pyscheduler.runner.action_targets import find_followers, resolve_targets
from pyscheduler.schedule.forecast.dependency_chain import iter_downstream_entries
from pyscheduler.schedule.model.entries import Entry, EntryRef
from pyscheduler.schedule.model.events import EventKind
from pyscheduler.schedule.timeutils.durations import format_duration, parse_duration
from pyscheduler.text import format_name_list
from pyscheduler.tui.bindings import bind_key
from pyscheduler.tui.pages.confirmation import ActionFunction, ConfirmationPage
from pyscheduler.tui.state import Prompt, UiState
from pyscheduler.tui.timeline.navigator import Navigator

_MAX_LISTED_NAMES = 6
_MAX_DOWNSTREAM_ENTRIES = 500


class _RunDateConfirmationPage(ConfirmationPage):
    """Resolves the run date when the page opens, so that `y` acts on the date that was shown."""

    def __init__(self, ui_state: UiState, navigator: Navigator, job: str) -> None:
        super().__init__(ui_state, navigator, job)
        run_date, firing = (self.entry.run_date, self.entry.firing) if self.entry else (None, None)
        self.refs = resolve_targets(ui_state.monitor.forecaster, job, run_date, firing)
        self.run_date, self.firing = self.refs[0].run_date, firing

    @property
    def run_date_text(self) -> str:
        time_formatter, first_ref = self.ui_state.time_formatter, self.refs[0]
        text = f"for {time_formatter.format_day(first_ref.run_date)}"
        if first_ref.firing is not None and len(self.refs) == 1:
            text += f" (scheduled {time_formatter.to_local_datetime(first_ref.firing):%H:%M})"
        return text

    def find_triggered_followers(self, *, rerun_downstream: bool) -> list[EntryRef]:
        forecaster = self.ui_state.monitor.forecaster
        follower_refs = find_followers(forecaster, self.refs, include_completed=rerun_downstream)
        return [
            ref
            for ref in follower_refs
            if not ((entry := forecaster.find_entry(ref)) and entry.conditional)
        ]


class RunConfirmationPage(_RunDateConfirmationPage):
    kind = "run"
    _rerun_downstream = False

    def format_question(self) -> str:
        has_run = any(map(self.ui_state.monitor.forecaster.find_attempts, self.refs))
        return f"{'Rerun' if has_run else 'Run'} {self.job} {self.run_date_text}?"

    def describe_effects(self) -> list[str]:
        triggered = self.find_triggered_followers(rerun_downstream=self._rerun_downstream)
        all_followers = self.find_triggered_followers(rerun_downstream=True)
        names = _get_job_names(triggered)
        excluded_names = _get_job_names(ref for ref in all_followers if ref not in triggered)
        effects = []
        if names:
            effects.append(
                f"If it succeeds, {_format_subject_and_verb(names, 'runs', 'run')} next."
            )
        if excluded_names:
            subject = _format_subject_and_verb(excluded_names, "has", "have")
            effects.append(f"{subject} already run, and will not be rerun.")
        if not all_followers:
            effects.append("Nothing downstream runs as a result.")
        return effects

    def build_action(self) -> ActionFunction:
        return partial(
            actions.run,
            run_date=self.run_date,
            firing=self.firing,
            downstream=self._rerun_downstream,
        )

    def get_option_hints(self) -> list[tuple[str, str]]:
        return [
            ("d", "do not rerun downstream" if self._rerun_downstream else "rerun downstream too")
        ]

    @bind_key("d", "Toggle rerunning downstream jobs")
    def _toggle_downstream(self) -> None:
        self._rerun_downstream = not self._rerun_downstream


class MarkConfirmationPage(_RunDateConfirmationPage):
    kind = "mark"
    _outcome: Literal["success", "failed"] = "success"

    def format_question(self) -> str:
        outcome = "a success" if self._outcome == "success" else "failed"
        return f"Mark {self.job} {self.run_date_text} as {outcome}? It is not run."

    def describe_effects(self) -> list[str]:
        entries = filter(None, map(self.ui_state.monitor.forecaster.find_entry, self.refs))
        names = _find_waiting_jobs(self.ui_state, entries)
        if not names:
            return ["Nothing downstream is waiting for it."]
        if self._outcome == "success":
            return [f"{_format_subject_and_verb(names, 'is', 'are')} then unblocked."]
        return [f"{_format_subject_and_verb(names, 'is', 'are')} then blocked."]

    def build_action(self) -> ActionFunction:
        return partial(
            actions.mark, outcome=self._outcome, run_date=self.run_date, firing=self.firing
        )

    def get_option_hints(self) -> list[tuple[str, str]]:
        return [("f", "as failed") if self._outcome == "success" else ("s", "as a success")]

    @bind_key("s", "As a success")
    def _select_success(self) -> None:
        self._outcome = "success"

    @bind_key("f", "As failed")
    def _select_failed(self) -> None:
        self._outcome = "failed"


class KillConfirmationPage(ConfirmationPage):
    kind = "kill"

    def format_question(self) -> str:
        running = self.ui_state.monitor.get_status(self.job).running
        if len(running) != 1:
            return f"Kill the {len(running)} runs of {self.job} in progress?"
        elapsed = format_elapsed(self.ui_state.time_formatter.now - running[0].start)
        return f"Kill {self.job}, which has been running for {elapsed}?"

    def describe_effects(self) -> list[str]:
        running = self.ui_state.monitor.get_status(self.job).running
        names = _find_waiting_jobs(self.ui_state, running)
        if not names:
            return ["Nothing downstream is waiting for it."]
        subject = _format_subject_and_verb(names, "is", "are")
        return [f"{subject} then blocked, until it is rerun or marked."]

    def build_action(self) -> ActionFunction:
        return actions.kill


class HoldConfirmationPage(ConfirmationPage):
    kind = "hold"
    _hold_seconds: float | None = None

    def format_question(self) -> str:
        if self._hold_seconds:
            return f"Hold {self.job} for {format_duration(self._hold_seconds)}?"
        return f"Hold {self.job} until it is released?"

    def describe_effects(self) -> list[str]:
        monitor, time_formatter = self.ui_state.monitor, self.ui_state.time_formatter
        job, next_entry = monitor.config.get_job(self.job), monitor.get_status(self.job).next_entry
        if job.external:
            return ["It is external: stop it where it is started. It is then forecast not to run."]
        if next_entry is None or (
            self._hold_seconds and next_entry.start > time_formatter.now + self._hold_seconds
        ):
            return ["It is not scheduled to start in that time."]
        verb = "wait" if job.is_follower else "be skipped"
        names = _find_waiting_jobs(self.ui_state, [next_entry])
        suffix = f", and so will {format_name_list(names, _MAX_LISTED_NAMES)}" if names else ""
        return [f"Its run at {time_formatter.format_time(next_entry.start)} will {verb}{suffix}."]

    def build_action(self) -> ActionFunction:
        return partial(actions.hold, seconds=self._hold_seconds)

    def get_option_hints(self) -> list[tuple[str, str]]:
        return [("t", "set duration")]

    @bind_key("t", "Set the duration")
    def _prompt_for_duration(self) -> None:
        def set_duration(text: str) -> None:
            self._hold_seconds = parse_duration(text or "0") or None

        self.ui_state.prompt = Prompt(
            "hold for", "2h or 1d; empty to hold until released", set_duration
        )


class ReleaseConfirmationPage(ConfirmationPage):
    kind = "release"

    def format_question(self) -> str:
        return (
            f"Release {self.job}?" if self._is_held else f"Cancel the scheduled hold of {self.job}?"
        )

    @property
    def _is_held(self) -> bool:
        forecaster = self.ui_state.monitor.forecaster
        return forecaster.snapshot.find_hold_at(self.job, forecaster.now) is not None

    def describe_effects(self) -> list[str]:
        monitor = self.ui_state.monitor
        if not self._is_held:
            return ["It then runs as scheduled."]
        overdue_entry = monitor.get_status(self.job).overdue_entry
        if overdue_entry and overdue_entry.state == "paused":
            names = _find_waiting_jobs(self.ui_state, [overdue_entry])
            suffix = f", and then {format_name_list(names, _MAX_LISTED_NAMES)}" if names else ""
            return [f"It starts now{suffix}."]
        return ["It resumes at its next start. Runs that the hold skipped are not caught up."]

    def build_action(self) -> ActionFunction:
        return actions.release


class AckConfirmationPage(ConfirmationPage):
    kind = "ack"

    def __init__(self, ui_state: UiState, navigator: Navigator, job: str) -> None:
        super().__init__(ui_state, navigator, job)
        candidates = (
            candidate
            for candidate in ui_state.monitor.get_problems()
            if job == candidate.root_job or job in candidate.affected_jobs
        )
        problem = min(candidates, key=lambda candidate: candidate.root_job != job, default=None)
        if problem is None:
            raise PyschedError(f"{job} has no problem to acknowledge")
        self._problem = problem

    def format_question(self) -> str:
        return f"Acknowledge the problem with {self.job}?"

    def describe_effects(self) -> list[str]:
        problem = self._problem
        if problem.root_job != self.job:
            cause = problem.format_statement(self.ui_state.time_formatter)
            return [f"Its cause stays on the list: {cause}."]
        names = format_name_list(problem.affected_jobs, _MAX_LISTED_NAMES)
        suffix = f", and so does its effect on {names}" if names else ""
        return [f"It leaves the list{suffix}. Nothing is run, and a new problem shows again."]

    def build_action(self) -> ActionFunction:
        return actions.ack


CONFIRMATION_PAGES: dict[EventKind, type[ConfirmationPage]] = {
    "run": RunConfirmationPage,
    "kill": KillConfirmationPage,
    "hold": HoldConfirmationPage,
    "release": ReleaseConfirmationPage,
    "mark": MarkConfirmationPage,
    "ack": AckConfirmationPage,
}


def _find_waiting_jobs(ui_state: UiState, entries: Iterable[Entry]) -> list[str]:
    """Return the downstream jobs that have not run and depend on the success of `entries`."""
    forecaster = ui_state.monitor.forecaster
    downstream_entries = (
        downstream_entry
        for entry in entries
        for _, downstream_entry in islice(
            iter_downstream_entries(forecaster, entry), _MAX_DOWNSTREAM_ENTRIES
        )
    )
    return _get_job_names(
        entry.ref for entry in downstream_entries if not entry.run and not entry.conditional
    )


def _get_job_names(refs: Iterable[EntryRef]) -> list[str]:
    return list(dict.fromkeys(ref.job for ref in refs))


def _format_subject_and_verb(names: list[str], singular_verb: str, plural_verb: str) -> str:
    verb = singular_verb if len(names) == 1 else plural_verb
    return f"{format_name_list(names, _MAX_LISTED_NAMES)} {verb}"

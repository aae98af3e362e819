"""One confirmation for an action on several jobs."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

from pyscheduler.errors import PyschedError
from pyscheduler.formatting.labels import EVENT_VERBS
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.events import EventKind
from pyscheduler.text import format_count, format_name_list, sanitize_text
from pyscheduler.tui.bindings import bind_key, get_bindings
from pyscheduler.tui.pages.chart_base import OverlayPage
from pyscheduler.tui.pages.confirmation import ConfirmationPage, build_note_prompt
from pyscheduler.tui.rendering.lines import Line, wrap_line
from pyscheduler.tui.state import BackgroundAction, Prompt, UiState
from pyscheduler.tui.timeline.navigator import Navigator

_OPTION_KEYS = ("d", "s", "f", "t")


class BulkConfirmationPage(OverlayPage):
    """Lists each job's own confirmation, and the jobs that the action does not apply to."""

    def __init__(
        self,
        ui_state: UiState,
        navigator: Navigator,
        kind: EventKind,
        job_names: Sequence[str],
        build_page: Callable[[str], ConfirmationPage],
    ) -> None:
        """Raise `PyschedError` if `build_page` rejects all of `job_names`."""
        super().__init__(ui_state, navigator)
        self._kind, self._note, self._top_index = kind, "", 0
        self._pages: dict[str, ConfirmationPage] = {}
        self._skip_reasons: list[str] = []
        config = ui_state.monitor.config
        for name in job_names if kind == "ack" else _omit_workflow_tasks(config, job_names):
            try:
                self._pages[name] = build_page(name)
            except PyschedError as error:
                self._skip_reasons.append(str(error))
        if not self._pages:
            raise PyschedError(f"No selected job to {kind}: {self._skip_reasons[0]}")
        if kind == "run":  # a forced run would not wait for the rerun of its upstream
            for name in sorted(_find_downstream_jobs(config, self._pages) & self._pages.keys()):
                del self._pages[name]
                self._skip_reasons.append(f"{name} is downstream of a selected job")

    @property
    def title(self) -> str:
        return self._kind

    @property
    def min_pane_height(self) -> int:
        line_count = 2 + len(self._pages) + len(self._skip_reasons)
        return max(super().min_pane_height, min(line_count, self.ui_state.page_height // 2))

    def render_pane(self, width: int, height: int) -> list[Line]:
        pages, reasons = list(self._pages.values()), self._skip_reasons
        question = f"{self._kind.capitalize()} {format_count(len(pages), 'job')}?"
        lines: list[Line] = [[(question, "title")]]
        lines[0] += [(f" {len(reasons):,} more will be skipped.", "warning")] if reasons else []
        lines += [[("Note: ", "muted"), (self._note, "text")]] if self._note else []
        item_count, previous_effects = len(pages) + len(reasons), ""
        self._top_index = max(0, min(self._top_index, item_count - 1))
        for index in range(self._top_index, item_count):
            if index < len(pages):
                effects = " ".join(pages[index].describe_effects())
                effects_text = "Likewise." if effects == previous_effects else effects
                previous_effects = effects
                item = [
                    (sanitize_text(pages[index].format_question()), "text"),
                    (f" {sanitize_text(effects_text)}", "muted"),
                ]
            else:
                reason = sanitize_text(reasons[index - len(pages)])
                item = [("Skipped: ", "warning"), (reason, "muted")]
            item_lines = wrap_line(item, width, 2)
            is_last = index == item_count - 1
            if index > self._top_index and len(lines) + len(item_lines) > height - (not is_last):
                return [*lines, [("↓", "key"), (f" {item_count - index:,} more", "muted")]]
            lines += item_lines
        return lines

    def get_hints(self) -> list[tuple[str, str]]:
        first_page = next(iter(self._pages.values()))
        options = [hint for hint in first_page.get_option_hints() if hint[0] in _OPTION_KEYS]
        return [("y", "yes"), ("n", "no"), *options, ("e", "add a note")]

    def scroll_by(self, delta: int) -> None:
        self._top_index += delta

    @bind_key("y", "Yes")
    def _confirm_action(self) -> None:
        actions = {name: page.bind_action(self._note) for name, page in self._pages.items()}
        self.ui_state.pending_actions.append(partial(_perform_actions, self._kind, actions))
        self.ui_state.notice = "Working…"
        self.navigator.marked_jobs = {}
        self.navigator.reset_fitted_viewport()
        self.go_back()

    @bind_key("n", "No")
    def _cancel_action(self) -> None:
        self.go_back()

    @bind_key("e", "Add a note")
    def _prompt_for_note(self) -> None:
        self.ui_state.prompt = build_note_prompt(self._note, partial(setattr, self, "_note"))

    @bind_key("d", "Run: toggle rerunning downstream jobs")
    def _toggle_downstream(self) -> None:
        self._forward_key("d")

    @bind_key("s", "Mark: as a success")
    def _select_success(self) -> None:
        self._forward_key("s")

    @bind_key("f", "Mark: as failed")
    def _select_failed(self) -> None:
        self._forward_key("f")

    @bind_key("t", "Hold: set the duration")
    def _prompt_for_duration(self) -> None:
        self._forward_key("t")

    def _forward_key(self, key: str) -> None:
        """Press `key` on each job's page. If they prompt, one answer goes to all of them."""
        ui_state, prompts = self.ui_state, list[Prompt]()
        for page in self._pages.values():
            for binding in get_bindings(type(page)):
                if key in binding.keys:
                    binding.action(page)
            if ui_state.prompt:
                prompts.append(ui_state.prompt)
                ui_state.prompt = None

        def accept_all(text: str) -> None:
            for prompt in prompts:
                prompt.on_accept(text)

        if prompts:
            ui_state.prompt = Prompt(prompts[0].label, prompts[0].hint, accept_all)


def _omit_workflow_tasks(config: Config, job_names: Sequence[str]) -> list[str]:
    """Return `job_names` without the tasks whose workflow is among them, since it covers them."""
    selected_jobs = set(job_names)
    return [
        name
        for name in job_names
        if not (role := config.get_job(name).workflow)
        or role.name == name
        or role.name not in selected_jobs
    ]


def _find_downstream_jobs(config: Config, job_names: Collection[str]) -> set[str]:
    """Return the jobs that depend, directly or not, on one of `job_names`."""
    downstream_jobs: set[str] = set()
    for name in config.graph.rank:  # upstreams first
        upstreams = [edge.job for edge in config.graph.get_forward_edges(name)]
        if any(job in job_names or job in downstream_jobs for job in upstreams):
            downstream_jobs.add(name)
    return downstream_jobs


def _perform_actions(kind: EventKind, actions: dict[str, BackgroundAction]) -> str:
    """Perform all `actions`, even if some fail, and return a summary."""
    done_names, errors = [], []
    for name, perform_action in actions.items():
        try:
            perform_action()
        except PyschedError as error:
            errors.append(f"{name}: {error}")
        else:
            done_names.append(name)
    verb = "Requested a run of" if kind == "run" else EVENT_VERBS[kind].capitalize()
    summary = f"{verb} {format_name_list(done_names)}" if done_names else "Nothing was done"
    if errors:
        raise PyschedError(f"{len(errors):,} of {len(actions):,} jobs. {errors[0]}. {summary}")
    return summary

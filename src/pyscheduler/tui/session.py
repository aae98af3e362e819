"""Convert input into frames. Runs on the store thread and does not depend on Textual."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct

from pyscheduler.errors import InvalidValue, PyschedError, StoreError
from pyscheduler.monitoring.live_monitor import LiveMonitor
from pyscheduler.text import sanitize_text
from pyscheduler.tui.bindings import Binding, get_bindings
from pyscheduler.tui.components.banners import render_banners
from pyscheduler.tui.components.critical_notice import CriticalNotice
from pyscheduler.tui.components.footer import render_footer
from pyscheduler.tui.components.header import render_header
from pyscheduler.tui.pages.help import HelpPage
from pyscheduler.tui.pages.timeline import TimelinePage
from pyscheduler.tui.rendering.lines import Line, pad_to_height
from pyscheduler.tui.state import BackgroundAction, PageProtocol, Prompt, UiRequest, UiState
from pyscheduler.tui.timeline.legend import list_cell_kinds

type Input = str | Callable[[Session], None]  # a string is a key

_FRAME_BUDGET_SECONDS = 0.012  # a faster frame spends the remainder on deferred work
_BACKGROUND_SLICE_SECONDS = 0.004  # deferred work per step between frames
_MAX_PROMPT_LENGTH = 200
_MAX_EAGER_JOBS = 100  # with more jobs, a frame that follows input defers the statuses


class Frame(Struct):
    lines: list[Line]
    requests: list[UiRequest]
    actions: list[BackgroundAction]
    has_pending_work: bool


class Session:
    def __init__(
        self,
        live_monitor: LiveMonitor,
        job: str = "",
        *,
        read_only: bool = False,
        has_input: Callable[[], bool] = lambda: False,
    ) -> None:
        """Deferred work, which grows with the job count, stops when `has_input` returns True."""
        self._live_monitor, self._has_input = live_monitor, has_input
        self.ui_state = UiState(live_monitor, read_only=read_only)
        self.timeline = TimelinePage(self.ui_state, job)
        self.ui_state.pages.append(self.timeline)
        self._critical_notice = CriticalNotice()
        self._top_height = 1
        self._issues_version = 0  # when `_top_height` was computed
        self._body: list[Line] = []

    def render_frame(self, inputs: Sequence[Input], width: int, height: int) -> Frame:
        """Apply `inputs` in order, then render one frame of `width` by `height` cells."""
        ui_state = self.ui_state
        ui_state.width, ui_state.screen_height = width, height
        deadline = time.monotonic() + _FRAME_BUDGET_SECONDS
        for user_input in inputs:
            if not isinstance(user_input, str):
                self._run_with_monitor(partial(user_input, self))
                continue
            is_handled = self._run_with_monitor(partial(self._handle_key, user_input))
            if not is_handled and user_input == "q":
                ui_state.requests.append(("quit", ""))
        self._run_with_monitor(partial(self._render_body, deadline, had_input=bool(inputs)))
        top, bottom = [render_header(ui_state), *render_banners(ui_state)], render_footer(ui_state)
        body = pad_to_height(self._body, height - len(top) - len(bottom))
        if not ui_state.health.is_replay:
            ui_state.requests += self._critical_notice.build_requests(ui_state.monitor)
        requests, ui_state.requests = ui_state.requests, []
        actions, ui_state.pending_actions = ui_state.pending_actions, []
        has_work = not all(self._check_progress()) or ui_state.pages[-1].has_pending_work
        lines = [*top, *body, *bottom][:height]
        return Frame(lines, requests, actions, has_work and not ui_state.health.store_error)

    def run_background_step(self) -> bool:
        """Run one slice of deferred work. Return True if a new frame should be rendered."""
        progress, steps = self._check_progress(), self._get_deferred_steps()
        deadline = time.monotonic() + _BACKGROUND_SLICE_SECONDS
        if not self._run_with_monitor(lambda: self._run_deferred_work(deadline, steps)):
            return True
        return all(progress) or self._check_progress() != progress

    def _check_progress(self) -> tuple[bool, ...]:
        """Return whether each kind of deferred work is complete."""
        monitor, lane_cache = self.ui_state.monitor, self.timeline.navigator.lane_cache
        has_all_estimates = not monitor.status_cache.deferred_jobs
        return monitor.is_up_to_date, has_all_estimates, *lane_cache.check_progress()

    def _handle_key(self, key: str) -> None:
        ui_state = self.ui_state
        ui_state.notice = ""
        if ui_state.prompt:
            self._handle_prompt_key(ui_state.prompt, key)
        elif binding := self._find_binding(key):
            self.invoke_binding(binding)

    def show_notice(self, text: str) -> None:
        self.ui_state.notice = sanitize_text(text)

    def clear_notice(self, text: str) -> None:
        if self.ui_state.notice == sanitize_text(text):
            self.ui_state.notice = ""

    def handle_paste(self, text: str) -> None:
        if prompt := self.ui_state.prompt:
            self._set_prompt_text(prompt, prompt.text + sanitize_text(text))

    def handle_click(self, x: int, y: int, count: int) -> None:
        if 0 <= y - self._top_height < self.ui_state.page_height:
            self._begin_interaction().handle_click(x, y - self._top_height, count)

    def handle_wheel(self, delta: int, *, sideways: bool, zoom: bool) -> None:
        self._begin_interaction().handle_wheel(delta, sideways=sideways, zoom=zoom)

    def invoke_binding(self, binding: Binding) -> None:
        binding.action(self._begin_interaction())
        # Handle this request at once, so that type-ahead reaches the help page.
        if ("help", "") in self.ui_state.requests:
            self.ui_state.requests.remove(("help", ""))
            self._toggle_help()

    def show_job(self, name: str) -> None:
        self._begin_interaction()
        del self.ui_state.pages[1:]
        self.timeline.navigator.show_job(name)

    def _toggle_help(self) -> None:
        pages = self.ui_state.pages
        if isinstance(pages[-1], HelpPage):
            pages.pop()
        else:
            lanes = self.timeline.navigator.get_visible_lanes() if pages[-1].shows_timeline else []
            pages.append(HelpPage(self.ui_state, type(pages[-1]), list_cell_kinds(lanes)))

    def _begin_interaction(self) -> PageProtocol:
        self.timeline.navigator.has_default_viewport = False
        self.ui_state.prompt, self.ui_state.notice = None, ""
        return self.ui_state.pages[-1]

    def _find_binding(self, key: str) -> Binding | None:
        bindings = get_bindings(type(self.ui_state.pages[-1]))
        key = "space" if key == " " else key
        return next((binding for binding in bindings if key in binding.keys), None)

    def _handle_prompt_key(self, prompt: Prompt, key: str) -> None:
        if key == "enter":
            try:
                prompt.on_accept(prompt.text)
                self.ui_state.prompt = None
            except InvalidValue as error:
                prompt.error_message = str(error).removeprefix(f"{prompt.text!r} is ")
        elif key == "escape" or (key == "backspace" and not prompt.text):
            self.ui_state.prompt = None
            prompt.on_cancel()
        elif key in ("up", "down"):
            self.ui_state.pages[-1].scroll_by(-1 if key == "up" else 1)
        elif len(key) == 1:
            self._set_prompt_text(prompt, prompt.text + sanitize_text(key))
        else:
            without_last_word = prompt.text.rstrip().rpartition(" ")[0]
            edits = {"backspace": prompt.text[:-1], "ctrl+u": "", "ctrl+w": without_last_word}
            self._set_prompt_text(prompt, edits.get(key, prompt.text))

    def _set_prompt_text(self, prompt: Prompt, text: str) -> None:
        prompt.text, prompt.error_message = text[:_MAX_PROMPT_LENGTH], ""
        prompt.on_change(prompt.text)

    def _run_with_monitor(self, operation: Callable[[], None]) -> bool:
        """Run `operation`. Return False if the store is unreadable; the last frame then remains."""
        if not self._live_monitor.is_readable:
            return False
        ui_state = self.ui_state
        try:
            with ui_state.monitor.open_transaction():
                self._update_layout()
                operation()
        except StoreError as error:
            self._live_monitor.record_store_error(error)
            return False
        except PyschedError as error:  # a rejected action, or a forecast limit
            ui_state.notice = sanitize_text(str(error))
        return True

    def _update_layout(self) -> None:
        ui_state = self.ui_state
        what_if = next(filter(None, (page.what_if for page in ui_state.pages)), None)
        if what_if != ui_state.monitor.what_if:
            ui_state.monitor.set_what_if(what_if)
        self._issues_version = ui_state.monitor.status_cache.issues_version
        self._top_height = 1 + len(render_banners(ui_state))
        ui_state.page_height = max(ui_state.screen_height - self._top_height - 1, 1)
        self.timeline.navigator.sync_view()

    def _render_body(self, deadline: float, *, had_input: bool) -> None:
        page, monitor = self.ui_state.pages[-1], self.ui_state.monitor
        navigator = self.timeline.navigator
        if page.shows_timeline:
            # Select the lanes and the load that the deferred work completes.
            navigator.get_visible_lanes()
            if navigator.layout.has_load_row:
                navigator.get_load()
        # Finishing the deferred work now avoids a second frame.
        lane_step, status_step, group_step, load_step, estimate_step = self._get_deferred_steps()
        can_compute_statuses = not had_input or len(monitor.job_names) <= _MAX_EAGER_JOBS
        steps = [lane_step, *[status_step] * can_compute_statuses, group_step]
        self._run_deferred_work(
            deadline, steps if had_input else [*steps, load_step, estimate_step]
        )
        has_new_issues = monitor.status_cache.issues_version != self._issues_version
        if has_new_issues or navigator.row_list.tree.groups:
            self._update_layout()  # new problems reduce the page height, and unfold their groups
        self._body = page.render_lines()

    def _get_deferred_steps(self) -> list[Callable[[], bool]]:
        """Return the kinds of deferred work, by priority. Each returns False if it has none."""
        lane_cache = self.timeline.navigator.lane_cache
        return [
            lane_cache.compute_next_chunk,
            self.ui_state.monitor.run_background_step,
            lane_cache.compute_next_group_part,
            lane_cache.compute_next_load_part,
            self.ui_state.monitor.add_next_estimate,
        ]

    def _run_deferred_work(self, deadline: float, steps: Sequence[Callable[[], bool]]) -> None:
        """Run each of `steps` to completion, until `deadline` or the next input."""
        for run_step in steps:
            while time.monotonic() < deadline and run_step():
                if self._has_input():
                    return

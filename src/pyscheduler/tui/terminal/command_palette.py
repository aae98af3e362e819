"""The command palette: lists the page's bindings, the themes and the jobs."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol, cast

from textual.await_complete import AwaitComplete
from textual.command import CommandPalette, DiscoveryHit, Hit, Hits, Provider
from textual.content import Content

from pyscheduler.text import sanitize_text
from pyscheduler.tui.bindings import get_bindings
from pyscheduler.tui.session import Input, Session
from pyscheduler.tui.themes import list_theme_files

type _Command = tuple[str, str, Callable[[], object]]  # (name, key label, callback)

_MAX_JOB_RESULTS = 30


class _SessionApp(Protocol):
    session: Session

    def send_input(self, action: Input | None = None) -> None: ...

    def select_theme(self, name: str) -> None: ...


class SessionPalette(CommandPalette):
    _is_dismissed = False

    def dismiss(self, result: None = None) -> AwaitComplete:
        """Close once. Textual pops a screen for each queued click or key that closes this one."""
        if self._is_dismissed:
            return AwaitComplete()
        self._is_dismissed = True
        return super().dismiss(result)


class CommandProvider(Provider):
    async def discover(self) -> Hits:
        for name, keys, callback in self._iter_commands():
            yield DiscoveryHit(_render_command(name, keys), callback, text=name)

    async def search(self, query: str) -> Hits:
        matcher = self.matcher(query)
        for name, keys, callback in (
            *self._iter_commands(),
            *self._iter_job_commands(query.casefold().removeprefix("job:").strip()),
        ):
            if score := matcher.match(name):
                yield Hit(score, _render_command(name, keys), callback, text=name)

    def _iter_commands(self) -> Iterator[_Command]:
        app = cast("_SessionApp", self.app)
        for binding in get_bindings(type(app.session.ui_state.pages[-1])):
            if "ctrl+p" not in binding.keys:
                action = partial(Session.invoke_binding, binding=binding)
                yield binding.description, binding.label, partial(app.send_input, action)
        for name in list_theme_files():
            yield f"Theme: {sanitize_text(name)}", "", partial(app.select_theme, name)

    def _iter_job_commands(self, query: str) -> Iterator[_Command]:
        app = cast("_SessionApp", self.app)
        job_names = app.session.ui_state.monitor.job_names
        names = [name for name in job_names if query in name.casefold()]
        for name in sorted(names, key=len)[:_MAX_JOB_RESULTS]:
            action = partial(Session.show_job, name=name)
            yield f"Job: {sanitize_text(name)}", "", partial(app.send_input, action)


def _render_command(name: str, keys: str) -> Content:
    """Return `Content`, because Textual would parse a `str` as markup."""
    return Content.assemble(name, (f"  {keys}", "dim"))

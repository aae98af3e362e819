"""One operator action on many jobs, shared by the CLI and the timeline."""

from collections.abc import Callable, Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.errors import InvalidValue, PyschedError
from pyscheduler.runner import actions
from pyscheduler.runner.actions import ActionResult
from pyscheduler.workspace.name_lookup import validate_names

if TYPE_CHECKING:
    from pyscheduler.workspace.action_router import SourceAction

type BulkKind = Literal["hold", "release", "ack", "kill"]


class ActionOptions(Struct, frozen=True):
    note: str = ""
    start: float | None = None  # of a hold; None is now
    seconds: float | None = None  # the duration of a hold; None is until release
    only_scheduled: bool = False  # a release cancels scheduled holds, and leaves the one in force


class JobOutcome(Struct, frozen=True):
    job: str
    result: ActionResult
    has_failed: bool = False  # `result.sentence` is then the error message


class BulkAction:
    """An action on several jobs, each routed to its source or to the store.

    The constructor changes nothing. `perform_actions` does not use the forecaster, so it is safe on
    any thread.
    """

    def __init__(
        self,
        forecaster: StoreForecaster,
        store_path: Path,
        kind: BulkKind,
        job_names: Iterable[str],
        options: ActionOptions,
    ) -> None:
        self._config, self._store_path = forecaster.config, store_path
        self._kind, self._options = kind, options
        self._since, self._until = actions.compute_hold_interval(
            options.start, options.seconds, forecaster.now
        )
        self._source_actions: dict[str, SourceAction] = {}
        self.accepted_jobs: list[str] = []
        self.rejection_reasons: dict[str, str] = {}
        for name in job_names:
            try:
                self._prepare_action(forecaster, name)
                self.accepted_jobs.append(name)
            except PyschedError as error:
                self.rejection_reasons[name] = str(error)

    def format_source_questions(self) -> list[str]:
        """Return a question for each job whose source will act. Raises `SourceError` to refuse."""
        return [action.format_question() for action in self._source_actions.values()]

    def perform_actions(self) -> Iterator[JobOutcome]:
        """Act on each accepted job. A failure does not stop the others."""
        for name in self.accepted_jobs:
            try:
                yield JobOutcome(name, self._build_action(name)())
            except PyschedError as error:
                yield JobOutcome(name, ActionResult(str(error)), has_failed=True)

    def _prepare_action(self, forecaster: StoreForecaster, name: str) -> None:
        kind, options = self._kind, self._options
        if self._config.get_job(name).origin:
            from pyscheduler.workspace.action_router import SourceAction, is_source_action

            if is_source_action(forecaster, kind, name):
                action = SourceAction(forecaster, self._store_path, kind, name)
                if self._since is not None or options.only_scheduled:
                    raise PyschedError(f"the source of {name} cannot schedule a hold")
                action.set_options(note=options.note, until=self._until)
                self._source_actions[name] = action
                return
        if reason := actions.get_rejection_reason(kind, forecaster, name):
            raise PyschedError(reason)
        if options.only_scheduled and not actions.has_scheduled_hold(forecaster, name):
            raise PyschedError(f"{name} has no scheduled hold")

    def _build_action(self, name: str) -> Callable[[], ActionResult]:
        if name in self._source_actions:
            return self._source_actions[name].perform_action
        options = self._options
        functions: dict[BulkKind, Callable[..., ActionResult]] = {
            "hold": partial(actions.hold, start=options.start, seconds=options.seconds),
            "release": partial(actions.release, only_scheduled=options.only_scheduled),
            "ack": actions.ack,
            "kill": actions.kill,
        }
        arguments = self._config, self._store_path, name
        return partial(functions[self._kind], *arguments, note=options.note)


def match_jobs(
    forecaster: StoreForecaster, patterns: Collection[str], tags: Collection[str]
) -> list[str]:
    """Return the jobs that match a name or glob in `patterns` and have one of `tags`.

    An empty collection matches all jobs. A pattern that selects nothing is an error.
    """
    config = forecaster.config
    all_names = dict.fromkeys([*config.jobs, *forecaster.snapshot.get_job_names()])
    validate_names("tag", tags, {tag for job in config.jobs.values() for tag in job.tags})
    tagged_names = [
        name for name in all_names if not tags or set(tags).intersection(config.get_job(name).tags)
    ]
    selected_names = []
    for pattern in patterns:
        if pattern in all_names or not any(character in pattern for character in "*?["):
            validate_names("job", [pattern], all_names)
            matches = [pattern] if pattern in tagged_names else []
        else:
            matches = [name for name in tagged_names if fnmatchcase(name, pattern)]
        if not matches:
            tag_text = f" and has the tag {' or '.join(tags)}" if tags else ""
            raise InvalidValue(f"no job matches {pattern!r}{tag_text}")
        selected_names += matches
    return list(dict.fromkeys(selected_names)) if patterns else tagged_names

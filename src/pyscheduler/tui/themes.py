"""Themes: YAML files that map each role to a style."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct
from rich.errors import StyleSyntaxError
from rich.style import Style

from pyscheduler.config.errors import ConfigError, ConfigIssue
from pyscheduler.config.field_types import BOOLEAN_TYPE, build_record_type, build_scalar_type
from pyscheduler.config.paths import get_user_directory
from pyscheduler.config.yaml_nodes import MAX_BYTES, parse_yaml
from pyscheduler.errors import InvalidValue, PyschedError
from pyscheduler.text import format_suggestion

DEFAULT_THEME = "dark"
ANSI_THEME = "terminal"
ROLES = (
    *("text", "muted", "faint", "title", "heading", "key", "accent", "panel", "row", "selected"),
    *("now", "match", "alarm", "success", "success2", "running", "ghost", "failed", "warning"),
    "blocked",
)

_BUNDLED_DIRECTORY = Path(__file__).parent.parent / "themes"


class Theme(Struct, frozen=True):
    name: str
    source: str  # the name or path to pass to `load_theme`
    is_dark: bool
    styles: dict[str, Style]

    def build_style_resolver(self) -> Callable[[str], Style]:
        """Return a function that layers the styles of space-separated roles over `text`."""

        @cache
        def resolve_style(roles: str) -> Style:
            return Style.chain(*(self.styles[role] for role in ("text", *roles.split())))

        return resolve_style


def list_theme_files() -> dict[str, Path]:
    """Return the paths of the bundled themes and the user's themes, by name."""
    directories = (_BUNDLED_DIRECTORY, get_user_directory("config") / "themes")
    return {
        path.stem: path for directory in directories for path in sorted(directory.glob("*.yaml"))
    }


def load_theme(source: str) -> Theme:
    """Load the theme with the name or path `source`.

    Omitted roles use the default theme's styles.
    """
    files = list_theme_files()
    path = files.get(source.lower().replace("color", "colour")) or files.get(source)
    if path is None and not Path(source).is_file():
        hint = (
            format_suggestion(source, files) or f"; use a YAML file, or one of {', '.join(files)}"
        )
        raise PyschedError(f"unknown theme {source!r}{hint}")
    source = path.stem if path else str(Path(source).absolute())
    path = path or Path(source)
    fields = _read_theme_file(path)
    is_dark, styles = fields.get("dark", True), fields.get("styles") or {}
    if styles.keys() != set(ROLES):
        styles = (
            _read_theme_file(_BUNDLED_DIRECTORY / f"{DEFAULT_THEME if is_dark else 'light'}.yaml")[
                "styles"
            ]
            | styles
        )
    return Theme(path.stem, source, is_dark, styles)


def load_saved_theme() -> Theme | None:
    try:
        return load_theme(_get_saved_theme_path().read_text(encoding="utf-8").strip())
    except OSError, ValueError, PyschedError:
        return None


def save_theme(theme: Theme) -> bool:
    """Save `theme` as the user's default. Return False if the state directory is not writable."""
    try:
        _get_saved_theme_path().parent.mkdir(parents=True, exist_ok=True)
        _get_saved_theme_path().write_text(f"{theme.source}\n", encoding="utf-8")
    except OSError:
        return False
    return True


def _get_saved_theme_path() -> Path:
    return get_user_directory("state") / "theme"


def _parse_style(text: str) -> Style:
    try:
        style = Style.parse(text)
    except StyleSyntaxError:
        style = None
    if style is None or style.link:
        raise InvalidValue(f'{text!r} is not a style; write it like "bold #ff5f5f on #1c1c1c"')
    return style


def _read_theme_file(path: Path) -> dict[str, Any]:
    style = build_scalar_type(_parse_style, {"type": "string"})
    schema = build_record_type(
        {"dark": BOOLEAN_TYPE, "styles": build_record_type(dict.fromkeys(ROLES, style))}
    )
    issues: list[ConfigIssue] = []
    try:
        with path.open("rb") as file:
            root = parse_yaml(file.read(MAX_BYTES + 1), str(path), issues)
    except OSError as error:
        raise PyschedError(f"cannot read the theme file {path}: {error.strerror}") from None
    fields = schema.read_value(root, issues)
    if issues:
        raise ConfigError(issues)
    return fields or {}

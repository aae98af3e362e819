"""Loading of the bundled themes and of theme files."""

import pytest

from pyscheduler.errors import PyschedError
from pyscheduler.tui import themes


def test_bundled_themes_define_all_roles():
    files = themes.list_theme_files()
    assert {"dark", "light", "high-contrast", "colour-blind", "terminal"} <= files.keys()
    for path in files.values():
        assert all(f"  {role}: " in path.read_text() for role in themes.ROLES)
        assert themes.load_theme(path.stem).styles.keys() == set(themes.ROLES)


def test_partial_theme_inherits_default_styles(tmp_path):
    (path := tmp_path / "mine.yaml").write_bytes(b"\xef\xbb\xbfstyles:\r\n  failed: Bold Blue\r\n")
    styles = themes.load_theme(str(path)).styles
    assert str(styles["failed"]) == "bold blue"
    assert styles["ghost"] == themes.load_theme("dark").styles["ghost"]


@pytest.mark.parametrize(
    ("line", "message"),
    [("faild: red", "did you mean 'failed'"), ("failed: rouge", "not a style")],
)
def test_theme_error_includes_line_number(tmp_path, line, message):
    (path := tmp_path / "mine.yaml").write_text(f"styles:\n  {line}\n")
    with pytest.raises(PyschedError, match=f"mine.yaml:2: .*{message}"):
        themes.load_theme(str(path))

"""Adding settings to a mif.toml preserves its comments and layout."""

import pytest

from mif.convert.config_editor import merge_toml_settings
from mif.edit.operations import EditError


@pytest.mark.parametrize(
    ("content", "settings", "expected"),
    [
        (b"# about gc\n[gc]\n", {"level": 2}, b"level = 2\n# about gc\n[gc]\n"),
        (b"strict = true\r\n", {"level": 2}, b"strict = true\r\nlevel = 2\r\n"),
        (b"# level = 1\nlevel = 1  # kept\n", {"level": 2}, b"# level = 1\nlevel = 2  # kept\n"),
        (b"exclude = ['a']\n", {"exclude": ["a", "b"]}, b"exclude = [\"b\", 'a']\n"),
    ],
    ids=["comment above table", "crlf", "commented-out key", "existing array"],
)
def test_merge_settings_preserves_layout(content, settings, expected):
    assert merge_toml_settings(content, settings) == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"links = {}\n", b'links = {base = "/kb/"}\n'),
        (b"# links = {\nlinks = { x = 1 }\n", b'# links = {\nlinks = { base = "/kb/", x = 1 }\n'),
        (b"links = { base = '/old/' }\n", b'links = { base = "/kb/" }\n'),
        (b"level = 1\r\nlinks.x = 1\r\n[gc]\r\n", b'level = 1\r\nlinks.base = "/kb/"\r\nlinks.x = 1\r\n[gc]\r\n'),
    ],
    ids=["empty inline table", "inline table", "inline value", "dotted keys"],
)
def test_merge_settings_extends_inline_and_dotted_tables(content, expected):
    assert merge_toml_settings(content, {"links.base": "/kb/"}) == expected


def test_merge_settings_reports_value_to_set_if_no_edit_works():
    with pytest.raises(EditError, match='set it to "/kb/"'):
        merge_toml_settings(b"links.base = 1.5\n", {"links.base": "/kb/"})

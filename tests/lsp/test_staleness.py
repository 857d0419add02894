"""Tests for the freshness in hovers."""

import time

import pytest

import mif
from tests.support import make_concept

OLD_TEXT = make_concept("extensions: {owner: ops}", "# Deploy\n", created="2020-01-01T00:00:00Z")
TIMEOUT_SECONDS = 60


def get_hover_text(editor, path, text):
    return editor.request_at_cursor("hover", path, text)["contents"]["value"]


def wait_for_hover(editor, path, text, expected_text):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while expected_text not in (hover_text := get_hover_text(editor, path, text)):
        if time.monotonic() > deadline:
            pytest.fail(f"the hover is still {hover_text!r}")
        time.sleep(0.1)
    return hover_text


def test_hover_answers_at_once_and_then_matches_stale_command(project, editor, tmp_path):
    # A module in the bundle must not replace the package.
    project.write({"a.md": OLD_TEXT, "mif.py": "raise SystemExit(1)"})
    heading_text = OLD_TEXT.replace("Deploy", "De‸ploy")
    assert "is being read" in get_hover_text(editor, "a.md", heading_text)
    hover_text = wait_for_hover(editor, "a.md", heading_text, "Stale")
    assert not (tmp_path / "cache").exists()
    (page,) = mif.stale().pages
    assert hover_text == f"Deploy\n\nStale: {page.explanation}. Owner: ops."
    assert "Stale: " in get_hover_text(editor, "b.md", make_concept(body="[‸a](a.md)", id_number=2))

    mif.review("a.md", by="Ann")
    key_text = project.read_text("a.md").replace("created", "cre‸ated")
    assert "Stale" not in get_hover_text(editor, "a.md", key_text)
    wait_for_hover(editor, "a.md", key_text, "Fresh: last reviewed today")

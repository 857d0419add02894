"""Fixtures that run language servers. A test fails if its server writes to standard error."""

import pytest

from tests.lsp.client import Editor


@pytest.fixture
def start_editor(project):
    """A function that starts a new server, by default in the project directory."""
    editors = []

    def start(capabilities=None, *, root=project.root, initialize=True, arguments=()):
        editor = Editor(root, capabilities, initialize=initialize, arguments=arguments)
        editors.append(editor)
        return editor

    yield start
    error_outputs = [editor.stop() for editor in editors]
    assert not any(error_outputs), error_outputs


@pytest.fixture(scope="session")
def _shared_editor():
    editor = Editor(root=None)
    yield editor
    assert editor.stop() == ""


@pytest.fixture
def editor(_shared_editor, project):
    """A client without optional capabilities in a marked bundle. Tests share its server, which is slow to start."""
    project.write({"mif.toml": ""})
    _shared_editor.root = project.root
    _shared_editor.received.clear()
    yield _shared_editor
    for path in list(_shared_editor.texts):
        _shared_editor.close(path)

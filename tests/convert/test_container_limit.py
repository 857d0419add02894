"""`export` writes no container that `import` would reject for its size."""

import pytest

import mif
from tests.support import make_concept


def test_container_over_limit_does_not_replace_previous_export(project, monkeypatch):
    project.write({"kb/mif.toml": "", "kb/a.md": make_concept()})
    mif.export("kb", to="corpus", output="out.corpus.json")
    monkeypatch.setattr("mif.convert.export.MAX_CONTAINER_BYTES", len(project.read_text("out.corpus.json")))
    assert mif.export("kb", to="corpus", output="out.corpus.json").ok
    before = project.write({"kb/b.md": make_concept(id_number=2)}).read_files()
    with pytest.raises(mif.MifError, match="would be unreadable"):
        mif.export("kb", to="corpus", output="out.corpus.json")
    assert project.read_files() == before

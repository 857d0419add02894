"""An end-to-end test with Neovim, configured by the snippet in docs/editors.md."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import DECAY_YAML, REPOSITORY_ROOT, make_concept

NVIM = os.environ.get("MIF_TEST_NVIM") or shutil.which("nvim")


@pytest.mark.integration
@pytest.mark.skipif(not NVIM, reason="requires nvim on PATH or in MIF_TEST_NVIM")
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_neovim_session_applies_all_features(project, tmp_path, newline):
    manual = (REPOSITORY_ROOT / "docs" / "editors.md").read_text("utf-8")
    (init_lua,) = re.findall(r"^```lua\n(.*?)^```", manual, re.DOTALL | re.MULTILINE)
    text = make_concept(
        f"{DECAY_YAML}\n  ttl: 90 days", "😀 é [gone](gone.md)\n\n[b](b.md#steps)\n", created="2020-01-01T00:00:00Z"
    )
    config = 'ignore = ["freshness"]'
    target = make_concept("title: The runbook\ntags: [operations]", "Intro.\n\n## Steps\n", id_number=2)
    project.write({"mif.toml": config, "a.md": text.replace("\n", newline), "b.md": target, "../init.lua": init_lua})
    project.write({"closed.md": make_concept(body="😀 [b](/b.md)\n", id_number=3)})
    environment = os.environ | {f"XDG_{kind}_HOME": str(tmp_path / kind) for kind in ("STATE", "DATA", "CONFIG")}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = Path(__file__).with_name("neovim.lua")
    command = [NVIM, "--headless", "-n", "-i", "NONE", "-u", "../init.lua", "-l", script]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr
    assert json.loads(process.stdout) == {
        "diagnostics": ["duration-invalid 90 days", "link-broken [gone](gone.md)"],
        "hint": "strength 0.00",
        "hover": "**The runbook**",
        "definition": "## Steps",
    }
    expected_replacements = {
        "90 days": "P90D",
        "(gone.md)": "(gone.md) <!-- mif: ignore[link-broken] -->",
        "temporal:": "tags: [operations]\ntemporal:",
        "b.md": "ops/c.md",
        "\n": newline,
    }
    for old, new in expected_replacements.items():
        text = text.replace(old, new)
    assert project.read_text("a.md") == text
    assert project.read_text("ops/c.md") == target
    assert project.get_problem_rules() == []

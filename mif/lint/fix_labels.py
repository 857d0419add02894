"""Removes the fix label from the findings whose safe fix `--fix` would reject."""

import re

from msgspec.structs import replace

from mif.lint.findings import Finding
from mif.lint.fix_context import FixContext
from mif.lint.fixer import FixPlanner
from mif.lint.linter import Linter

# A trial run costs ten checks. Above this many files, only those with a YAML anchor, the usual obstacle, get one.
_MAX_TRIAL_FILES = 50
_YAML_ANCHOR = re.compile(rb"[-:\[{,]\s+&[\w-]")


def drop_rejected_fixes(linter: Linter, findings: list[Finding]) -> list[Finding]:
    """Return `findings`, without the `fix` of those that remain after a trial run of the safe fixes."""
    bundle = linter.bundle
    index = bundle.get_index()
    paths = {finding.path for finding in findings if finding.fix == "safe" and finding.path in index.metadata}
    planner = FixPlanner(linter.rule_set, FixContext(index, {}, {}), paths, unsafe=False)
    rejected_fixes: set[tuple[str, str, str]] = set()
    for path in paths:
        content = bundle.read_raw(path)
        if isinstance(content, bytes) and (len(paths) <= _MAX_TRIAL_FILES or _YAML_ANCHOR.search(content)):
            problems = planner.find_rejected_fixes(path, content)
            rejected_fixes.update((path, rule, problem.message) for rule, problem in problems)
    return [
        replace(finding, fix=None) if (finding.path, finding.rule, finding.message) in rejected_fixes else finding
        for finding in findings
    ]

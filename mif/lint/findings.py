"""Define the results of a check: findings, applied or planned fixes, and the report."""

import re
from collections import Counter
from collections.abc import Iterable
from operator import attrgetter
from typing import Literal

from msgspec import Struct, field

from mif.config import Severity
from mif.results import Skipped, TextEdit

FINDING_SORT_KEY = attrgetter("path", "line", "column", "rule", "message")
# Part of the baseline format: a different value would stop existing entries from matching.
# The excerpt of a longer line is truncated to this length, and followed by an ellipsis.
MAX_EXCERPT_LENGTH = 160
_MAX_IDENTITY_TEXT_LENGTH = 60

# A finding's path followed by its `identity`.
type FindingKey = tuple[str, str, str, str]


class Finding(Struct, gc=False, array_like=True):
    """A rule violation at a location in a file.

    Lines and columns are 1-based, and `end_column` is exclusive. `key` is the frontmatter key that the finding refers
    to. `excerpt` is the source line, starting at `excerpt_column`. `code` is set for the ontology problems that MIF
    4.3 lists, and is the code that the specification gives them.
    """

    rule: str
    severity: Severity
    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    message: str
    fix: Literal["safe", "unsafe"] | None = None
    key: str = ""
    excerpt: str = ""
    excerpt_column: int = 1
    code: str | None = None

    @property
    def fixable(self) -> bool:
        """Whether a safe or unsafe fix is available."""
        return self.fix is not None

    @property
    def marked_text(self) -> str:
        """The part of the excerpt that the finding points at."""
        start = self.column - self.excerpt_column
        if self.line != self.end_line:
            return self.excerpt[start:MAX_EXCERPT_LENGTH]
        return self.excerpt[start : min(start + self.end_column - self.column, MAX_EXCERPT_LENGTH)]

    @property
    def identity(self) -> tuple[str, str, str]:
        """The rule, key and marked text, which identify the finding within its file.

        The identity is stable when lines move, lists are reordered or messages are reworded. Baseline files store it,
        so it must not change between releases.
        """
        return self.rule, re.sub(r"\[\d+\]", "[]", self.key), self.marked_text[:_MAX_IDENTITY_TEXT_LENGTH].strip()


class Change(Struct):
    """The rules whose fixes were applied to or planned for one file. Only a planned change has `diff` and `edits`."""

    path: str
    rules: list[str]
    diff: str = ""
    edits: list[TextEdit] = field(default_factory=list)


class CheckReport(Struct):
    """The result of a check.

    Paths are relative to `base`. `advice` is the subset of `notes` to display before the findings. `refused` lists the
    fixes that could not be written. `baselined` and `preexisting` count the findings that a baseline and
    `changed_since` omitted.
    """

    concepts: int = 0
    findings: list[Finding] = field(default_factory=list)
    strict: bool = False
    unit: str = "concept"  # What `concepts` counts: "page" in plain markdown, "file" for a check of schemas.
    baselined: int = 0
    notes: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    refused: list[Skipped] = field(default_factory=list)
    preexisting: int = 0
    advice: list[str] = field(default_factory=list)
    base: str = "."

    def count_by_severity(self, severity: Severity) -> int:
        """Return the number of findings with `severity`."""
        return sum([finding.severity == severity for finding in self.findings])

    @property
    def errors(self) -> int:
        """The number of findings with severity `error`."""
        return self.count_by_severity("error")

    @property
    def warnings(self) -> int:
        """The number of findings with severity `warning`."""
        return self.count_by_severity("warning")

    @property
    def infos(self) -> int:
        """The number of findings with severity `info`."""
        return self.count_by_severity("info")

    @property
    def ok(self) -> bool:
        """False if there are errors, warnings under `strict`, or fixes that could not be written."""
        return not (self.errors or self.refused or (self.strict and self.warnings))


def filter_new_findings(
    findings: list[Finding], keys: Iterable[FindingKey], baseline_counts: Counter[FindingKey]
) -> list[Finding]:
    """Return the findings that exceed their key's count in `baseline_counts`, which is decremented in place."""
    new_findings = []
    for finding, key in zip(findings, keys, strict=True):
        if baseline_counts[key] > 0:
            baseline_counts[key] -= 1
        else:
            new_findings.append(finding)
    return new_findings

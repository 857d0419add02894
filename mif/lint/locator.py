"""Convert problems to findings: compute each one's line, column and excerpt, and drop the suppressed ones."""

from typing import Literal

from msgspec import Struct

from mif.config import Severity
from mif.lint.findings import MAX_EXCERPT_LENGTH, Finding
from mif.lint.registry import TEMPORAL_KEY_MARKER, Problem, RuleProblem
from mif.lint.suppression import parse_suppressions
from mif.messages import ELLIPSIS, format_key_path
from mif.model.temporal import find_temporal_key_paths
from mif.syntax.source import SourceFile
from mif.syntax.text import SpanSet

# Used in place of a rule name for a comment that suppresses every rule.
_ALL_RULES = ""
# The excerpt of a long line starts `_EXCERPT_PREFIX_LENGTH` characters before the problem. Baseline entries store
# text from the excerpt, so the remaining length must cover the text in `Finding.identity`.
_EXCERPT_PREFIX_LENGTH = 60


class SourceLocation(Struct, gc=False, array_like=True):
    """The position and excerpt of a problem. The fields have the same meaning as in `Finding`."""

    line: int
    column: int
    end_line: int
    end_column: int
    excerpt: str
    excerpt_column: int


class ProblemLocator:
    """Locates problems in one source file, whose suppression comments are parsed once."""

    def __init__(self, source: SourceFile, *, apply_suppressions: bool = True) -> None:
        self.source = source
        spans_by_rule: dict[str, list[tuple[int, int]]] = {}
        suppressions = parse_suppressions(source) if apply_suppressions else []
        for suppression in suppressions:
            span = suppression.covered_span
            for rule in suppression.rules or (_ALL_RULES,):
                spans_by_rule.setdefault(rule, []).append((span.start, span.stop))
        self._suppressed_spans = {rule: SpanSet(spans) for rule, spans in spans_by_rule.items()}

    def is_suppressed_at(self, rule: str, offset: int) -> bool:
        """Return whether a comment suppresses `rule` at the character `offset`. None suppresses a read error."""
        if self.source.fault and self.source.fault.rule == rule:
            return False
        return any(offset in self._suppressed_spans.get(name, ()) for name in (rule, _ALL_RULES))

    def is_suppressed(self, rule: str, problem: Problem) -> bool:
        """Return whether a comment suppresses `rule` at the start of `problem`."""
        return bool(self._suppressed_spans) and self.is_suppressed_at(rule, self._get_span(problem)[0])

    def locate_problem(self, rule: str, problem: Problem) -> SourceLocation | None:
        """Return the location of `problem`, or None if a comment suppresses it."""
        start, end = self._get_span(problem)
        if self._suppressed_spans and self.is_suppressed_at(rule, start):
            return None
        text = self.source.text
        while end > start and text[end - 1 : end] in "\r\n":
            end -= 1
        line, column = self.source.get_position(start)
        end_line, end_column = self.source.get_position(end)
        is_near_line_start = column <= MAX_EXCERPT_LENGTH - _EXCERPT_PREFIX_LENGTH
        prefix_length = column - 1 if is_near_line_start else _EXCERPT_PREFIX_LENGTH
        excerpt_start = start - prefix_length
        excerpt = text[excerpt_start : excerpt_start + MAX_EXCERPT_LENGTH + 2].partition("\n")[0].removesuffix("\r")
        if len(excerpt) > MAX_EXCERPT_LENGTH:
            excerpt = excerpt[:MAX_EXCERPT_LENGTH] + ELLIPSIS
        return SourceLocation(
            line=line,
            column=column,
            end_line=end_line,
            end_column=end_column,
            excerpt=excerpt,
            excerpt_column=column - prefix_length,
        )

    def _get_span(self, problem: Problem) -> tuple[int, int]:
        """Return the start and end offsets of `problem` in the source text."""
        location = problem.location
        if isinstance(location, range):
            return location.start, location.stop
        if location[:1] == (TEMPORAL_KEY_MARKER,):
            key_paths = find_temporal_key_paths(self.source.data)
            location = next((key_paths[name] for name in map(str, location[1:]) if name in key_paths), ("created",))
        return self.source.get_span(location, key=problem.on_key)


def locate_problems(
    source: SourceFile, problems: list[RuleProblem], severities: dict[str, Severity], *, apply_suppressions: bool
) -> list[Finding]:
    """Return a finding for each of the `problems` in `source` that is not suppressed."""
    if not problems:
        return []
    locator = ProblemLocator(source, apply_suppressions=apply_suppressions)
    return [
        build_finding(rule, severities[rule], source.path, problem, location)
        for rule, problem in problems
        if (location := locator.locate_problem(rule, problem))
    ]


def build_finding(rule: str, severity: Severity, path: str, problem: Problem, location: SourceLocation) -> Finding:
    """Combine `problem` and its `location` into a finding."""
    fix: Literal["safe", "unsafe"] | None = None
    if problem.fix is not None:
        fix = "safe" if problem.fix.is_safe else "unsafe"
    if problem.key or isinstance(problem.location, range):
        key = problem.key
    elif problem.location[:1] == (TEMPORAL_KEY_MARKER,):
        key = format_key_path(problem.location[1:2])
    else:
        key = format_key_path(problem.location)
    return Finding(
        rule=rule,
        severity=severity,
        path=path,
        line=location.line,
        column=location.column,
        end_line=location.end_line,
        end_column=location.end_column,
        message=problem.message,
        fix=fix,
        key=key,
        excerpt=location.excerpt,
        excerpt_column=location.excerpt_column,
        code=problem.code,
    )

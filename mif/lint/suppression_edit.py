"""Build the edit that suppresses a finding with a comment.

Candidate edits are tried from the narrowest to the widest. Each is verified by parsing the result: it must suppress
the finding, preserve the frontmatter data and the rendered body, and add no problem.
"""

import re
from collections import Counter
from collections.abc import Iterator

from mif.edit.operations import Splice, apply_splices
from mif.lint.context import FileContext
from mif.lint.findings import Finding
from mif.lint.locator import ProblemLocator
from mif.lint.ruleset import RuleSet
from mif.lint.suppression import parse_suppressions
from mif.model.concept import Concept
from mif.model.fingerprint import is_json_equal
from mif.syntax.markdown_parser import iter_text_runs, parse_blocks
from mif.syntax.text import find_lf_line_start

# How many frontmatter lines are tried, upwards from the finding. Every candidate costs a parse of the file.
_MAX_CANDIDATE_LINES = 40
# An existing directive is extended if it ends at most this many characters before the finding's line.
_MAX_DIRECTIVE_DISTANCE = 4
_INDENT_PATTERN = re.compile(r"[ \t]*")


def build_suppression_edit(rule_set: RuleSet, concept: Concept, finding: Finding, *, whole_file: bool) -> Splice | None:
    """Return an edit that adds a `mif: ignore` comment for `finding`, or `mif: ignore-file` if `whole_file` is set.

    Return None if no comment can suppress it, for example in an unreadable file or for a finding about the file name.
    """
    has_no_location = (finding.line, finding.column) == (finding.end_line, finding.end_column) == (1, 1)
    if concept.fault or has_no_location:
        return None
    offset = concept.get_offset(finding.line, finding.column)
    original = FileContext(concept, rule_set.lint_settings)
    original_problem_counts = _count_problems_by_rule(rule_set, original)
    original_content = _get_rendered_content(original)
    if whole_file:
        candidates = _iter_file_candidates(concept, finding.rule)
    else:
        candidates = _iter_line_candidates(concept, finding.rule, offset)
    for splice in candidates:
        start, end, replacement = splice
        edited_text = apply_splices(concept.text, [splice])
        edited = FileContext(Concept(concept.path, edited_text.encode()), rule_set.lint_settings)
        edited_offset = offset + len(replacement) - (end - start) if start <= offset else offset
        if (
            ProblemLocator(edited.concept).is_suppressed_at(finding.rule, edited_offset)
            and is_json_equal(edited.data, concept.data)
            and _get_rendered_content(edited) == original_content
            and _count_problems_by_rule(rule_set, edited) <= original_problem_counts
        ):
            return splice
    return None


def _count_problems_by_rule(rule_set: RuleSet, file: FileContext) -> Counter[str]:
    return Counter(rule for rule, _ in rule_set.run_file_checks(file))


def _get_rendered_content(file: FileContext) -> object:
    """Return the visible text of the body and the targets of the references, for comparison."""
    text_runs = [(run.block_type, run.text) for run in iter_text_runs(file.body)]
    return text_runs, [(reference.kind, reference.target) for reference in file.metadata.references]


def _iter_file_candidates(concept: Concept, rule: str) -> Iterator[Splice]:
    """Yield edits that add `rule` to an existing `ignore-file` comment, then one that inserts a new comment."""
    for suppression in parse_suppressions(concept):
        if suppression.rules and len(suppression.covered_span) > len(concept.text):
            yield _build_append_rule_edit(suppression.comment_span, rule)
    yield concept.yaml_start, concept.yaml_start, f"# mif: ignore-file[{rule}]{concept.newline}"


def _iter_line_candidates(concept: Concept, rule: str, offset: int) -> Iterator[Splice]:
    """Yield edits that add `rule` to an adjacent comment that covers `offset`, then edits that insert a new one."""
    line_start, _ = _get_line_span(concept.text, offset)
    for suppression in parse_suppressions(concept):
        if (
            suppression.rules
            and offset in suppression.covered_span
            and len(suppression.covered_span) <= len(concept.text)
            and suppression.comment_span.stop >= line_start - _MAX_DIRECTIVE_DISTANCE
        ):
            yield _build_append_rule_edit(suppression.comment_span, rule)
    if offset >= concept.body_start:
        yield from _iter_body_candidates(concept, rule, offset)
    else:
        yield from _iter_frontmatter_candidates(concept, rule, offset)


def _iter_body_candidates(concept: Concept, rule: str, offset: int) -> Iterator[Splice]:
    """Yield edits that insert a comment at the end of the line at `offset`, then above its block."""
    comment = f"<!-- mif: ignore[{rule}] -->"
    _, line_end = _get_line_span(concept.text, offset)
    yield line_end, line_end, " " + comment
    body_offset = offset - concept.body_start
    # A link reference definition is in no block, so the comment goes above its own line.
    block_start = next(
        (start for _, start, end in parse_blocks(concept.body) if start <= body_offset < end), body_offset
    )
    line_start, _ = _get_line_span(concept.text, concept.body_start + block_start)
    yield line_start, line_start, comment + concept.newline


def _iter_frontmatter_candidates(concept: Concept, rule: str, offset: int) -> Iterator[Splice]:
    """Yield edits that insert a comment at the end of or above the line at `offset`, then each preceding line.

    Inside a multi-line value, only a comment on the line of its key leaves the value unchanged.
    """
    text = concept.text
    comment = f"# mif: ignore[{rule}]"
    line_start, line_end = _get_line_span(text, offset)
    for _ in range(_MAX_CANDIDATE_LINES):
        if line_start < concept.yaml_start:
            return
        if "#" not in text[line_start:line_end]:
            yield line_end, line_end, "  " + comment
        indent_match = _INDENT_PATTERN.match(text, line_start)
        indent = indent_match[0] if indent_match else ""
        yield line_start, line_start, indent + comment + concept.newline
        line_start, line_end = _get_line_span(text, line_start - 1)


def _build_append_rule_edit(comment_span: range, rule: str) -> Splice:
    """Return an edit that inserts `rule` before the closing bracket of the directive at `comment_span`."""
    bracket_offset = comment_span.stop - 1
    return bracket_offset, bracket_offset, f", {rule}"


def _get_line_span(text: str, offset: int) -> tuple[int, int]:
    """Return the start and end of the line that contains `offset`, excluding trailing whitespace."""
    start = find_lf_line_start(text, offset)
    end = text.find("\n", offset)
    if end < 0:
        end = len(text)
    return start, start + len(text[start:end].rstrip())

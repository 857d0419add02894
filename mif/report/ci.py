"""Renders a check report as GitHub workflow annotations, as a GitLab Code Quality report or as JUnit XML."""

from collections.abc import Iterator
from itertools import groupby
lazy from xml.etree import ElementTree

from mif.lint.findings import CheckReport, Finding
from mif.report.common import format_json
from mif.report.locations import RepositoryPaths, iter_fingerprints
from mif.report.terminal import sanitize_text

_GITLAB_SEVERITIES = {"error": "major", "warning": "minor", "info": "info"}


def format_github_annotations(report: CheckReport) -> Iterator[str]:
    """Yield a GitHub workflow command for each piece of advice and each finding in `report`.

    GitHub resolves a path from the repository's root, whatever the working directory of the step.
    """
    repository = RepositoryPaths(report.base, (finding.path for finding in report.findings))
    for advice in report.advice:
        yield f"::notice::{escape_github_message(advice)}"
    for finding in report.findings:
        level = "notice" if finding.severity == "info" else finding.severity
        path = repository.get_path(finding.path)
        file = escape_github_property(path)
        properties = f"file={file},line={finding.line},endLine={finding.end_line}"
        # GitHub drops an annotation that has columns and spans several lines.
        if finding.line == finding.end_line:
            properties += f",col={finding.column},endColumn={finding.end_column}"
        # GitHub displays only ten annotations of each level. The others appear in the log with only their message,
        # so the message repeats the location.
        message = escape_github_message(f"{path}:{finding.line}:{finding.column}: {finding.message}")
        yield f"::{level} {properties},title={finding.rule}::{message}"


def format_code_quality(report: CheckReport) -> str:
    """Return `report` in GitLab's Code Quality format. GitLab shows findings with equal fingerprints only once."""
    repository = RepositoryPaths(report.base, (finding.path for finding in report.findings))
    paths = {path: repository.get_path(path) for path in repository.files}
    violations = [
        {
            "description": sanitize_text(finding.message),
            "check_name": finding.rule,
            "fingerprint": fingerprint,
            "severity": _GITLAB_SEVERITIES[finding.severity],
            "location": {"path": paths[finding.path], "lines": {"begin": finding.line, "end": finding.end_line}},
        }
        for finding, fingerprint in zip(report.findings, iter_fingerprints(report.findings, paths), strict=True)
    ]
    return format_json(violations)


def format_junit(report: CheckReport) -> str:
    """Return JUnit XML with a suite for each file and a case for each finding.

    A case fails only if its finding fails the check.
    """
    failing_severities = ("error", "warning") if report.strict else ("error",)
    root = ElementTree.Element("testsuites", name="mif check")
    for path, findings in groupby(report.findings, lambda finding: sanitize_text(finding.path)):
        suite = ElementTree.SubElement(root, "testsuite", name=path)
        for finding in findings:
            _add_junit_case(suite, path, finding, is_failure=finding.severity in failing_severities)
    if not report.findings:
        suite = ElementTree.SubElement(root, "testsuite", name="bundle")
        ElementTree.SubElement(suite, "testcase", name=f"{report.concepts} concepts", classname="bundle")
    for element in (root, *root):
        element.set("tests", str(len(element.findall(".//testcase"))))
        element.set("failures", str(len(element.findall(".//failure"))))
        element.set("errors", "0")
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, encoding="unicode")


def escape_github_property(text: str) -> str:
    """Return `text` as the value of a workflow command's property."""
    return escape_github_message(text).replace(":", "%3A").replace(",", "%2C")


def escape_github_message(text: str) -> str:
    """Return `text` as the message of a workflow command."""
    return sanitize_text(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))


def _add_junit_case(suite: ElementTree.Element, path: str, finding: Finding, *, is_failure: bool) -> None:
    name = f"{finding.rule} at {finding.line}:{finding.column}"
    message = sanitize_text(finding.message)
    text = f"{path}:{finding.line}:{finding.column}: {message}"
    case = ElementTree.SubElement(suite, "testcase", name=name, classname=path, file=path, line=str(finding.line))
    if is_failure:
        ElementTree.SubElement(case, "failure", type=finding.rule, message=message).text = text
    else:
        ElementTree.SubElement(case, "system-out").text = f"{finding.severity}: {text}"

"""Renders a check report as SARIF 2.1.0, within the limits of GitHub code scanning."""

from pathlib import Path
from urllib.parse import quote

from mif.lint.findings import CheckReport, Finding
from mif.lint.registry import RULES
from mif.report.common import format_json
from mif.report.locations import RepositoryPaths, iter_fingerprints
from mif.syntax.data import JsonObject
from mif.system.paths import get_relative_path, is_inside
from mif.version import __version__

MAX_RESULTS = 25_000  # GitHub rejects a run with more.
_SOURCE_ROOT_ID = "%SRCROOT%"
# Ordered from the most to the least severe.
_LEVEL_BY_SEVERITY = {"error": "error", "warning": "warning", "info": "note"}


def format_sarif(report: CheckReport) -> str:
    """Return `report` as a SARIF log. Locations are relative to the root of the git work tree, if there is one."""
    repository = RepositoryPaths(report.base, (finding.path for finding in report.findings))
    source_root = repository.root
    locations = {path: _build_artifact_location(file, source_root) for path, file in repository.files.items()}
    uris = {path: location["uri"] for path, location in locations.items()}

    entries = list(zip(report.findings, iter_fingerprints(report.findings, uris), strict=True))
    notes = list(report.notes)
    if len(entries) > MAX_RESULTS:
        notes.append(f"only the {MAX_RESULTS:,} most severe of {len(entries):,} findings are listed")
        severities = list(_LEVEL_BY_SEVERITY)
        entries.sort(key=lambda entry: severities.index(entry[0].severity))
        del entries[MAX_RESULTS:]

    rule_names = sorted({finding.rule for finding, _ in entries})
    rule_indexes = {name: index for index, name in enumerate(rule_names)}
    driver = {"name": "mif-toolkit", "version": __version__, "rules": [_build_rule(name) for name in rule_names]}
    notifications = [{"level": "note", "message": _build_message(note)} for note in notes]
    run = {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        "originalUriBaseIds": {_SOURCE_ROOT_ID: {"uri": Path(source_root).as_uri().rstrip("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "results": [
            _build_result(finding, rule_indexes[finding.rule], locations[finding.path], fingerprint)
            for finding, fingerprint in entries
        ],
    }
    return format_json({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]})


def _build_artifact_location(file: str, source_root: str) -> dict[str, str]:
    if is_inside(file, source_root):
        return {"uri": quote(get_relative_path(file, source_root)), "uriBaseId": _SOURCE_ROOT_ID}
    return {"uri": Path(file).as_uri()}


def _build_message(text: str) -> JsonObject:
    """Return a SARIF message. Braces would start a placeholder and `](` a link, so they are escaped."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "\\](")}


def _build_rule(name: str) -> JsonObject:
    rule = RULES[name]
    return {
        "id": name,
        "shortDescription": _build_message(rule.summary),
        "fullDescription": _build_message(rule.explanation),
        "help": _build_message(f"{rule.explanation}\n\nRun `mif rule {name}` for samples."),
        "defaultConfiguration": {"level": _LEVEL_BY_SEVERITY[rule.severity or rule.okf_severity or "info"]},
    }


def _build_result(finding: Finding, rule_index: int, artifact_location: JsonObject, fingerprint: str) -> JsonObject:
    region = {
        "startLine": finding.line,
        "startColumn": finding.column,
        "endLine": finding.end_line,
        "endColumn": finding.end_column,
    }
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": _LEVEL_BY_SEVERITY[finding.severity],
        "message": _build_message(finding.message),
        "locations": [{"physicalLocation": {"artifactLocation": artifact_location, "region": region}}],
        # GitHub code scanning reads a fingerprint only under this key.
        "partialFingerprints": {"primaryLocationLineHash": fingerprint},
    }

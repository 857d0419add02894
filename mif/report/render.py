"""Selects the renderer for a report and an output format."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from mif.errors import UsageError
from mif.messages import format_choices, format_code
from mif.report.terminal import TerminalStyle
lazy from mif.report import (
    audit,
    ci,
    common,
    convert,
    decay,
    findings,
    gc,
    html,
    links,
    merge,
    query,
    refactor,
    sarif,
    schema_diff,
    stale,
)


class RenderOptions(NamedTuple):
    """The options of a renderer. Each renderer uses those that apply to it."""

    style: TerminalStyle
    verbose: bool
    statistics: bool


type Renderer = Callable[[Any, RenderOptions], Iterable[str]]


def _render_json(report: object, options: RenderOptions) -> list[str]:
    return [common.format_report_json(report)]


# The renderers by report class and output format. Classes are keyed by name and renderers are lambdas, so that only
# the selected renderer and its report class are imported.
_RENDERERS: dict[str, dict[str, Renderer]] = {
    "CheckReport": {
        "text": lambda report, options: findings.format_check_report(
            report, options.style, statistics=options.statistics, excerpts=True
        ),
        "json": lambda report, options: [findings.format_check_json(report, statistics=options.statistics)],
        "concise": lambda report, options: findings.format_check_report(
            report, options.style, statistics=options.statistics, excerpts=False
        ),
        "github": lambda report, _: ci.format_github_annotations(report),
        "gitlab": lambda report, _: [ci.format_code_quality(report)],
        "sarif": lambda report, _: [sarif.format_sarif(report)],
        "junit": lambda report, _: [ci.format_junit(report)],
    },
    "DecayReport": {
        "text": lambda report, options: decay.format_decay_report(report, options.style),
        "json": _render_json,
        "csv": lambda report, _: [decay.format_decay_csv(report)],
    },
    "StaleReport": {
        "text": lambda report, options: stale.format_stale_text(report, options.style, verbose=options.verbose),
        "json": _render_json,
        "markdown": lambda report, _: stale.format_stale_markdown(report),
        "csv": lambda report, _: [stale.format_stale_csv(report)],
        "github": lambda report, _: stale.format_stale_annotations(report),
        "paths": lambda report, _: query.format_paths(report.pages),
    },
    "CalibrationReport": {
        "text": lambda report, options: stale.format_calibration_text(report, options.style, verbose=options.verbose),
        "json": _render_json,
    },
    "GcReport": {
        "text": lambda report, options: gc.format_gc_report(report, options.style),
        "json": _render_json,
    },
    "ActionReport": {
        "text": lambda report, options: common.format_action_report(report, options.style),
        "json": _render_json,
    },
    "MergeReport": {
        "text": lambda report, options: merge.format_merge_report(report, options.style),
        "json": _render_json,
    },
    "TransferReport": {
        "text": lambda report, options: convert.format_transfer_report(report, options.style, verbose=options.verbose),
        "json": _render_json,
    },
    "AuditReport": {
        "text": lambda report, options: audit.format_audit_text(report, options.style, verbose=options.verbose),
        "json": lambda report, _: [audit.format_audit_json(report)],
        "markdown": lambda report, _: audit.format_audit_markdown(report),
        "html": lambda report, _: [html.format_audit_html(report)],
    },
    "SchemaDiff": {
        "text": lambda report, options: schema_diff.format_schema_diff(report, options.style),
        "json": _render_json,
    },
    "MoveReport": {
        "text": lambda report, options: refactor.format_move_report(report, options.style),
        "json": _render_json,
    },
    "IndexReport": {
        "text": lambda report, options: refactor.format_index_report(report, options.style),
        "json": _render_json,
    },
    "ListReport": {
        "text": lambda report, options: query.format_concept_table(report, options.style),
        "json": _render_json,
        "paths": lambda report, _: query.format_paths(report.concepts),
        "csv": lambda report, _: [query.format_concept_csv(report)],
    },
    "LinksReport": {
        "text": lambda report, options: links.format_links_report(report, options.style),
        "json": _render_json,
        "mermaid": lambda report, _: links.format_mermaid(report),
    },
    "SearchReport": {
        "text": lambda report, options: query.format_search_report(report, options.style),
        "json": _render_json,
        "paths": lambda report, _: query.format_paths(report.results),
    },
}


def render(report: object, format: str = "text") -> str:
    """Return `report` as the command line prints it with `--format`, without color."""
    return "".join(line + "\n" for line in render_lines(report, format, TerminalStyle()))


def render_lines(
    report: object, output_format: str, style: TerminalStyle, *, verbose: bool = False, statistics: bool = False
) -> Iterable[str]:
    """Return the lines of `report` in `output_format`. Raise `UsageError` if the report has no such format."""
    class_name = type(report).__name__
    renderers = _RENDERERS.get(class_name, {})
    if output_format not in renderers:
        raise UsageError(f"a {class_name} renders as {format_choices(renderers)}, not as {format_code(output_format)}")
    return renderers[output_format](report, RenderOptions(style=style, verbose=verbose, statistics=statistics))
